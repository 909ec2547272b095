package rig

import (
	"crypto/rand"
	"net/http"
	"net/url"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
)

// Account creates a user with these permissions on the vhost, until the test ends, and returns its URL.
func (r *Rig) Account(permissions rabbithole.Permissions) *url.URL {
	r.T.Helper()
	u, err := url.Parse(r.URL)
	r.Must(err)
	name, password, api := "test-"+rand.Text(), rand.Text(), r.Management()
	u.User = url.UserPassword(name, password)
	r.Answered(api.PutUser(name, rabbithole.UserSettings{Password: password}))
	r.T.Cleanup(func() { r.Answered(api.DeleteUser(name)) })
	r.Answered(api.UpdatePermissionsIn(r.Vhost, name, permissions))
	return u
}

// Answered fails the test unless a request to the management API has succeeded.
func (r *Rig) Answered(res *http.Response, err error) {
	r.T.Helper()
	r.Must(err)
	r.Must(res.Body.Close())
}
