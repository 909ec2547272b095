package admin

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

// A later release has to find what an interrupted migration has left, with the messages in it.
func TestScaffoldKeepsItsForm(t *testing.T) {
	t.Parallel()
	s := scaffoldOf("work")
	today := []string{s.name(seal), s.name(lock)}
	for _, p := range s.pieces() {
		today = append(today, fmt.Sprintf("%s %s %v", p.Header(), p.Type, p.Args))
	}
	assert.ElementsMatch(t, []string{
		"warren.v1.migrate.seal.work",
		"warren.v1.migrate.lock.work",
		"exchange:warren.v1.migrate.gate.work fanout map[alternate-exchange:warren.v1.migrate.arrivals.work]",
		"exchange:warren.v1.migrate.arrivals.work fanout map[]",
		"exchange:warren.v1.migrate.backlog.work fanout map[]",
		"exchange:warren.v1.migrate.back.work fanout map[]",
		"queue:warren.v1.migrate.trial.work  map[x-delivery-limit:2000000000 x-queue-type:quorum]",
		"queue:warren.v1.migrate.arrivals.work  map[x-delivery-limit:2000000000 x-queue-type:quorum]",
		"queue:warren.v1.migrate.backlog.work  map[x-delivery-limit:2000000000 x-queue-type:quorum]",
	}, today, "this is a stored format: a change needs a new version with a migration, see CONTRIBUTING.md")
}
