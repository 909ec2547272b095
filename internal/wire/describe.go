package wire

import (
	"maps"
	"time"
)

// Publishing is what a publish hook sees. The root package has the documented twin.
type Publishing struct {
	Exchange, Queue string
	Key, ID         string
	Size            int
	Due             time.Time
	Copy            bool
	Stored          bool
	Headers         map[string]any
}

// Describe readies e for a publish hook: it gives e a header table of its own, to which the hook may add.
func (e *Envelope) Describe() Publishing {
	headers := make(map[string]any, len(e.Headers)+2)
	maps.Copy(headers, e.Headers)
	e.Headers = headers
	p := Publishing{Exchange: e.Target.Name, Key: e.Key, ID: e.ShownID(), Size: len(e.Body), Due: e.Due, Copy: e.Copy, Headers: headers}
	if e.Target.Queue {
		p.Exchange, p.Queue = "", e.Target.Name
	}
	return p
}
