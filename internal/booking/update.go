package booking

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/warren/warren/idempotency"
)

// format numbers the encoding of a record. Stores keep records for years, and
// processes of different releases share them.
const format = 1

// update applies step to the record under key, again and again until no other
// writer comes between. It writes nothing if step fails or changes nothing.
func update[T any](ctx context.Context, recs idempotency.Records, key idempotency.Key, step func(*record) (T, error)) (T, error) {
	var none, result T
	stamp := rand.Uint64()
	for ctx.Err() == nil {
		prev, err := recs.Load(ctx, key)
		if err != nil {
			return none, fmt.Errorf("load the booking: %w", err)
		}
		r, err := decode(prev)
		if err != nil {
			return none, err
		}
		// A client that lost the reply sends its swap again, and is then told no.
		if slices.Contains(r.Stamps, stamp) {
			return result, nil
		}
		before := r.encode()
		if result, err = step(&r); err != nil || bytes.Equal(before, r.encode()) {
			return result, err
		}
		r.Stamps = latest(append(r.Stamps, stamp), stampsKept)
		r.keepPast(time.Now())
		swapped, err := recs.Swap(ctx, key, prev, r.encode(), time.Until(time.Unix(r.Until, 0)))
		if err != nil {
			return none, fmt.Errorf("store the booking: %w", err)
		}
		if swapped {
			return result, nil
		}
	}
	return none, ctx.Err()
}

func (r *record) encode() []byte {
	data, _ := json.Marshal(r) // numbers and booleans cannot fail
	return data
}

func decode(data []byte) (record, error) {
	if data == nil {
		return record{Format: format}, nil
	}
	var r record
	err := json.Unmarshal(data, &r)
	switch {
	case r.Format > format:
		return r, fmt.Errorf("the booking has format %d and this program reads %d: upgrade warren here", r.Format, format)
	case err != nil || r.Format != format:
		return r, fmt.Errorf("the store holds %.40q instead of a booking: let only warren write to its keys and tables", data)
	}
	return r, nil
}
