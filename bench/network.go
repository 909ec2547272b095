package main

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"time"
)

// network is what stands between a contender and the broker. Anything but the zero value is a
// proxy in this process, which every contender of the row pays for alike.
type network struct {
	tls       bool
	roundTrip time.Duration
}

// certificate borrows the standard library's test certificate for 127.0.0.1.
var certificate = sync.OnceValues(func() (server, client *tls.Config) {
	s := httptest.NewTLSServer(nil)
	defer s.Close()
	roots := s.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
	return &tls.Config{Certificates: s.TLS.Certificates}, &tls.Config{RootCAs: roots}
})

func (n network) clientTLS() *tls.Config {
	if !n.tls {
		return nil
	}
	_, client := certificate()
	return client.Clone()
}

// interpose returns the URL by which to reach the broker over n.
func (n network) interpose(t *trial, broker url.URL) string {
	if n == (network{}) {
		return broker.String()
	}
	listener := must(t, func() (net.Listener, error) { return net.Listen("tcp", "127.0.0.1:0") })
	t.cleanup(func() { listener.Close() })
	target := broker.Host
	if broker.Host = listener.Addr().String(); n.tls {
		server, _ := certificate()
		broker.Scheme, listener = "amqps", tls.NewListener(listener, server)
	}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", target)
			if err != nil {
				t.fail(err)
				return
			}
			go n.carry(far, near)
			go n.carry(near, far)
		}
	}()
	return broker.String()
}

// carry copies one direction, each chunk half a round trip after it came.
func (n network) carry(to io.WriteCloser, from io.Reader) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	chunks := make(chan chunk, 4096)
	go func() {
		defer to.Close()
		for c := range chunks {
			time.Sleep(time.Until(c.due))
			_, _ = to.Write(c.data) // the other direction notices a closed connection
		}
	}()
	defer close(chunks)
	for buffer := make([]byte, 64<<10); ; {
		size, err := from.Read(buffer)
		chunks <- chunk{append([]byte(nil), buffer[:size]...), time.Now().Add(n.roundTrip / 2)}
		if err != nil {
			return
		}
	}
}
