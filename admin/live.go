package admin

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strings"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	"golang.org/x/sync/errgroup"

	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/spec"
	"github.com/warren/warren/topology/file"
)

// object is a queue or an exchange, as the management API describes it.
type object struct {
	Name, Type, State string
	Durable, Internal bool
	Exclusive         bool
	AutoDelete        rabbithole.AutoDelete `json:"auto_delete"`
	Arguments         table

	Consumers Count
	Messages  Count
	Ready     Count `json:"messages_ready"`
	Unacked   Count `json:"messages_unacknowledged"`
	Dead      Count `json:"messages_dlx"`
	Bytes     Count `json:"message_bytes"`
	Delayed   Count `json:"messages_delayed"`
}

const (
	shapeColumns = "name,type,state,durable,internal,exclusive,auto_delete,arguments,messages_delayed"
	countColumns = shapeColumns + ",consumers,messages,messages_ready,messages_unacknowledged,messages_dlx,message_bytes"
)

// held counts the messages that a queue has dead-lettered, and that nothing has taken yet.
func (o object) held() Count {
	if o.Type != spec.Quorum {
		return known(0)
	}
	return o.Dead
}

func (o object) text(arg string) string {
	text, _ := o.Arguments[arg].(string)
	return text
}

// binding is a binding, as the management API describes it.
type binding struct {
	Source, Destination string
	DestinationType     string `json:"destination_type"`
	Key                 string `json:"routing_key"`
	Arguments           table
	Properties          string `json:"properties_key"`
}

func (b binding) link() spec.Link {
	return spec.Link{Source: b.Source, To: route.Dest{Queue: b.DestinationType == "queue", Name: b.Destination}, Key: b.Key, Args: b.Arguments}
}

// own reports whether warren made the binding for a delay or a migration.
func (b binding) own() bool { return route.Own(b.Source) || route.Own(b.Destination) }

// identity is equal for bindings that route alike.
func identity(l spec.Link) string {
	if len(l.Args) == 0 {
		return l.ID()
	}
	args := make(map[string]any, len(l.Args))
	for name, value := range l.Args {
		args[name] = canonical(value)
	}
	l.Args = args
	return l.ID()
}

// live is the state of a vhost.
type live struct {
	objects            map[route.Dest]object
	bindings           []binding
	policies, operator []file.Policy
}

// detail says whether a listing has counts, which cost the broker more.
type detail bool

const (
	shapes detail = false
	counts detail = true
)

// objects asks for no pages: the broker would go through all of the vhost for each, and one that
// shifts meanwhile would hide a queue.
func (a *api) objects(kind string, d detail) ([]object, error) {
	if d == counts {
		return get[[]object](a, kind, "", url.Values{"columns": {countColumns}})
	}
	return get[[]object](a, kind, "", url.Values{"columns": {shapeColumns}, "disable_stats": {"true"}})
}

func (a *api) queue(name string) (object, error) {
	return get[object](a, "queues", "/"+url.PathEscape(name), url.Values{"columns": {countColumns}})
}

// bindings leaves out the default exchange's, which every queue has.
func (a *api) bindings(kind, rest string) ([]binding, error) {
	all, err := get[[]binding](a, kind, rest, nil)
	return slices.DeleteFunc(all, func(b binding) bool { return b.Source == "" }), err
}

func (a *api) snapshot(d detail) (*live, error) {
	l := &live{objects: map[route.Dest]object{}}
	var queues, exchanges []object
	var all errgroup.Group
	all.Go(func() (err error) { queues, err = a.objects("queues", d); return err })
	all.Go(func() (err error) { exchanges, err = a.objects("exchanges", shapes); return err })
	all.Go(func() (err error) { l.bindings, err = a.bindings("bindings", ""); return err })
	all.Go(func() (err error) { l.policies, err = a.policies("policies"); return err })
	all.Go(func() (err error) { l.operator, err = a.policies("operator-policies"); return err })
	if err := all.Wait(); err != nil {
		return nil, err
	}
	// A seal that a migration has left is gone before any other policy matters.
	l.policies = slices.DeleteFunc(l.policies, func(p file.Policy) bool { return strings.HasPrefix(p.Name, route.Migrating) })
	for _, q := range queues {
		l.objects[queueNamed(q.Name)] = q
	}
	for _, e := range exchanges {
		l.objects[route.Dest{Name: e.Name}] = e
	}
	slices.SortStableFunc(l.bindings, func(x, y binding) int {
		return cmp.Or(cmp.Compare(x.Destination, y.Destination), cmp.Compare(x.Source, y.Source), cmp.Compare(x.Key, y.Key))
	})
	return l, nil
}

func (l *live) has(dest route.Dest) bool {
	_, ok := l.objects[dest]
	return ok
}

// sorted lists the exchanges and then the queues, by name.
func (l *live) sorted() []route.Dest {
	return slices.SortedFunc(maps.Keys(l.objects), func(x, y route.Dest) int { return strings.Compare(x.Header(), y.Header()) })
}

// fleeting reports whether a queue belongs to one client's connection rather than to the topology.
func (o object) fleeting() bool { return o.Exclusive || strings.HasPrefix(o.Name, "amq.") }

func queueNamed(name string) route.Dest { return route.Dest{Queue: true, Name: name} }
