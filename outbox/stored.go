package outbox

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/wire"
)

// stored is an envelope as the columns hold it.
type stored struct {
	route, message string
	body           []byte
}

// storedRoute is what an envelope has beside its message, which already names the destination.
// Databases keep it, so its fields never change. Durations are in nanoseconds.
type storedRoute struct {
	ToQueue bool          `json:"to_queue,omitempty"`
	MayDrop bool          `json:"may_drop,omitempty"`
	Delay   time.Duration `json:"delay,omitempty"`

	Via          string          `json:"via,omitempty"`
	Ladder       string          `json:"ladder,omitempty"`
	Max          time.Duration   `json:"max,omitempty"`
	Step         time.Duration   `json:"step,omitempty"`
	Delays       []time.Duration `json:"delays,omitempty"`
	Exit         route.Exit      `json:"exit,omitempty"`
	SelfDelaying bool            `json:"self_delaying,omitempty"`
}

const plainRoute = "{}"

var mechanisms = []string{route.None: "", route.Ladder: "ladder", route.Fixed: "fixed", route.Plugin: "plugin"}

func store(e *wire.Envelope) (stored, error) {
	r := storedRoute{ToQueue: e.Target.Queue, MayDrop: e.MayDrop}
	if via := e.Target.Via; !e.Due.IsZero() {
		r.Delay, r.Exit, r.SelfDelaying = e.Delay, e.Target.Exit, e.Target.SelfDelaying
		r.Via, r.Ladder, r.Max, r.Step, r.Delays = mechanisms[via.Kind], via.Name, via.Max, via.Step, via.Delays
	}
	s, err := storeMessage(e.Message)
	if err != nil {
		return s, err
	}
	text, err := json.Marshal(r)
	s.route = string(text)
	return s, err
}

func storeMessage(m wire.Message) (stored, error) {
	body := m.Body
	if m.Body = nil; body == nil {
		body = []byte{} // nil is NULL to a driver
	}
	text, err := wire.EncodeJSON(&m)
	return stored{route: plainRoute, message: string(text), body: body}, err
}

// envelope restores what to send. A row of a spool goes to that queue alone.
func (s stored) envelope(spool string) (*wire.Envelope, error) {
	m, err := wire.DecodeJSON([]byte(s.message))
	if err != nil {
		return nil, fmt.Errorf("the column message is damaged: %w", err)
	}
	m.Body = s.body
	if spool != "" {
		return restored(spool, m), nil
	}
	var r storedRoute
	if s.route != plainRoute {
		decoder := json.NewDecoder(strings.NewReader(s.route))
		decoder.DisallowUnknownFields() // or a newer release's setting would be left out unnoticed
		if err := decoder.Decode(&r); err != nil {
			return nil, fmt.Errorf("the column route is damaged, or from a newer release: %w", err)
		}
	}
	kind := slices.Index(mechanisms, r.Via)
	if kind < 0 {
		return nil, fmt.Errorf("the column route names the unknown delay mechanism %q", r.Via)
	}
	target := wire.Target{
		Dest: route.Dest{Name: m.Exchange}, Exit: r.Exit, SelfDelaying: r.SelfDelaying,
		Via: route.Mechanism{Kind: route.Kind(kind), Name: r.Ladder, Max: r.Max, Step: r.Step, Delays: r.Delays},
	}
	if r.ToQueue {
		target.Dest = route.Dest{Queue: true, Name: m.Key}
	}
	return &wire.Envelope{Message: m, Target: target, Delay: r.Delay, MayDrop: r.MayDrop}, target.Via.Validate()
}

// restored returns m as it was in its queue.
func restored(queue string, m wire.Message) *wire.Envelope {
	e := wire.CopyTo(queue, m)
	e.Undelayed = true
	if queue == route.Parked && m.To.Name != "" { // a replay needs to know where it was headed
		if e.Headers == nil {
			e.Headers = map[string]any{}
		}
		e.Headers[wire.HeaderTo] = m.To.Header()
	}
	return e
}
