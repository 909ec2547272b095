// Package file reads and writes topologies as files: YAML or JSON in warren's format, or a
// RabbitMQ definitions file. The format is described in docs/file-format.md.
//
// Reading checks the form of a file. Whether its topology makes sense is reported when it is
// declared, validated or linted, with the file's name and line.
package file

import (
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/warren/warren/internal/box"
	"github.com/warren/warren/internal/spec"
)

// The limits past which a file is refused.
const (
	// maxSize is the size of the largest file, in bytes.
	maxSize = 16 << 20
	// maxAliased is how many values YAML aliases may add. Every 64 bytes of text count as one more.
	maxAliased = 1_000_000
)

type part = box.Of[spec.Part]

// File is a topology that was read from a file. It is a [topology.Part].
type File struct {
	part `json:"-"`
	// Name is the file's name, as messages give it.
	Name string `json:"name"`
	// Policies need the management API, so [topology.Declare] leaves them out.
	Policies []Policy `json:"policies,omitempty"`
	// Vhosts lists the vhosts in which a definitions file has exchanges, queues, bindings or
	// policies. With more than one, the File is of no use until [File.ForVhost] has picked one.
	Vhosts []string `json:"vhosts,omitempty"`
	// Skipped lists what a definitions file holds that warren does not apply. Show it to the user.
	Skipped []Skipped `json:"skipped,omitempty"`

	byVhost map[string]*File
}

// Policy is a broker policy.
type Policy struct {
	Name string `json:"name"`
	// Pattern is a regular expression, which may match anywhere in a name.
	Pattern string `json:"pattern"`
	// ApplyTo is all, exchanges, queues, classic_queues, quorum_queues or streams. Empty means all.
	ApplyTo    string         `json:"apply_to"`
	Priority   int            `json:"priority"`
	Definition map[string]any `json:"definition"`
	// Where places it in its file, as in "shop.yaml:12".
	Where string `json:"where,omitempty"`
}

// Skipped is something in a definitions file that warren does not apply.
type Skipped struct {
	// Kind is the section, such as users or permissions, or else "vhost", "field" or "own pieces".
	Kind string `json:"kind"`
	// Text says what is left out, as a phrase for people.
	Text string `json:"text"`
}

func (s Skipped) String() string { return s.Text }

// Load reads the file at path; see [Read].
func Load(path string) (*File, error) {
	r, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return Read(path, r)
}

// Read reads a file in any of the formats, which it tells apart by their content. The name is for
// messages. Unless r itself fails, the error is a [Problems] with all that is wrong.
func Read(name string, r io.Reader) (*File, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxSize+1))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	d := &decoder{name: name, reported: map[Problem]bool{}}
	var f *File
	if root := d.parse(data); root != nil {
		if top := d.object(root, "the file"); isDefinitions(top) {
			f = d.definitions(top)
		} else {
			f = d.native(top)
		}
	}
	if len(d.problems) > 0 {
		slices.SortStableFunc(d.problems, func(a, b Problem) int { return a.Line - b.Line })
		return nil, d.problems
	}
	return f, nil
}

// ForVhost returns what to apply of f to a connection's vhost.
//
// A file that names no vhost, or one, goes to any vhost; Skipped then notes a name that differs.
// Of several vhosts it takes the one of that name and lists the others as skipped, and it is an
// error if there is none.
func (f *File) ForVhost(vhost string) (*File, error) {
	picked := *f
	picked.Skipped = slices.Clone(f.Skipped)
	skip := func(format string, args ...any) {
		picked.Skipped = append(picked.Skipped, Skipped{"vhost", fmt.Sprintf(format, args...)})
	}
	if len(f.Vhosts) <= 1 {
		if len(f.Vhosts) == 1 && f.Vhosts[0] != vhost {
			skip("the vhost name %q (its contents go to vhost %q)", f.Vhosts[0], vhost)
			picked.Vhosts = []string{vhost}
		}
		return &picked, nil
	}
	one := f.byVhost[vhost]
	if one == nil {
		return nil, fmt.Errorf("%s has nothing for vhost %q: name one of its vhosts in the URL (%s)", f.Name, vhost, some(f.Vhosts))
	}
	picked.part, picked.Policies, picked.Vhosts, picked.byVhost = one.part, one.Policies, []string{vhost}, nil
	others := slices.DeleteFunc(slices.Clone(f.Vhosts[:min(len(f.Vhosts), shown+1)]), func(v string) bool { return v == vhost })
	skip("all that is in other vhosts (%s)", someOf(others, len(f.Vhosts)-1))
	return &picked, nil
}
