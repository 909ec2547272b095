package proxy

import (
	"sync"

	"github.com/Shopify/toxiproxy/v2/stream"
	"github.com/Shopify/toxiproxy/v2/toxics"
)

type mode int

const (
	flowing mode = iota
	holding
	dropping
	severed
)

func init() { toxics.Register("valve", new(valve)) }

// valve is a toxic that stays in place and changes its mode. Adding and removing toxiproxy's own
// ones under traffic races, and leaves goroutines behind when a connection is cut meanwhile.
type valve struct {
	mu      sync.Mutex
	current *setting
}

// setting is one in a chain, so that a connection sees even a mode that has already passed.
type setting struct {
	mode mode
	over chan struct{}
	next *setting
}

func (v *valve) set(m mode) {
	v.mu.Lock()
	defer v.mu.Unlock()
	next := &setting{mode: m, over: make(chan struct{})}
	if v.current != nil {
		v.current.next = next
		close(v.current.over)
	}
	v.current = next
}

// Pipe carries one direction of one connection.
func (v *valve) Pipe(stub *toxics.ToxicStub) {
	v.mu.Lock()
	s := v.current
	v.mu.Unlock()

	var held *stream.StreamChunk
	for input, silenced := stub.Input, false; s.mode != severed; {
		select {
		case <-s.over: // before any more bytes move
			silenced, s = silenced || s.mode == dropping, s.next
			continue
		default:
		}
		from, to := input, stub.Output
		if silenced = silenced || s.mode == dropping; silenced {
			held = nil
		}
		if held != nil {
			from = nil
		}
		if held == nil || s.mode == holding {
			to = nil
		}
		if input == nil && !silenced && s.mode == flowing {
			break
		}
		select {
		case <-s.over:
		case held = <-from:
			if held == nil {
				input = nil
			}
		case to <- held:
			held = nil
		}
	}
	stub.Close()
	for range stub.Input { //nolint:revive // lets the goroutines before this one end
	}
}
