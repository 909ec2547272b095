package outbox

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/wire"
)

func TestStoredRouteKeepsItsForm(t *testing.T) {
	t.Parallel()
	const frozen = "this is a stored format: a change needs a new version with a migration, see CONTRIBUTING.md"
	shop := route.Dest{Name: "shop"}
	for v1, e := range map[string]*wire.Envelope{
		`{}`: {Target: wire.Target{Dest: shop}},
		`{"to_queue":true,"delay":90000000000,"via":"ladder","ladder":"billing","max":3600000000000,"step":1000000000,"exit":"qx"}`: {
			Delay: 90 * time.Second,
			Target: wire.Target{
				Dest: route.Dest{Queue: true, Name: "work"}, Exit: route.ToBoundedQueue,
				Via: route.Mechanism{Kind: route.Ladder, Name: "billing", Max: time.Hour, Step: time.Second},
			},
		},
		`{"may_drop":true,"via":"fixed","delays":[1000000000]}`: {
			MayDrop: true, Target: wire.Target{Dest: shop, Via: route.Mechanism{Kind: route.Fixed, Delays: []time.Duration{time.Second}}},
		},
		`{"via":"plugin","self_delaying":true}`: {Target: wire.Target{Dest: shop, Via: route.Mechanism{Kind: route.Plugin}, SelfDelaying: true}},
	} {
		row := stored{route: v1, message: `{"exchange":"shop","key":"work","transient":true,"due":"2023-11-14T22:13:20Z"}`, body: []byte("x")}
		e.Message = wire.Message{Exchange: "shop", Key: "work", Body: []byte("x"), Due: time.Unix(1_700_000_000, 0).UTC()}
		e.Transient = true

		read, err := row.envelope("")
		assert.NoError(t, err, frozen)
		assert.Equal(t, e, read, frozen)
		written, err := store(e)
		assert.NoError(t, err)
		assert.Equal(t, row, written, frozen)
	}
}
