package integration_test

import (
	"path/filepath"
	"testing"

	"github.com/warren/warren/internal/testenv"
	"github.com/warren/warren/internal/testenv/proxy"
)

func TestStoredMessagesOutliveTheBrokerLinkAndTheirRelay(t *testing.T) {
	t.Parallel()
	for driver, database := range map[string]func(testing.TB) string{
		"pgx": testenv.Postgres,
		"sqlite": func(t testing.TB) string {
			return filepath.Join(t.TempDir(), "ledger.db") + "?_pragma=busy_timeout(60000)&_pragma=journal_mode(WAL)&_txlock=immediate"
		},
	} {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			l := newLedger(t, driver, database(t), 20)
			link := proxy.New(t, l.URL)
			behind := l.ledgerSite
			behind.broker = link.URL
			killRelay := behind.start(t, "relay")
			l.start(t, "producer")
			l.awaitCount("warren_outbox WHERE state = 'sent'", 20)

			link.Stall()
			l.transfers = 40
			killProducer := l.start(t, "producer")
			l.awaitCount("warren_outbox WHERE state = 'pending' AND attempts = 0 AND owner IS NOT NULL", 1)
			l.awaitCount("warren_outbox WHERE state = 'pending'", 20)
			killProducer()
			killRelay()
			link.Cut()
			if n := l.Ready(ledgerQueue.Name()); n > 20 {
				t.Fatalf("%d messages got through a link that was down", n-20)
			}

			behind.start(t, "relay")
			link.Restore()
			l.start(t, "consumer")
			l.audit()
			if n := l.count("warren_outbox WHERE attempts <> 1"); n > 0 {
				t.Errorf("the outage used attempts of %d rows", n)
			}
		})
	}
}
