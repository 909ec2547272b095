package proc

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

var handedOut sync.Map

// FreePort returns a loopback port that is free now and that no other call has returned. It lies
// below the ephemeral range, so no outgoing connection takes it while its server is down.
func FreePort() (int, error) {
	const first, last, tries = 10000, 32767, 100
	var err error
	for range tries {
		port := first + rand.IntN(last-first+1)
		if _, taken := handedOut.LoadOrStore(port, nil); taken {
			continue
		}
		var l net.Listener
		if l, err = net.Listen("tcp", Addr(port)); err == nil {
			return port, l.Close()
		}
	}
	return 0, fmt.Errorf("find a free loopback port: %w", err)
}

// Addr returns the loopback address with the given port.
func Addr(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

// Listening returns a check, for Process.Await, that all the loopback ports accept connections.
func Listening(ports ...int) func(context.Context) error {
	return func(ctx context.Context) error {
		for _, port := range ports {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", Addr(port))
			if err != nil {
				return err
			}
			_ = conn.Close()
		}
		return nil
	}
}
