package link

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math"
	"net"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Endpoint is one broker's address and login.
type Endpoint struct {
	uri       amqp.URI
	heartbeat time.Duration // from the URL, where it overrides the setting
}

// String shows the endpoint without its password.
func (e Endpoint) String() string { return e.uri.Scheme + "://" + e.address() }

// Vhost returns the name of the virtual host.
func (e Endpoint) Vhost() string { return e.uri.Vhost }

func (e Endpoint) address() string { return net.JoinHostPort(e.uri.Host, strconv.Itoa(e.uri.Port)) }

// A password may hold a comma, so only one in front of a scheme parts two URLs.
var separator = regexp.MustCompile(`(?i)\s*,[\s,]*(amqps?://)`)

// ParseURLs reads a comma-separated list. Its errors never quote the text, which may hold a password.
func ParseURLs(urls string) ([]Endpoint, error) {
	urls = strings.Trim(urls, ", \t\r\n")
	if urls == "" {
		return nil, errors.New("no broker URL: give one such as amqp://guest:guest@localhost:5672/")
	}
	var endpoints []Endpoint
	for text := range strings.SplitSeq(separator.ReplaceAllString(urls, "\x00$1"), "\x00") {
		e, ok := parseURL(text)
		if !ok {
			return nil, fmt.Errorf("broker URL %d is malformed: write amqp://user:password@host:5672/vhost (amqps:// for TLS), "+
				"one whole URL for each host, with characters such as / ? # @ %% in the password or vhost percent-encoded", len(endpoints)+1)
		}
		if len(endpoints) > 0 && e.Vhost() != endpoints[0].Vhost() {
			return nil, fmt.Errorf("the broker URLs name the vhosts %q and %q: give all the same one", endpoints[0].Vhost(), e.Vhost())
		}
		endpoints = append(endpoints, e)
	}
	return endpoints, nil
}

func parseURL(text string) (Endpoint, bool) {
	uri, err := amqp.ParseURI(text)
	if err != nil {
		return Endpoint{}, false
	}
	u, err := url.Parse(text)
	if err != nil || u.Opaque != "" || strings.Contains(u.Host, ",") || uri.Port < 1 || uri.Port > math.MaxUint16 {
		return Endpoint{}, false
	}
	// An @ after the host means that part of a password was taken for the host, which errors show.
	_, rest, _ := strings.Cut(text, "://")
	if end := strings.IndexAny(rest, "/?#"); end >= 0 && strings.Contains(rest[end:], "@") {
		return Endpoint{}, false
	}
	seconds, _ := strconv.Atoi(u.Query().Get("heartbeat"))
	return Endpoint{uri: uri, heartbeat: time.Duration(seconds) * time.Second}, true
}

// tlsConfig reads the URL's certificate files at each dial, so that renewed ones are picked up.
func (e Endpoint) tlsConfig(base *tls.Config) (*tls.Config, error) {
	cfg := &tls.Config{MinVersion: tls.VersionTLS12}
	if base != nil {
		cfg = base.Clone()
	}
	for _, name := range []string{e.uri.ServerName, e.uri.Host} {
		if cfg.ServerName == "" {
			cfg.ServerName = name
		}
	}
	if path := e.uri.CACertFile; path != "" {
		pem, err := os.ReadFile(path) //nolint:gosec // the user's own file
		if err != nil {
			return nil, fmt.Errorf("cacertfile: %w", err)
		}
		if cfg.RootCAs = x509.NewCertPool(); !cfg.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("cacertfile %s holds no PEM certificate", path)
		}
	}
	if e.uri.CertFile != "" || e.uri.KeyFile != "" {
		cert, err := tls.LoadX509KeyPair(e.uri.CertFile, e.uri.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("certfile and keyfile: %w", err)
		}
		cfg.Certificates = []tls.Certificate{cert}
	}
	return cfg, nil
}

// Login returns the user and password of the URL.
func (e Endpoint) Login() (user, password string) { return e.uri.Username, e.uri.Password }
