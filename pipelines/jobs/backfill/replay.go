package backfill

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/internal/ops/status"
	"freshet/internal/video"
	"freshet/internal/wire"
	"freshet/sinks/shard"
	"freshet/sinks/topics/catalog"
	"freshet/sinks/topics/deltas"
	"freshet/window"
)

// replay finds the videos of one shard whose documents changed between Since and Until.
type replay struct {
	*Job
	plan    plan
	shard   int
	waiting status.Waiting

	ids map[string]struct{}
	// pruned is the catalog offset at which the earliest dump that ended in the span began, or 0 if none did.
	pruned          int64
	records, videos int64
}

func (r *replay) run(ctx context.Context) error {
	for _, step := range []func(context.Context) error{r.changes, r.prunes, r.counts, r.decays, r.monthEdge, r.flush} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// read visits the shard's records in a span. The stats worker has dead-lettered the malformed ones.
func (r *replay) read(ctx context.Context, topic string, s span, visit func(*kgo.Record) error) error {
	p := kafka.Partition{Topic: topic, Number: int32(r.shard)}
	from, to := s.from[topic][p.Number].Offset, s.to[topic][p.Number].Offset
	return r.Log.ScanRange(ctx, p, from, to, func(record *kgo.Record) error {
		r.records++
		if err := visit(record); !errors.Is(err, wire.ErrMalformed) {
			return err
		}
		return nil
	})
}

func (r *replay) changes(ctx context.Context) error {
	return r.read(ctx, r.Log.Topics.Catalog, r.plan.changed, func(record *kgo.Record) error {
		c, err := catalog.Decode(record)
		switch {
		case err != nil:
			return err
		case c.Kind == catalog.Prune:
			began := cmp.Or(c.At, record.Offset)
			r.pruned = min(began, cmp.Or(r.pruned, began))
		case c.ID != "":
			return r.touch(ctx, c.ID)
		}
		return nil
	})
}

// prunes finds the videos that a Prune removed, which its record does not name.
func (r *replay) prunes(ctx context.Context) error {
	if r.pruned == 0 {
		return nil
	}
	return r.Store.Scan(ctx, r.shard, shard.RowsPart, func(id, value string) error {
		row, err := video.DecodeRow(id, []byte(value))
		if err != nil || row.Video != nil || row.AsOf < r.pruned {
			return shard.Unreadable(id, err)
		}
		return r.touch(ctx, id)
	})
}

func (r *replay) counts(ctx context.Context) error {
	visit := func(record *kgo.Record) error {
		d, err := deltas.Decode(record.Value)
		for _, pane := range d.Panes {
			if _, seen := r.ids[string(pane.Key)]; !seen && err == nil && video.KindOf(pane.Key) == video.VideoKind {
				err = r.touch(ctx, string(pane.Key))
			}
		}
		return err
	}
	if err := r.read(ctx, r.Log.Topics.Deltas, r.plan.expired, visit); err != nil {
		return err
	}
	return r.read(ctx, r.Log.Topics.Deltas, r.plan.changed, visit)
}

// decays finds the videos whose totals changed only because counts grew too old for a horizon. No record names those.
func (r *replay) decays(ctx context.Context) error {
	since, until, now := window.Minute(r.Since.UnixMilli()), window.Minute(r.Until.UnixMilli()), window.Minute(time.Now().UnixMilli())
	var stats video.Stats
	return r.Store.Scan(ctx, r.shard, shard.StatsPart, func(id, value string) error {
		if video.KindOf(id) != video.VideoKind {
			return nil
		}
		if _, err := stats.Decode([]byte(value), shard.MaxCounters); err != nil {
			return shard.Unreadable(id, err)
		}
		decayed := false
		stats.Walk(video.LastWeek, now, func(start int64, _ []int64) {
			// Only hourly buckets remain of old counts. For a horizon that moves by the minute, they may have left in any minute of an hour.
			for h := range video.BuiltinHorizons {
				step, length := video.HorizonMinutes(h)
				decayed = decayed || start+length <= until && start+length+60-step >= since
			}
		})
		if !decayed {
			return nil
		}
		return r.touch(ctx, id)
	})
}

// monthEdge takes every video if a day left the horizon of 30 days in the span, which happens at midnight UTC.
// Nothing says which videos had counts on that day: its bucket is gone, and the log does not reach back that far.
func (r *replay) monthEdge(ctx context.Context) error {
	if !r.Features.Month || video.Days.Start(window.Minute(r.Until.UnixMilli())) < window.Minute(r.Since.UnixMilli()) {
		return nil
	}
	return r.Store.Scan(ctx, r.shard, shard.RowsPart, func(id, _ string) error { return r.touch(ctx, id) })
}
