package consumer

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warren/warren/idempotency"
	"github.com/warren/warren/internal/core"
	"github.com/warren/warren/internal/link"
)

const (
	storeTimeout = 5 * time.Second
	// lastChance is how long the store has for a call that nobody would repeat.
	lastChance = time.Second
	// busyWait is how long the duplicate of a key that someone else holds stays away.
	busyWait = time.Second
)

// guard lets one delivery at a time hold each idempotency key. Keys are claimed as they arrive, a
// batch in one round trip, and their leases renewed until they are completed or released.
type guard struct {
	e               *engine
	store           idempotency.Store
	owner           string
	lease, remember time.Duration
	trouble         atomic.Pointer[error]

	mu     sync.Mutex
	claims map[idempotency.Key]*claim
}

// claim is a key that this consumer holds, or is asking for.
type claim struct {
	until atomic.Int64 // on the monotonic clock; 0 until it is granted, and once it is lost
	// waiting holds the duplicates that came meanwhile. The next takes the claim over if the holder fails.
	waiting []*delivery
}

var epoch = time.Now()

func clock() int64 { return int64(time.Since(epoch)) + 1 }

func (c *claim) held() bool { return c == nil || clock() < c.until.Load() }

type defaultStore struct{ queue string }

func newGuard(e *engine) *guard {
	g := &guard{
		e: e, store: e.cfg.Store, owner: rand.Text(), claims: map[idempotency.Key]*claim{},
		lease: cmp.Or(e.cfg.Lease, 15*time.Second), remember: cmp.Or(e.cfg.Remember, 24*time.Hour),
	}
	if g.store == nil && !e.cfg.AllowDuplicates {
		g.store = core.Shared(e.conn, defaultStore{e.queue.Name}, func() *idempotency.Memory { return idempotency.NewMemory(0) })
	}
	return g
}

// admit passes on the deliveries that may run, in order, and finishes or keeps the others.
func (g *guard) admit(ctx context.Context, ds []*delivery) {
	if g.e.cfg.AllowDuplicates {
		g.e.ready.push(ds...)
		return
	}
	keys := make([]idempotency.Key, 0, len(ds))
	g.mu.Lock()
	ds = slices.DeleteFunc(ds, func(d *delivery) bool {
		if !d.keyed {
			return false
		}
		if c := g.claims[d.key]; c != nil {
			c.waiting = append(c.waiting, d)
			return true
		}
		d.claim = &claim{}
		g.claims[d.key], keys = d.claim, append(keys, d.key)
		return false
	})
	g.mu.Unlock()

	var answers []idempotency.Status
	var until int64
	if len(keys) > 0 && ctx.Err() == nil {
		_ = g.persist(ctx, func(ctx context.Context) (err error) { // without answers, all are handed back
			until = clock() + int64(g.lease)
			if answers, err = g.store.Claim(ctx, g.owner, keys, g.lease); err == nil && len(answers) != len(keys) {
				err = fmt.Errorf("the store answered for %d of %d keys", len(answers), len(keys))
			}
			if err != nil {
				answers = nil
			}
			return err
		})
	}
	g.e.ready.push(slices.DeleteFunc(ds, func(d *delivery) bool {
		if !d.keyed {
			return false
		}
		if answers == nil {
			d.handBack() // and its key is released, since a call that failed may still have claimed it
			return true
		}
		answer := answers[0]
		if answers = answers[1:]; answer == idempotency.Claimed {
			d.claim.until.Store(until)
			return false
		}
		g.turnAway(d, answer)
		return true
	})...)
}

// turnAway finishes a delivery whose claim was not granted, and those that waited for it.
func (g *guard) turnAway(first *delivery, answer idempotency.Status) {
	g.mu.Lock()
	all := append([]*delivery{first}, first.claim.waiting...)
	delete(g.claims, first.key)
	g.mu.Unlock()
	first.claim = nil
	for _, d := range all {
		if answer == idempotency.Done {
			g.dropDuplicate(d)
		} else {
			g.e.postpone(d, busyWait)
		}
	}
}

func (g *guard) dropDuplicate(d *delivery) {
	g.e.watch(d.feed.sub.ctx, d)
	d.finish(ack, core.Duplicate, nil)
}

// settle completes or releases the keys of finished deliveries. It comes before their acks, so a
// crash in between leaves a duplicate that is recognised.
func (g *guard) settle(ds []*delivery) {
	var done, free []idempotency.Key
	var heirs []*delivery
	g.mu.Lock()
	for _, d := range ds {
		switch c := d.claim; {
		case c == nil:
		case d.complete:
			done = append(done, d.key)
		case len(c.waiting) > 0 && c.held() && c.waiting[len(c.waiting)-1].feed.ctx.Err() == nil:
			heir := c.waiting[0]
			heir.claim, c.waiting, d.claim = c, c.waiting[1:], nil
			heirs = append(heirs, heir)
		default:
			c.until.Store(0)
			free = append(free, d.key)
		}
	}
	g.mu.Unlock()
	if len(heirs) > 0 {
		g.e.ready.push(heirs...)
	}
	if len(done) > 0 {
		// If the store is still down at the end of a shutdown, acking all the same does the least harm.
		_ = g.persist(g.e.working, func(ctx context.Context) error { return g.store.Complete(ctx, g.owner, done, g.remember) })
	}
	g.release(free)
	if len(done)+len(free) > 0 {
		g.forget(ds)
	}
}

// forget drops the claims of ds, and sees to the duplicates that waited for them.
func (g *guard) forget(ds []*delivery) {
	var duplicates, orphans []*delivery
	g.mu.Lock()
	for _, d := range ds {
		if d.claim == nil {
			continue
		}
		if delete(g.claims, d.key); d.complete {
			duplicates = append(duplicates, d.claim.waiting...)
		} else {
			orphans = append(orphans, d.claim.waiting...)
		}
	}
	g.mu.Unlock()
	for _, d := range duplicates {
		g.dropDuplicate(d)
	}
	for _, d := range orphans {
		d.handBack()
	}
}

// release tries once; a lease that is not released runs out.
func (g *guard) release(keys []idempotency.Key) {
	if len(keys) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(g.e.working), lastChance)
	defer cancel()
	if err := g.store.Release(ctx, g.owner, keys); err != nil {
		g.e.log.Debug("could not release idempotency keys", "error", err)
	}
}

func (g *guard) releaseAll() {
	g.mu.Lock()
	keys := slices.Collect(maps.Keys(g.claims))
	clear(g.claims)
	g.mu.Unlock()
	g.release(keys)
}

// renew extends the leases that have run for a while, until finished is closed.
func (g *guard) renew(finished <-chan struct{}) {
	tick := time.NewTicker(g.lease / 4)
	defer tick.Stop()
	for {
		select {
		case <-finished:
			return
		case <-tick.C:
		}
		var keys []idempotency.Key
		var claims []*claim
		now := clock()
		g.mu.Lock()
		for key, c := range g.claims {
			if until := c.until.Load(); until != 0 && until-now < int64(g.lease)*7/8 {
				keys, claims = append(keys, key), append(claims, c)
			}
		}
		g.mu.Unlock()
		if len(keys) == 0 {
			continue
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(g.e.working), min(g.lease/2, storeTimeout))
		kept, err := g.store.Renew(ctx, g.owner, keys, g.lease)
		cancel()
		for i := 0; err == nil && i < min(len(kept), len(claims)); i++ {
			if until := claims[i].until.Load(); kept[i] && until != 0 {
				claims[i].until.CompareAndSwap(until, now+int64(g.lease))
			} else {
				claims[i].until.Store(0)
			}
		}
	}
}

// persist repeats a call to the store until it works or ctx ends. It makes at least one.
func (g *guard) persist(ctx context.Context, call func(context.Context) error) error {
	if _, local := g.store.(*idempotency.Memory); local && call(context.WithoutCancel(ctx)) == nil {
		return nil
	}
	for waits := link.Backoff(); ; {
		longer, end := link.Outlast(ctx, lastChance) // a call that is cut short has an unknown effect
		try, cancel := context.WithTimeout(longer, storeTimeout)
		err := call(try)
		cancel()
		end()
		if err == nil {
			if g.trouble.Swap(nil) != nil {
				g.e.log.Info("the idempotency store is back")
			}
			return nil
		}
		if ctx.Err() == nil && g.trouble.Swap(&err) == nil {
			g.e.log.Warn("the idempotency store is down; messages wait", "error", err)
		}
		if !link.Sleep(ctx, waits.NextBackOff()) {
			return err
		}
	}
}

func (g *guard) health() error {
	if err := g.trouble.Load(); err != nil {
		return fmt.Errorf("the idempotency store is down: %w", *err)
	}
	return nil
}
