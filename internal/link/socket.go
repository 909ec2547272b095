package link

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warren/warren/internal/fault"
)

const (
	readBuffer = 64 << 10
	keptBuffer = 1 << 20
)

// socket is the transport under the AMQP client. The client writes while it holds locks that its
// own shutdown needs, so Write never blocks: it appends to a buffer that one goroutine sends.
// Writes that arrive during a send go out together. The publish window bounds the buffer.
type socket struct {
	conn    net.Conn // the TLS layer, if there is one
	raw     net.Conn
	in      *bufio.Reader
	first   atomic.Pointer[byte] // that the peer sent
	silence atomic.Int64         // how long the peer may stay silent, in nanoseconds

	mu      sync.Mutex
	out     []byte
	err     error
	wake    chan struct{}
	flushed chan struct{} // closed when the sending goroutine has ended
}

func newSocket(conn, raw net.Conn) *socket {
	s := &socket{conn: conn, raw: raw, wake: make(chan struct{}, 1), flushed: make(chan struct{})}
	s.in = bufio.NewReaderSize(timedReader{s}, readBuffer)
	go s.flush()
	return s
}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.in.Read(p)
	if n > 0 && s.first.Load() == nil {
		s.first.Store(new(p[0]))
	}
	return n, err
}

type timedReader struct{ *socket }

func (r timedReader) Read(p []byte) (int, error) {
	if silence := r.silence.Load(); silence > 0 {
		_ = r.conn.SetReadDeadline(time.Now().Add(time.Duration(silence))) // fails only where Read will
	}
	n, err := r.conn.Read(p)
	if err != nil {
		r.fail(err)
	}
	return n, err
}

// cause says why the connection ended: in the broker's words if the client has any, and otherwise
// by what the socket saw. Under TLS 1.3 a refused client certificate shows only here.
func (s *socket) cause(reported error) error {
	if err := fault.FromAMQP(reported); fault.Code(err) != 0 {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	const tlsAlert = 0x15
	switch first := s.first.Load(); {
	case isAlert(s.err):
		return s.err
	case first == nil: // so does a load balancer with no broker behind it
		return errors.New("it hung up without an AMQP greeting: the broker is not up, or this is not its AMQP port")
	case *first == tlsAlert:
		return setupError{errors.New("that port speaks TLS: use amqps://")}
	case errors.Is(s.err, os.ErrDeadlineExceeded):
		return fmt.Errorf("the broker was silent for %s", time.Duration(s.silence.Load()))
	case errors.Is(s.err, net.ErrClosed):
		return reported // the client hung up, over what it read
	}
	return errHungUp // whether as a close or as a reset is chance
}

var errHungUp = errors.New("the other side hung up")

// expectEvery ends the connection if the peer is silent for d. It also covers a read under way.
func (s *socket) expectEvery(d time.Duration) {
	if d > 0 {
		s.silence.Store(int64(d))
		_ = s.conn.SetReadDeadline(time.Now().Add(d))
	}
}

func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return 0, s.err
	}
	if len(s.out) == 0 {
		Signal(s.wake)
	}
	s.out = append(s.out, p...)
	return len(p), nil
}

func (s *socket) flush() {
	defer close(s.flushed)
	var batch []byte
	for range s.wake {
		runtime.Gosched() // lets writers that are ready add to this batch; costs nothing when there are none
		s.mu.Lock()
		batch, s.out = s.out, batch[:0]
		err := s.err
		s.mu.Unlock()
		if err == nil && len(batch) > 0 {
			_, err = s.conn.Write(batch)
		}
		if err != nil {
			s.fail(err)
			return
		}
		if cap(batch) > keptBuffer && len(batch) < cap(batch)/8 {
			batch = nil
		}
	}
}

// Close drops the connection at once, and so ends a blocked read or write.
func (s *socket) Close() error {
	s.fail(net.ErrClosed)
	return nil
}

func (s *socket) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.err = err
		_ = s.raw.Close() // not the TLS layer, whose Close writes and may block
		Signal(s.wake)
	}
}
