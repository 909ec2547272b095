package spec

import (
	"fmt"

	"github.com/warren/warren/internal/route"
)

// Role says why a piece is in a plan.
type Role string

// The roles. All but User are warren's own.
const (
	User      Role = "user"
	Dead      Role = "dead"      // a work queue's dead-letter queue
	Parked    Role = "parked"    // the parked queue and its exchange
	Ladder    Role = "ladder"    // a ladder's shared exchanges, queues and bindings
	Exit      Role = "exit"      // the way from a ladder or a chain to one destination
	Chain     Role = "chain"     // one fixed delay of one destination
	Plugin    Role = "plugin"    // the plugin's exchange in front of one destination
	Alternate Role = "alternate" // parks one exchange's unroutable delayed messages
	Pointer   Role = "pointer"   // marks one destination as attached to a ladder
)

// Origin ties a piece of a plan to what asked for it.
type Origin struct {
	Role Role
	// Owner is the user's exchange or queue that the piece is, or serves. Shared pieces have none.
	Owner route.Dest
	// Ladder names the ladder that the piece belongs to, if it is a named one.
	Ladder string
	Where  string
}

// Piece is an exchange or a queue, exactly as it is declared.
type Piece struct {
	Origin
	route.Dest
	Type                                     string // of an exchange; a queue's is among its arguments
	Durable, AutoDelete, Internal, Exclusive bool
	Existing, ServerNamed                    bool
	Args                                     map[string]any
	// SeesRoute marks an exchange that a ladder's own routing keys reach.
	SeesRoute bool
}

// Link is a binding, exactly as it is declared.
type Link struct {
	Origin
	Source string
	To     route.Dest
	Key    string
	Args   map[string]any
	// Entry marks a binding that lets messages in, and so is made after the rest.
	Entry bool
}

// ID tells a binding from every other.
func (l Link) ID() string {
	if len(l.Args) == 0 {
		return l.Source + "\n" + l.To.Header() + "\n" + l.Key
	}
	return fmt.Sprintf("%s\n%s\n%s\n%#v", l.Source, l.To.Header(), l.Key, l.Args)
}

// Plan is a topology as plain declarations, each once. The zero value is empty.
type Plan struct {
	Pieces []Piece
	Links  []Link

	pieces map[route.Dest]int
	links  map[string]bool
}

// Piece returns the exchange or queue of that name.
func (p *Plan) Piece(name route.Dest) (Piece, bool) {
	i, ok := p.pieces[name]
	if !ok {
		return Piece{}, false
	}
	return p.Pieces[i], true
}

// Merge adds other to p. A piece of other replaces one of the same name, unless it only refers to it.
func (p *Plan) Merge(other *Plan) {
	for _, piece := range other.Pieces {
		if i, ok := p.pieces[piece.Dest]; ok && !piece.Existing {
			p.Pieces[i] = piece
		}
		p.add(piece)
	}
	for _, link := range other.Links {
		p.link(link)
	}
}

// add keeps the first piece of a name, unless that only refers to the second.
func (p *Plan) add(piece Piece) {
	if i, ok := p.pieces[piece.Dest]; ok {
		if p.Pieces[i].Existing && !piece.Existing {
			p.Pieces[i] = piece
		}
		return
	}
	if p.pieces == nil {
		p.pieces = map[route.Dest]int{}
	}
	p.pieces[piece.Dest] = len(p.Pieces)
	p.Pieces = append(p.Pieces, piece)
}

func (p *Plan) link(link Link) {
	if p.links == nil {
		p.links = map[string]bool{}
	}
	if id := link.ID(); !p.links[id] {
		p.links[id] = true
		p.Links = append(p.Links, link)
	}
}
