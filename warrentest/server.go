package warrentest

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/warren/warren/internal/testenv/rabbit"
)

// server is a broker on which tests get vhosts.
type server struct {
	urls           []*url.URL // several for a cluster
	managementURL  *url.URL
	api            *rabbithole.Client
	version        string
	hasDelayPlugin bool
}

// connect checks the endpoint. Its errors never quote a URL, which may hold a password.
func connect(endpoint rabbit.Endpoint) (*server, error) {
	s := &server{}
	for raw := range strings.SplitSeq(endpoint.URL, ",") {
		u, ok := parseURL(raw, "amqp", url.UserPassword("guest", "guest"))
		if !ok {
			return nil, errors.New("WARREN_TEST_URL must look like amqp://user:password@host:5672, with special characters percent-encoded")
		}
		s.urls = append(s.urls, u)
	}
	var ok bool
	if s.managementURL, ok = parseURL(endpoint.ManagementURL, "http", s.urls[0].User); !ok {
		return nil, errors.New("WARREN_TEST_MANAGEMENT_URL must look like http://user:password@host:15672, with special characters percent-encoded")
	}

	root := *s.managementURL
	root.User = nil
	password, _ := s.managementURL.User.Password()
	// An idle connection would show up as goroutines in a leak check.
	transport := &http.Transport{DisableKeepAlives: true}
	var err error
	if s.api, err = rabbithole.NewTLSClient(root.String(), s.managementURL.User.Username(), password, transport); err != nil {
		return nil, err
	}
	s.api.SetTimeout(2 * time.Minute)

	overview, err := s.api.Overview()
	if err != nil {
		return nil, fmt.Errorf("reach the management API at %s (check WARREN_TEST_MANAGEMENT_URL): %w", &root, err)
	}
	s.version = overview.RabbitMQVersion
	s.hasDelayPlugin = slices.ContainsFunc(overview.ExchangeTypes, func(e rabbithole.ExchangeType) bool {
		return e.Name == "x-delayed-message"
	})
	return s, nil
}

// parseURL accepts a URL of the scheme or its TLS form, and gives it user if it names none.
func parseURL(raw, scheme string, user *url.Userinfo) (*url.URL, bool) {
	u, err := url.Parse(strings.TrimSpace(raw))
	if err != nil || u.Host == "" || strings.TrimSuffix(u.Scheme, "s") != scheme {
		return nil, false
	}
	if u.User == nil {
		u.User = user
	}
	u.Path = strings.TrimSuffix(u.Path, "/")
	return u, true
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9_]+`)

// vhostName is unique, needs no escaping, and tells whose it is in the broker's log.
func vhostName(test string) string {
	return fmt.Sprintf("test-%.60s-%.10s", notInName.ReplaceAllString(test, "-"), rand.Text())
}

func (s *server) vhostURL(vhost string) string {
	urls := make([]string, len(s.urls))
	for i, base := range s.urls {
		u := *base
		u.Path = "/" + vhost
		urls[i] = u.String()
	}
	return strings.Join(urls, ",")
}

// createVhost opens the vhost to the AMQP account. The broker opens it to its creator by itself.
func (s *server) createVhost(vhost string) error {
	if err := closeBody(s.api.PutVhost(vhost, rabbithole.VhostSettings{})); err != nil {
		return err
	}
	all := rabbithole.Permissions{Configure: ".*", Write: ".*", Read: ".*"}
	return closeBody(s.api.UpdatePermissionsIn(vhost, s.urls[0].User.Username(), all))
}

// deleteVhost succeeds when the vhost is already gone.
func (s *server) deleteVhost(vhost string) error { return closeBody(s.api.DeleteVhost(vhost)) }

func closeBody(res *http.Response, err error) error {
	if err != nil {
		return err
	}
	return res.Body.Close()
}
