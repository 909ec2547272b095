package core

import (
	"context"
	"sync"
)

// Subscription is one consumer's channel, as warrentest sees it. A broker reports unacknowledged
// messages seconds late, so a test that waits for its consumers asks them instead.
type Subscription struct {
	Vhost, Queue string
	// Load returns the counts, once what the broker has already sent has had time to arrive.
	Load func(context.Context) Load
}

// Load counts a subscription's deliveries.
type Load struct {
	Received  uint64
	Unsettled int
	Consuming bool
}

var subscriptions sync.Map // of *Subscription

// Enlist adds s to [Subscriptions] until leave is called.
func Enlist(s *Subscription) (leave func()) {
	subscriptions.Store(s, nil)
	return func() { subscriptions.Delete(s) }
}

// Subscriptions returns this process's subscriptions to a queue, on whichever connection.
func Subscriptions(vhost, queue string) (all []*Subscription) {
	for key := range subscriptions.Range {
		if s := key.(*Subscription); s.Vhost == vhost && s.Queue == queue {
			all = append(all, s)
		}
	}
	return all
}
