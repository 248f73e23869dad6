package simulation

import (
	"context"
	"encoding/json"
	"slices"
	"sync/atomic"
	"time"

	"freshet/sinks/index"
	"freshet/sinks/index/indextest"
)

// searchIndex is the model engine, which for a while can answer a batch's items each in its own way.
type searchIndex struct {
	*indextest.Model
	// see is shown each write that lands.
	see        func(index.Write)
	pushesBack atomic.Int64
	items      atomic.Int64
}

func (x *searchIndex) Bulk(ctx context.Context, t index.Target, writes []index.Write) ([]index.Outcome, error) {
	outcomes := make([]index.Outcome, len(writes))
	for i, write := range writes {
		if n := x.items.Add(1); time.Now().UnixNano() < x.pushesBack.Load() && n%3 != 0 {
			outcomes[i] = index.Outcome{Verdict: []index.Verdict{index.Throttled, index.Blocked}[n%3-1], Reason: "not now"}
			continue
		}
		one, err := x.Model.Bulk(ctx, t, writes[i:i+1])
		if err != nil {
			return nil, err
		}
		if outcomes[i] = one[0]; one[0].Verdict == index.Written {
			x.see(write)
		}
	}
	return outcomes, nil
}

// Scan visits the enabled documents.
func (x *searchIndex) Scan(ctx context.Context, _ index.Target, visit func(index.Stored) error) error {
	all, err := x.Search(ctx, index.Query{})
	for i := 0; i < len(all.Hits) && err == nil; i++ {
		var doc document
		if err = json.Unmarshal(all.Hits[i].Source, &doc); err == nil {
			err = visit(index.Stored{Write: index.Write{ID: doc.ID, Routing: doc.AuthorID, Body: all.Hits[i].Source}, Live: true})
		}
	}
	return err
}

// Fetch returns the enabled documents that have the given keys.
func (x *searchIndex) Fetch(ctx context.Context, t index.Target, keys []index.Key) (found []index.Stored, _ error) {
	err := x.Scan(ctx, t, func(s index.Stored) error {
		if slices.Contains(keys, index.Key{ID: s.ID, Routing: s.Routing}) {
			found = append(found, s)
		}
		return nil
	})
	return found, err
}
