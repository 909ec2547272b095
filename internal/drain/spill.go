package drain

import (
	"fmt"
	"os"
)

// spill keeps a round's bodies in a file once they pass a budget. A prefetch counts messages and
// not bytes, so a round that was sized for small bodies may bring large ones.
type spill struct {
	file *os.File
	size int // of the round's bodies, in memory or not
	end  int64
}

type span struct{ at, size int64 }

func (s *spill) reset() { s.size, s.end = 0, 0 }

func (s *spill) store(m *Message) (err error) {
	if s.size += len(m.Body); s.size <= batchBytes+batchBytes/2 {
		return nil
	}
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "warren-"); err != nil {
			return fmt.Errorf("set large bodies aside (TMPDIR says where): %w", err)
		}
		_ = os.Remove(s.file.Name()) // where an open file can be removed, not even a kill leaves it behind
	}
	if _, err := s.file.WriteAt(m.Body, s.end); err != nil {
		return fmt.Errorf("set large bodies aside (TMPDIR says where): %w", err)
	}
	m.spilled, m.Body = span{s.end, int64(len(m.Body))}, nil
	s.end += m.spilled.size
	return nil
}

func (s *spill) load(m *Message) error {
	if m.spilled.size == 0 {
		return nil
	}
	m.Body = make([]byte, m.spilled.size)
	_, err := s.file.ReadAt(m.Body, m.spilled.at)
	return err
}

func (m *Message) unload() {
	if m.spilled.size > 0 {
		m.Body = nil
	}
}

func (s *spill) close() {
	if s.file != nil {
		_ = s.file.Close() // nothing in it is needed
		_ = os.Remove(s.file.Name())
	}
}
