package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
)

const (
	requestTimeout = 2 * time.Minute
	// statsInterval is a little longer than a stock broker takes to renew its statistics.
	statsInterval = 5200 * time.Millisecond
)

// api is the management API, for as long as one context lasts.
type api struct {
	*rabbithole.Client
	http  http.Client
	vhost string
}

// within gives rabbit-hole's requests the context that its methods do not take.
type within struct {
	ctx  context.Context //nolint:containedctx // lives for one call
	next http.RoundTripper
}

func (w within) RoundTrip(r *http.Request) (*http.Response, error) {
	return w.next.RoundTrip(r.WithContext(w.ctx))
}

func (c *Client) api(ctx context.Context) (*api, error) {
	if c.root == "" {
		return nil, ErrNoManagement
	}
	dialer := c.conn.Link().Dialer
	user, password := dialer.Endpoints[0].Login()
	var err error
	if c.login != nil {
		user = c.login.Username()
		password, _ = c.login.Password()
	} else if dialer.Credentials != nil {
		if user, password, err = dialer.Credentials(ctx); err != nil {
			return nil, fmt.Errorf("credentials for the management API: %w", err)
		}
	}
	a := &api{http: http.Client{Transport: within{ctx, c.transport}, Timeout: requestTimeout}, vhost: c.conn.Vhost()}
	if a.Client, err = rabbithole.NewTLSClient(c.root, user, password, a.http.Transport); err != nil {
		return nil, err
	}
	a.SetTimeout(requestTimeout)
	return a, nil
}

// get reads a resource of the vhost. It is for those that rabbit-hole's types would spoil: they turn
// a missing count into 0 and a whole number into a float, and have no held or delayed counts.
func get[T any](a *api, kind, rest string, query url.Values) (value T, err error) {
	r, err := http.NewRequest(http.MethodGet, a.Endpoint+"/api/"+kind+"/"+url.PathEscape(a.vhost)+rest+"?"+query.Encode(), nil)
	if err != nil {
		return value, err
	}
	r.Close = true
	r.SetBasicAuth(a.Username, a.Password)
	reply, err := a.http.Do(r)
	if err != nil {
		return value, a.failed("read "+kind, err)
	}
	defer reply.Body.Close()
	decoder := json.NewDecoder(reply.Body)
	if reply.StatusCode != http.StatusOK {
		refusal := rabbithole.ErrorResponse{Message: http.StatusText(reply.StatusCode)}
		_ = decoder.Decode(&refusal) // the status is enough
		refusal.StatusCode = reply.StatusCode
		return value, a.failed("read "+kind, refusal)
	}
	return value, a.failed("read "+kind, decoder.Decode(&value))
}

func statusOf(err error) int {
	refusal, _ := errors.AsType[rabbithole.ErrorResponse](err)
	return refusal.StatusCode
}

// failed says what could not be done, and the way out. It keeps nil.
func (a *api) failed(doing string, err error) error {
	if err == nil {
		return nil
	}
	way := ""
	if request, ok := errors.AsType[*url.Error](err); ok && request.Err != nil {
		err = request.Err // without the whole URL
		if !errors.Is(err, context.Canceled) {
			way = "; check its host and port (15672 on a stock broker), and that the rabbitmq_management plugin is enabled"
		}
	}
	_, garbled := errors.AsType[*json.SyntaxError](err)
	switch status := statusOf(err); {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		way = fmt.Sprintf("; check the password of %q, and that it has the policymaker tag and access to the vhost", a.Username)
	case status == http.StatusNotFound || garbled:
		way = fmt.Sprintf("; check that this is the management API of the broker that has vhost %q", a.vhost)
	}
	return fmt.Errorf("management API at %s: %s: %w%s", a.Endpoint, doing, err, way)
}

// closed finishes one of rabbit-hole's changes.
func closed(reply *http.Response, err error) error {
	if err != nil {
		return err
	}
	return reply.Body.Close()
}
