package consumer

import "sync"

// jobs is a wait group that may be added to at any time, and whose end can be selected on.
type jobs struct {
	mu      sync.Mutex
	running int
	closed  bool
	none    chan struct{}
	told    bool
}

// start runs f in a goroutine, unless everything has already ended.
func (j *jobs) start(f func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.told {
		return
	}
	j.running++
	go func() {
		defer j.change(func() { j.running-- })
		f()
	}()
}

// close lets idle fire once the last job ends.
func (j *jobs) close() { j.change(func() { j.closed = true }) }

// idle is closed once close has been called and no job runs.
func (j *jobs) idle() <-chan struct{} {
	j.change(func() {})
	return j.none
}

func (j *jobs) change(f func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if f(); j.none == nil {
		j.none = make(chan struct{})
	}
	if j.closed && j.running == 0 && !j.told {
		j.told = true
		close(j.none)
	}
}
