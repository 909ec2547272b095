package link

import (
	"fmt"
	"strings"
	"testing"
)

func TestMalformedURLsAreRefusedWithoutShowingThePassword(t *testing.T) {
	for _, text := range []string{
		"", " , ", "host:5672", "user:s3cret@host", "http://user:s3cret@host", "amqp:user:s3cret@host",
		"amqp://user:s3cret", "amqp://user:s3cret@host:port", "amqp://user:s3cret@host:99999", "amqp://user:s3cret@a,b/",
		"amqp://user:s3cret/x@host", "amqp://user:12/s3cret@host", "amqp://user:s3cret%@host", "amqp://user:s3cret word@host",
		"amqp://user:p@s3cret/x@host", "amqp://user:p@s3cret?x@host", "amqp://user:p@s3cret#x@host",
		"amqp://user:s3cret@host?heartbeat=soon", "amqp://user:s3cret@a/ amqp://user:s3cret@b/",
		"amqp://user:s3cret@a/;amqp://user:s3cret@b/", "amqp://user:s3cret@a/one,amqp://user:s3cret@b/two",
	} {
		if _, err := ParseURLs(text); err == nil || !strings.Contains(err.Error(), "URL") || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q gave: %v", text, err)
		}
	}
}

func TestURLsAreReadAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]string{
		"amqp://host":                              "guest amqp://host:5672 /;",
		" amqps://u:p@host/shop\r\n":               "p amqps://host:5671 shop;",
		"amqp://u:a,b@host/%2F":                    "a,b amqp://host:5672 /;",
		"amqp://u:p@ss@host/a%40b":                 "p@ss amqp://host:5672 a@b;",
		"amqp://u:p@[::1]:1/v ,\n AMQP://u:q@b/v,": "p amqp://[::1]:1 v;q amqp://b:5672 v;",
	} {
		endpoints, err := ParseURLs(text)
		var got string
		for _, e := range endpoints {
			got += fmt.Sprintf("%s %s %s;", e.uri.Password, e, e.Vhost())
		}
		if err != nil || got != want {
			t.Errorf("%q gave %q, %v; want %q", text, got, err, want)
		}
	}
}
