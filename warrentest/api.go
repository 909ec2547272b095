package warrentest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
)

// get reads the vhost's queues or exchanges, or one of them, from the management API. The client
// library cannot ask for a listing without statistics, nor tell a missing count from zero.
func (b *Broker) get(kind, name string, query url.Values, into any) error {
	address := b.server.managementURL.String() + "/api/" + kind + "/" + url.PathEscape(b.Vhost)
	if name != "" {
		address += "/" + url.PathEscape(name)
	}
	client := http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}
	res, err := client.Get(address + "?" + query.Encode())
	if err != nil {
		return err
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusOK {
		return fmt.Errorf("read the vhost's %s: the management API answered %s", kind, res.Status)
	}
	return json.NewDecoder(res.Body).Decode(into)
}
