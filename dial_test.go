package warren_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/warren/warren"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/proxy"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/warrentest"
)

var everything = rabbithole.Permissions{Configure: ".*", Write: ".*", Read: ".*"}

func edit(t *testing.T, text string, change func(*url.URL)) string {
	u, err := url.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	change(u)
	return u.String()
}

func TestDialFailsAtOnceOnAMistake(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	account := r.Account(everything)
	password, _ := account.User.Password()
	with := func(change func(*url.URL)) string { return edit(t, account.String(), change) }
	down := proxy.New(t, account.String())
	down.Cut()
	wrongPassword := with(func(u *url.URL) { u.User = url.UserPassword(u.User.Username(), password+"x") })

	for name, c := range map[string]struct {
		url, want string
		code      int
		cfg       warren.Config
	}{
		"password":                {url: wrongPassword, want: "check the user name and password", code: 403},
		"password, one node down": {url: down.URL + "," + wrongPassword, want: "check the user name and password", code: 403},
		"vhost":                   {url: with(func(u *url.URL) { u.Path = "/absent" }), want: `vhost "absent"`, code: 530},
		"vhost without access":    {url: with(func(u *url.URL) { u.Path = "/" }), want: "has permissions", code: 530},
		"TLS on the plain port":   {url: with(func(u *url.URL) { u.Scheme = "amqps" }), want: "does not speak TLS"},
		"TLS with a plain URL":    {url: account.String(), cfg: warren.Config{TLS: &tls.Config{}}, want: "use amqps://"},
		"CA file":                 {url: with(func(u *url.URL) { u.Scheme, u.RawQuery = "amqps", "cacertfile=absent.pem" }), want: "absent.pem"},
		"EXTERNAL without TLS":    {url: account.String(), cfg: warren.Config{ExternalAuth: true}, want: "EXTERNAL"},
		"negative window":         {url: account.String(), cfg: warren.Config{MaxInFlight: -1}, want: "MaxInFlight"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var log journal
			ctx := patient(t)
			c.cfg.Logger = log.logger()
			_, err := warren.Dial(ctx, c.url, c.cfg)
			if wantText(t, err, c.want); ctx.Err() != nil {
				t.Error("Dial kept trying")
			}
			if broker, ok := errors.AsType[*warren.BrokerError](err); c.code != 0 && (!ok || broker.Code != c.code) {
				t.Errorf("got %v, want the broker's code %d", err, c.code)
			}
			if said := fmt.Sprintf("%v %+v %s", err, err, &log); strings.Contains(said, password) {
				t.Errorf("the password shows in: %s", said)
			}
		})
	}
}

func TestDialWaitsForABrokerThatIsNotUpYet(t *testing.T) {
	t.Parallel()
	link := proxy.New(t, warrentest.New(t).URL)
	link.Cut()
	var log journal
	dialled := make(chan error)
	go func() {
		conn, err := warren.Dial(patient(t), link.URL, warren.Config{Logger: log.logger()})
		if err == nil {
			err = errors.Join(conn.Health(), conn.Close())
		}
		dialled <- err
	}()
	log.await(t, "dial failed")
	link.Restore()
	if err := await.Receive(t, dialled); err != nil {
		t.Fatal(err)
	}
}

func TestDialEndsWithItsContextAndNamesTheBroker(t *testing.T) {
	t.Parallel()
	b := warrentest.New(t)
	for _, fault := range []func(*proxy.Proxy){(*proxy.Proxy).Cut, (*proxy.Proxy).Stall} {
		link := proxy.New(t, b.URL)
		fault(link)
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		_, err := warren.Dial(ctx, link.URL, warren.Config{Logger: new(journal).logger()})
		cancel()
		if wantText(t, err, "amqp://127.0.0.1:"); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, want the context's error", err)
		}
	}
}

func TestDialHintsAtTheManagementPort(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(patient(t))
	defer cancel()
	var failures atomic.Int32
	_, err := warren.Dial(ctx, edit(t, warrentest.New(t).ManagementURL, func(u *url.URL) { u.Scheme = "amqp" }), warren.Config{
		Logger: new(journal).logger(), Hooks: warren.Hooks{Connection: func(warren.ConnectionEvent) {
			if failures.Add(1) == 2 { // one for each link
				cancel()
			}
		}},
	})
	wantText(t, err, "not its AMQP port")
}

func TestSeveralURLsFailOver(t *testing.T) {
	t.Parallel()
	// A dial that waited for the silent node's timeout would outlast the test.
	broker := warrentest.New(t).URL + "?connection_timeout=3600000"
	down, silent, first, second := proxy.New(t, broker), proxy.New(t, broker), proxy.New(t, broker), proxy.New(t, broker)
	down.Cut()
	silent.Stall()
	second.Cut()
	conn := dial(t, down.URL+", "+silent.URL+" ,\n"+first.URL+","+second.URL+",", warren.Config{})
	first.Cut()
	awaitDown(t, conn)
	second.Restore()
	awaitHealthy(t, conn)
}

func TestSilentLinkIsReplacedWithoutWaitingForAHungDial(t *testing.T) {
	t.Parallel()
	link := proxy.New(t, warrentest.New(t).URL+"?connection_timeout=3600000")
	var log journal
	conn := dial(t, link.URL, warren.Config{Heartbeat: time.Second, Logger: log.logger()})
	link.Blackhole()
	awaitDown(t, conn)
	log.await(t, "silent for 1.5s")
	link.Restore()
	awaitHealthy(t, conn)
}

func TestConnectionsCarryTheirName(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Dial(warren.Config{Name: "billing"})
	api := r.Management()
	await.Until(t, "the broker to list both names", func() bool {
		connections, err := api.ListConnections()
		r.Must(err)
		var names []any
		for _, c := range connections {
			if c.Vhost == r.Vhost {
				names = append(names, c.ClientProperties["connection_name"])
			}
		}
		return slices.Contains(names, "billing (publishing)") && slices.Contains(names, "billing (consuming)")
	})
}

func TestCredentialsAreFetchedAtEachReconnect(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	account := r.Account(everything)
	user := account.User.Username()
	old, _ := account.User.Password()
	var secret atomic.Pointer[string]
	secret.Store(&old)
	link := proxy.New(t, edit(t, r.URL, func(u *url.URL) { u.User = url.UserPassword(user, "overridden") }))
	var log journal
	conn := dial(t, link.URL, warren.Config{Logger: log.logger(), Credentials: func(context.Context) (string, string, error) {
		if password := secret.Load(); password != nil {
			return user, *password, nil
		}
		return "", "", errors.New("the vault is sealed")
	}})

	// Neither a refused login nor a failed fetch ends the reconnecting.
	rotated := "p@ss/word, 100% new"
	r.Answered(r.Management().PutUser(user, rabbithole.UserSettings{Password: rotated})) //nolint:bodyclose // Answered closes it
	link.Cut()
	awaitDown(t, conn)
	link.Restore()
	log.await(t, "login refused")
	health := conn.Health()
	secret.Store(nil)
	log.await(t, "the vault is sealed")
	secret.Store(&rotated)
	awaitHealthy(t, conn)

	if said := fmt.Sprint(health, &log); strings.Contains(said, old) || strings.Contains(said, rotated) || strings.Contains(said, "overridden") {
		t.Errorf("a password shows in: %s", said)
	}
}
