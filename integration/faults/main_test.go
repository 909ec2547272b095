//go:build faults

// Package faults_test breaks real brokers, links and clients, and checks that no confirmed message
// is lost or early. These variables adjust it:
//
//	WARREN_FAULTS_SEED      repeats a run's messages and faults (default: 1 with -short, else random)
//	WARREN_FAULTS_STOCK=1   leaves deploy/advanced.config out
//	WARREN_FAULTS_MESSAGES  confirmed messages in the soak (default 1000000)
//	WARREN_FAULTS_COUNT     faults in the soak (default 30)
//	WARREN_FAULTS_RATE      the most messages a second in the soak (default 5000)
package faults_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/warren/warren/internal/testenv/rabbit"
)

func TestMain(m *testing.M) {
	if spec := os.Getenv(clientVariable); spec != "" {
		fmt.Fprintln(os.Stderr, "client ended:", runClient(spec))
		os.Exit(1)
	}
	goleak.VerifyTestMain(m)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func setting(t testing.TB, name string, fallback int) int {
	t.Helper()
	text := os.Getenv("WARREN_FAULTS_" + name)
	if text == "" {
		return fallback
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 {
		t.Fatalf("WARREN_FAULTS_%s is %q: give a whole number", name, text)
	}
	return n
}

func seed(t testing.TB) uint64 {
	if testing.Short() {
		return uint64(setting(t, "SEED", 1))
	}
	return uint64(setting(t, "SEED", rand.IntN(1_000_000)))
}

func stock(t testing.TB) bool { return setting(t, "STOCK", 0) != 0 }

// brokerConfig has the shipped settings, unless the run is to be on stock brokers.
func brokerConfig(t testing.TB) rabbit.Config {
	if stock(t) {
		return rabbit.Config{}
	}
	advanced, err := os.ReadFile("../../deploy/advanced.config")
	must(t, err)
	return rabbit.Config{Advanced: string(advanced)}
}

func long(t *testing.T) {
	if testing.Short() {
		t.Skip("not part of the short form")
	}
}

// outlastCreation waits until new quorum queues can survive kill -9. RabbitMQ 4.2.5 confirms the
// declaration before it has saved the queue's name, and nothing tells when it has.
func outlastCreation() { time.Sleep(5 * time.Second) }
