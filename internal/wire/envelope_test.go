package wire

import (
	"strings"
	"testing"
	"time"

	"github.com/warren/warren/internal/route"
)

func TestWaitIsNeverShortAndKeepsARoundDelayThatIsBarelyBehind(t *testing.T) {
	start := time.Now()
	e := Envelope{Delay: 30 * time.Minute, Message: Message{Due: start.Add(30 * time.Minute)}}
	for behind, want := range map[time.Duration]time.Duration{
		0: 30 * time.Minute, time.Second: 30 * time.Minute, time.Minute: 29 * time.Minute, time.Hour: 0, -time.Minute: 31 * time.Minute,
	} {
		if got := e.Wait(start.Add(behind)); got != want {
			t.Errorf("%s behind, it waits %s, want %s", behind, got, want)
		}
	}
}

func TestCheckRefusesWhatWouldBreakADelay(t *testing.T) {
	cc := func(keys ...any) func(*Envelope) { return func(e *Envelope) { e.Headers = map[string]any{"CC": keys} } }
	for want, change := range map[string]func(*Envelope){
		"expiration":          func(e *Envelope) { e.Expiration = time.Second },
		"reserves":            func(e *Envelope) { e.Key = "a.~w~start~1d" },
		`"~w~x"`:              cc("~w~x"),
		"64 words":            cc(strings.Repeat(".", 64)),
		"the limit is 65536":  cc(strings.Repeat("k", 6000)),
		"must be a list":      func(e *Envelope) { e.Headers = map[string]any{"BCC": "k"} },
		"straight to a queue": func(e *Envelope) { cc("k")(e); e.Target.Queue = true },
	} {
		e := Envelope{Target: Target{Dest: route.Dest{Name: "shop"}}, Message: Message{Due: time.Now().Add(time.Hour)}}
		change(&e)
		if err := e.Check(DefaultFrame); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that says %s", err, want)
		}
	}
}
