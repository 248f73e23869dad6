package verify

import (
	"context"
	"slices"

	"freshet/internal/shardstate/viewers"
	"freshet/internal/video"
	"freshet/sinks/shard"
)

const (
	// sketchesAtOnce is about how many values one read of sketches asks for.
	sketchesAtOnce = 2048
	// viewersReads is how often a video is read. A read asks for the sketches that the one before found listed, which may change.
	viewersReads = 5
)

// checkViewers compares the sketches of some videos, and the estimates that were made from them.
func (c *shardCheck) checkViewers(ctx context.Context, ids []string) error {
	listed := map[string][]string{}
	for range viewersReads {
		var again []string
		for len(ids) > 0 {
			var keys []string
			n := 0
			for ; n < len(ids) && len(keys) < sketchesAtOnce; n++ {
				keys = append(append(keys, ids[n], video.KeyOf(video.ViewersKind, ids[n])), listed[ids[n]]...)
			}
			stored, err := c.fetch(ctx, nil, keys)
			if err == nil {
				err = c.advance(ctx, stored.Head)
			}
			if err != nil {
				return err
			}
			values := byKey(keys, stored.Stats)
			for _, id := range ids[:n] {
				if now := sketchKeys(id, values[video.KeyOf(video.ViewersKind, id)]); !slices.Equal(now, listed[id]) {
					listed[id], again = now, append(again, id)
					continue
				}
				kind, detail, err := c.compareViewers(id, stored.Head, values)
				if err != nil {
					return err
				}
				c.differs(id, kind, detail)
			}
			ids = ids[n:]
		}
		ids = again
	}
	c.report.InFlight += int64(len(ids))
	return nil
}

func byKey(keys, values []string) map[string]string {
	all := make(map[string]string, len(keys))
	for i, key := range keys {
		all[key] = values[i]
	}
	return all
}

// sketchKeys returns the keys that a video's stored set of sketches lists. One that does not decode lists none.
func sketchKeys(id, stored string) []string {
	set, err := viewers.Decode(id, []byte(stored))
	if err != nil {
		return nil
	}
	return set.Keys()
}

// compareViewers says how a video's viewers differ, given its values in Redis.
func (c *shardCheck) compareViewers(id string, head *shard.Head, stored map[string]string) (Kind, string, error) {
	has, consistent, err := currentViewers(id, head, stored)
	if err != nil {
		return unreadable(err, "its statistics or its sketches of viewers do not decode")
	} else if !consistent {
		return Stale, "its numbers of viewers are not those of its sketches", nil
	}
	keys := []string{id, video.KeyOf(video.ViewersKind, id)}
	_, values, _ := c.replica.Read(nil, keys)
	keys = append(keys, sketchKeys(id, values[1])...)
	_, values, _ = c.replica.Read(nil, keys)
	want, _, err := currentViewers(id, &c.replica.Head, byKey(keys, values))
	switch {
	case err != nil || has.Equal(want):
		return "", "", err
	case c.replica.Dropped(id):
		c.report.InFlight++
		return "", "", nil
	}
	return Stale, "its sketches of viewers differ from the log's", nil
}

// currentViewers returns a video's sketches as they would be if its shard wrote them now. It also
// reports whether the estimates in its statistics are those of the sketches, as they were stored.
func currentViewers(id string, head *shard.Head, values map[string]string) (_ *viewers.Set, consistent bool, _ error) {
	e, err := value{head: head, stats: values[id]}.entry(id)
	if err != nil {
		return nil, false, err
	}
	set, err := viewers.Decode(id, []byte(values[video.KeyOf(video.ViewersKind, id)]))
	if err != nil {
		return nil, false, err
	}
	consistent = set.Viewers() == e.Stats.Viewers
	if !e.Stats.HasCounts() {
		set, _ = viewers.Decode(id, nil) // no data cannot fail
	}
	return set, consistent, set.Update(head.Clock, head.Features.Reach()).Apply(values)
}

// checkListed finds, among the keys of some sketches, those that their video does not list.
func (c *shardCheck) checkListed(ctx context.Context, sketches []string) error {
	keys, listed := slices.Clone(sketches), map[string]bool{}
	for _, key := range sketches {
		keys = append(keys, video.KeyOf(video.ViewersKind, string(video.ParseKey([]byte(key)).ID)))
	}
	slices.Sort(keys)
	keys = slices.Compact(keys)
	stored, err := c.fetch(ctx, nil, keys)
	if err != nil {
		return err
	}
	values := byKey(keys, stored.Stats)
	for key, value := range values {
		if k := video.ParseKey([]byte(key)); k.Kind == video.ViewersKind {
			for _, sketch := range sketchKeys(string(k.ID), value) {
				listed[sketch] = true
			}
		}
	}
	for _, key := range sketches {
		if values[key] != "" && !listed[key] {
			c.differs(key, Extra, "it has a sketch of viewers that is not in use")
		}
	}
	return nil
}
