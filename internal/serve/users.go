package serve

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/history"
	"freshet/internal/kafka"
	"freshet/internal/video"
	"freshet/sinks/shard"
	"freshet/sinks/topics/deltas"
)

// glanceTimeout is how long the erasure of a history waits to learn whether the user's shard has any features.
const glanceTimeout = time.Second

// Erasures has the routes that erase a user. Both remove their history, statistics and imported features.
//
// An erasure is a delta in a format that Freshet's first release refuses. So it is sent only to
// a shard that has features, or is about to.
type Erasures struct {
	History  *history.Service
	Log      *kafka.Log
	Store    *shard.Store
	Features video.Features
	Now      func() time.Time
}

func (e *Erasures) Register(mux *http.ServeMux) {
	mux.Handle("DELETE /v1/users/{user_id}", e.route(e.hasFeatures))
	mux.Handle("DELETE /v1/users/{user_id}/history", e.route(e.showsFeatures))
}

// route returns a route that erases a user. Unless users are counted, it asks needed whether their shard must be told.
func (e *Erasures) route(needed func(ctx context.Context, shard int) (bool, error)) handler {
	return historyRoute(func(ctx context.Context, w http.ResponseWriter, r *http.Request, user, _ string) error {
		// A caller who adds show_id means to remove only a part, so ignoring the parameter would destroy data.
		if r.URL.RawQuery != "" {
			return refuse(http.StatusBadRequest, "erasing a history takes no parameters, and removes all of it; delete single videos to remove less")
		}
		now := e.Now()
		if err := e.History.Erase(ctx, user, now); err != nil {
			return err
		}
		var err error
		send := e.Features.Users
		if !send {
			send, err = needed(ctx, video.Shard(user, e.Store.Shards()))
		}
		if send {
			err = e.send(ctx, user, now)
		}
		if err != nil {
			return fmt.Errorf("the user's history is erased, but perhaps not their statistics and features; try again: %w", err)
		}
		return reply(w, map[string]string{"erased": user})
	})
}

// send checks the clock first, since an erasure from the future would hide the user's events until then.
func (e *Erasures) send(ctx context.Context, user string, now time.Time) error {
	if err := e.Log.CheckClock(ctx, now); err != nil {
		return err
	}
	return e.Log.Produce(ctx, deltas.Erasure(e.Log.Topics.Deltas, e.Store.Shards(), user, now.UnixMilli()))
}

func (e *Erasures) head(ctx context.Context, n int) (*shard.Head, error) {
	found, err := e.Store.Fetch(ctx, []shard.Lookup{{Shard: n}})
	if err != nil {
		return nil, err
	}
	return found[0].Head, nil
}

// hasFeatures reports whether a shard has any feature, or one is waiting in its log, as just after a first import.
func (e *Erasures) hasFeatures(ctx context.Context, n int) (bool, error) {
	if !e.Features.IsZero() {
		return true, nil
	}
	head, err := e.head(ctx, n)
	if err != nil || head.Features.Used {
		return err == nil, err
	}
	waiting := false
	_, err = e.Log.ScanFrom(ctx, kafka.Partition{Topic: e.Log.Topics.Deltas, Number: int32(n)}, head.Offsets.Deltas, func(record *kgo.Record) error {
		waiting = waiting || deltas.HasFeatures(record.Value)
		return nil
	})
	return waiting, err
}

// showsFeatures is hasFeatures by what Redis says now. It never fails, because a deployment without
// features can erase a history while Kafka or the shards are down.
func (e *Erasures) showsFeatures(ctx context.Context, n int) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, glanceTimeout)
	defer cancel()
	head, err := e.head(ctx, n)
	if err != nil {
		return !e.Features.IsZero(), nil
	}
	return head.Features.Used, nil
}
