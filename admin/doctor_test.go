package admin_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/warren/warren/admin"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/topology"
	"github.com/warren/warren/warrentest"
)

func (s site) awaitStatus(what string, done func(*admin.Status) bool) {
	s.T.Helper()
	await.Until(s.T, what, func() bool {
		status, err := s.Status(s.T.Context())
		s.Must(err)
		return done(status)
	})
}

func (s site) findings(check string) []admin.Finding {
	s.T.Helper()
	all, err := s.Doctor(s.T.Context())
	s.Must(err)
	for _, f := range all {
		if f.Fix == "" {
			s.T.Errorf("no fix for %+v", f)
		}
	}
	return slices.DeleteFunc(all, func(f admin.Finding) bool { return f.Check != check })
}

func exactly(n int64) admin.Count { return admin.Count{N: n, Known: true} }

func TestHeldMessagesAreCountedAndDoctorsPolicyParksThem(t *testing.T) {
	s := newSite(t)
	s.Declare(shop)
	theirs := shop.Existing().Delayed(tiny)
	deadEnd := topology.Exchange("dead-end", topology.Direct).Bind(theirs, "beyond")
	s.Declare(theirs, deadEnd)
	const n = 100
	sent := publisher.New[int](s.Conn, theirs)
	for i := range n {
		s.Must(sent.Publish(t.Context(), []string{"unbound", "beyond"}[i%2], i, publisher.After(time.Second)))
	}
	s.awaitStatus("all are held", func(st *admin.Status) bool { return st.Held == exactly(n) && st.Pending == exactly(0) })

	held := s.findings("held")
	if len(held) != 1 || held[0].Severity != admin.Fault || held[0].Policy == nil || !strings.Contains(held[0].Text, "100 messages") {
		t.Fatalf("findings: %+v", held)
	}
	p := held[0].Policy
	s.setPolicy(rabbithole.Policy{Name: p.Name, Pattern: p.Pattern, ApplyTo: p.ApplyTo, Priority: p.Priority, Definition: p.Definition})
	s.awaitStatus("all are parked", func(st *admin.Status) bool { return st.Held == exactly(0) && st.Parked == exactly(n) })
	if parked := s.findings("parked"); len(parked) != 1 {
		t.Errorf("findings: %+v", parked)
	}
}

func TestThePluginIsCountedAndWarnedOf(t *testing.T) {
	s := newSite(t, warrentest.NeedsDelayPlugin())
	delayed := shop.Delayed(delay.Plugin())
	s.Declare(delayed)
	s.Must(publisher.New[int](s.Conn, delayed).Publish(t.Context(), "k", 1, publisher.After(time.Hour)))
	s.awaitStatus("one is pending", func(st *admin.Status) bool { return st.Pending == exactly(1) })
	if found := s.findings("plugin"); len(found) != 1 || found[0].Severity != admin.Warning {
		t.Errorf("findings: %+v", found)
	}
	if _, text := s.exported(); !strings.Contains(text, "delay: plugin") {
		t.Error(text)
	}
}

func TestDoctorFindsMissingPiecesAndTheExportMendsThem(t *testing.T) {
	s := newSite(t)
	s.Declare(topology.WorkQueue("orders").Delayed(tiny))
	if found := s.findings("missing"); len(found) > 0 {
		t.Fatalf("findings: %+v", found)
	}
	ch := s.Channel()
	for _, name := range []string{"warren.v1.wait.1s", "orders.dead"} {
		_, err := ch.QueueDelete(name, false, false, false)
		s.Must(err)
	}
	s.Must(ch.ExchangeUnbind("~last.warren.v1.parked", "", "warren.parked", false, nil))
	found := s.findings("missing")
	if len(found) != 2 || !slices.Equal(found[0].Names, []string{"orders.dead", "warren.v1.wait.1s"}) || len(found[1].Names) != 1 {
		t.Fatalf("findings: %+v", found)
	}
	export, err := s.Export(t.Context())
	s.Must(err)
	s.apply(export.Topology, admin.Options{})
	if found := s.findings("missing"); len(found) > 0 {
		t.Errorf("findings: %+v", found)
	}
}
