package send

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/internal/fault"
	"github.com/warren/warren/internal/link"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/wire"
)

// ErrNotAttached means that the broker has no delay mechanism for a destination.
var ErrNotAttached = errors.New("no delay is set up")

// lanes finds the way into each destination's mechanism, once for each connection. The broker
// would confirm a message for a destination that is not attached, and park it when it is due.
type lanes struct {
	link *link.Link // the consuming link, which an alarm does not block

	mu      sync.RWMutex
	found   map[laneKey]*wire.Lane
	refused map[laneKey]refusal
	probing chan struct{} // holds a token while someone asks the broker
}

// refusal is a recent answer that there is no lane. Asking takes many round trips, and a stream of
// such messages would otherwise ask once each.
type refusal struct {
	err   error
	until time.Time
}

const refusalLife = 250 * time.Millisecond

type laneKey struct {
	dest      route.Dest
	kind      route.Kind
	ladder    string
	step, max time.Duration
	exit      route.Exit
}

// chainDelay is the fixed delay to look for; on a known chain, the one that holds e's wait.
func chainDelay(e *wire.Envelope) time.Duration {
	switch via := e.Target.Via; {
	case via.Kind != route.Fixed:
		return e.Delay
	case e.Copy:
		return via.Holding(e.Wait(time.Now()))
	default:
		return via.Holding(max(e.Delay, e.Wait(time.Now())))
	}
}

func (ls *lanes) forget() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	clear(ls.found)
	clear(ls.refused)
}

func (ls *lanes) cached(general, chain laneKey, e *wire.Envelope) *wire.Lane {
	ls.mu.RLock()
	defer ls.mu.RUnlock()
	if lane := ls.found[general]; lane != nil {
		if general.kind == route.None && !e.Copy && e.Wait(time.Now()) > lane.Max {
			return nil // the maximum may have been raised since
		}
		return lane
	}
	return ls.found[chain]
}

func (ls *lanes) find(ctx context.Context, e *wire.Envelope) (*wire.Lane, error) {
	t, delay := e.Target, chainDelay(e)
	key := laneKey{t.Dest, t.Via.Kind, t.Via.Name, t.Via.Step, t.Via.Max, t.Exit}
	chainKey := laneKey{dest: t.Dest, kind: route.Fixed, max: delay}
	if t.Via.Kind != route.None && t.Via.Kind != route.Fixed {
		chainKey = key
	}
	if lane := ls.cached(key, chainKey, e); lane != nil {
		return lane, nil
	}
	select {
	case ls.probing <- struct{}{}:
		defer func() { <-ls.probing }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if lane := ls.cached(key, chainKey, e); lane != nil {
		return lane, nil
	}
	asked := key
	if t.Via.Kind == route.None || t.Via.Kind == route.Fixed {
		asked.max = delay
	}
	ls.mu.RLock()
	recent := ls.refused[asked]
	ls.mu.RUnlock()
	if time.Now().Before(recent.until) {
		return nil, recent.err
	}

	var lane *wire.Lane
	err := ls.link.Retry(ctx, func(s *link.Session) (err error) {
		lane, err = ls.probe(ctx, s, t, delay)
		return err
	})
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if errors.Is(err, ErrNotAttached) {
		maps.DeleteFunc(ls.refused, func(_ laneKey, r refusal) bool { return time.Now().After(r.until) })
		ls.refused[asked] = refusal{err, time.Now().Add(refusalLife)}
	}
	if err != nil {
		return nil, err
	}
	if lane.Kind == route.Fixed {
		key = chainKey
	}
	ls.found[key] = lane
	return lane, nil
}

// candidate is a lane, and the exchange whose existence shows that it is attached.
type candidate struct {
	marker string
	lane   wire.Lane
}

func candidates(t wire.Target, delay time.Duration) []candidate {
	var all []candidate
	ladder := func(name string, step, limit time.Duration, exit route.Exit, entry string) {
		c := candidate{route.Pointer(name, step, exit, t.Name), wire.Lane{
			Kind: route.Ladder, Entry: entry, Max: limit, Step: step, ExitWord: route.ExitWord(exit, t.Name),
		}}
		if entry == "" {
			c.lane.Entry = c.marker
		}
		if !t.Queue {
			c.lane.NoKeyWord = route.ExitWord(route.ToExchangeNoKey, t.Name)
		}
		all = append(all, c)
	}
	exits := []route.Exit{route.ToExchange}
	if t.Queue {
		exits = []route.Exit{route.ToQueue, route.ToBoundedQueue}
	}
	unknown := t.Via.Kind == route.None
	if t.Via.Kind == route.Ladder {
		// A consumer may know less about its queue than whoever declared it, so either exit will do.
		for _, exit := range append([]route.Exit{t.Exit}, exits...) {
			ladder(t.Via.Name, t.Via.Step, t.Via.Max, exit, route.Start(t.Via.Name))
		}
	}
	for _, step := range route.Steps {
		for _, exit := range exits {
			if unknown {
				ladder("", step, route.Longest, exit, "")
			}
		}
	}
	if name := route.Chain(delay, t.Dest); delay > 0 && (unknown || t.Via.Kind == route.Fixed) {
		all = append(all, candidate{name, wire.Lane{Kind: route.Fixed, Entry: name, Max: delay}})
	}
	if name := route.PluginFront(t.Dest); unknown || t.Via.Kind == route.Plugin && !t.SelfDelaying {
		all = append(all, candidate{name, pluginLane(name)})
	}
	return all
}

func pluginLane(entry string) wire.Lane {
	return wire.Lane{Kind: route.Plugin, Entry: entry, Max: route.PluginLongest}
}

func (ls *lanes) probe(ctx context.Context, s *link.Session, t wire.Target, delay time.Duration) (*wire.Lane, error) {
	var lane *wire.Lane
	var exists bool
	err := s.Do(ctx, func(line *link.Line) (err error) {
		for _, c := range candidates(t, delay) {
			attached, err := line.Exists(false, c.marker)
			if attached || fault.Code(err) == amqp.AccessRefused && t.Via.Kind != route.None {
				lane = &c.lane // an account that may not look has to take the topology's word
				if lane.Kind == route.Ladder && t.Via.Kind == route.None {
					lane.Max, err = reach(line, t.Dest, lane.Step)
					return err
				}
				return nil
			}
			if err != nil {
				return err
			}
		}
		exists, err = line.Exists(t.Queue, t.Name)
		return err
	})
	switch {
	case fault.Code(err) == amqp.AccessRefused: // from RabbitMQ 4.2.6 on, looking takes a permission
		return nil, fmt.Errorf("this account may not ask how %s is delayed: describe it in code as it was declared, "+
			"or grant write on the exchanges named warren.v1.* that end in its name: %w", t.Dest, err)
	case err != nil:
		return nil, err
	case lane != nil:
		return lane, nil
	case !exists:
		return nil, fmt.Errorf("%w, and %s does not exist: declare it first", ErrNotAttached, t.Dest)
	case !t.Queue && (t.Via.Kind == route.None || t.Via.Kind == route.Plugin) && !strings.HasPrefix(t.Name, "amq."):
		delays, err := ls.isPluginType(ctx, s, t.Name)
		if err != nil {
			return nil, err
		}
		if delays {
			return new(pluginLane(t.Name)), nil
		}
	}
	if t.Via.Kind == route.None {
		return nil, fmt.Errorf("%w for %s, or only a fixed chain without this delay: "+
			"declare it with Delayed(delay.Ladder()), or `delay: ladder` in its file", ErrNotAttached, t.Dest)
	}
	return nil, fmt.Errorf("%w for %s as the code describes it (%s): declare the topology first", ErrNotAttached, t.Dest, t.Via)
}

// reach returns the longest delay for which a destination's ladder has the whole route. Longer
// queues may exist for other destinations, with no way from them down to this one's step.
func reach(line *link.Line, to route.Dest, step time.Duration) (time.Duration, error) {
	for _, top := range (route.Mechanism{Max: route.Longest, Step: step}).Rungs() {
		if found, err := line.Exists(false, route.Ceiling(step, top.TTL, to)); found || err != nil {
			return min(top.TTL+top.Unit-step, route.Longest), err
		}
	}
	return route.Longest, nil
}

// isPluginType finds out whether an exchange that exists delays by itself; any other would deliver
// at once. AMQP can tell only by declaring it again, and the broker compares the type first.
func (ls *lanes) isPluginType(ctx context.Context, s *link.Session, name string) (bool, error) {
	err := ls.link.Aside(ctx, s, func(line *link.Line) error {
		return line.Call(func(ch *amqp.Channel) error {
			return ch.ExchangeDeclare(name, route.PluginType, true, false, false, false, amqp.Table{"x-delayed-type": "direct"})
		})
	})
	switch fault.Code(err) {
	case amqp.PreconditionFailed:
		return strings.Contains(err.Error(), "inequivalent arg") && !strings.Contains(err.Error(), "inequivalent arg 'type'"), nil
	case amqp.CommandInvalid:
		return false, nil
	case amqp.AccessRefused:
		return false, fmt.Errorf("%w for exchange %q, and this account may not check whether it is of the plugin's type: "+
			"declare a delay for it, or grant configure on it: %w", ErrNotAttached, name, err)
	}
	return err == nil, err
}
