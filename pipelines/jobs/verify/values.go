package verify

// This file compares one stored value with a replica's. It does no I/O.

import (
	"bytes"
	"errors"
	"reflect"
	"strings"

	"freshet/internal/shardstate"
	"freshet/internal/video"
	"freshet/internal/wire"
	"freshet/sinks/shard"
)

// value is what one side holds under a key, as stored.
type value struct {
	head       *shard.Head
	row, stats string
}

// entry decodes a value and trims it. A shard trims a value only when it writes it, so the stored bytes may differ.
func (v value) entry(key string) (*shard.Entry, error) {
	e := new(shard.Entry)
	_, err := e.Decode(v.head, key, []byte(v.row), []byte(v.stats))
	e.Stats.Trim(v.head.Clock)
	return e, err
}

// unreadable turns the error from decoding what Redis holds into a difference, unless a later release wrote that.
func unreadable(err error, detail string) (Kind, string, error) {
	if errors.Is(err, wire.ErrMalformed) {
		return Unreadable, detail, nil
	}
	return "", "", err
}

// compareValues says how a video, a user or imported features differ. The kind is empty if they do not.
func compareValues(key string, stored, replica value) (Kind, string, error) {
	if !video.KindOf(key).HoldsStats() {
		return compareImported(key, stored, replica)
	}
	has, err := stored.entry(key)
	if err != nil {
		return unreadable(err, "its row or its statistics do not decode")
	}
	want, err := replica.entry(key)
	switch {
	case err != nil:
		return "", "", err
	case has.Row.Video == nil && want.Row.Video != nil:
		return Missing, "the log has its row", nil
	case has.Row.Video != nil && want.Row.Video == nil:
		return Extra, "the log has no such row", nil
	case !bytes.Equal(has.Row.Append(nil), want.Row.Append(nil)):
		return Stale, "its row differs from the log's", nil
	case !sameStats(has.Stats, want.Stats):
		return Stale, "its statistics differ from the log's", nil
	case !rightTotals(stored, &has.Stats):
		return Stale, wrongTotals, nil
	}
	return "", "", nil
}

func compareImported(key string, stored, replica value) (Kind, string, error) {
	switch stored.stats {
	case replica.stats:
		return "", "", nil
	case "":
		return Missing, "the log has imported features for it", nil
	}
	if _, err := shardstate.Decode(nil, stored.head, shard.StatsPart, key, []byte(stored.stats)); err != nil {
		return unreadable(err, "its imported features do not decode")
	}
	if replica.stats == "" {
		return Extra, "the log has no imported features for it", nil
	}
	return Stale, "its imported features differ from the log's", nil
}

// sameStats compares trimmed statistics in all but their estimates of viewers.
func sameStats(a, b video.Stats) bool {
	a.Viewers, b.Viewers = video.Viewers{}, video.Viewers{}
	return a.Empty() && b.Empty() || bytes.Equal(a.Append(nil, 0), b.Append(nil, 0))
}

const wrongTotals = "the totals that are stored with its statistics are not their sums"

// rightTotals reports whether a reader, who may take the totals that are stored beside the buckets, gets the sums of those.
func rightTotals(stored value, stats *video.Stats) bool {
	head := stored.head
	if !head.Features.Used && !head.Closes {
		return true
	}
	all := video.Features{Month: true, AllTime: true}
	for _, segment := range stats.Segments {
		name, value, _ := strings.Cut(segment.Name, ":")
		if n := len(all.Dimensions); n == 0 || all.Dimensions[n-1].Name != name {
			all.Dimensions = append(all.Dimensions, video.Dimension{Name: name})
		}
		last := &all.Dimensions[len(all.Dimensions)-1]
		last.Values = append(last.Values, value)
	}
	read := all.NewTotals(head.Counters)
	err := read.AddStored([]byte(stored.stats), head.Clock, head.Counters, &head.Features, new(video.Stats))
	return err == nil && reflect.DeepEqual(read, stats.Totals(head.Clock, head.Counters, head.Counters, all))
}
