package verify

import (
	"testing"

	"freshet/internal/video"
	"freshet/sinks/index"
	"freshet/sinks/shard"
)

func TestVerdicts(t *testing.T) {
	const now = 30_000_000
	j := judge{counters: video.BuiltinCounters(), priors: index.DefaultPriors()}
	v := &video.Video{ID: "7", AuthorID: "a", Title: "now", Enabled: true}
	head := &shard.Head{Offsets: video.Offsets{Catalog: 50}, Clock: now, Counters: j.counters}
	doc := func(title, routing string, clicks, version int64) index.Stored {
		totals, other := video.NewTotals(j.counters), *v
		totals.Counts[video.LastHour][1], other.Title = clicks, title
		return index.Stored{Live: true, Write: index.Write{ID: "7", Routing: routing, Version: version, Body: index.AppendDocument(nil, &other, totals, j.priors)}}
	}
	right, tombstone := doc("now", "a", 0, 101), index.Stored{Write: index.Write{ID: "7", Routing: "b", Version: 90}}
	unsearchable := right
	unsearchable.Unsearchable = true
	for name, c := range map[string]struct {
		deleted    bool
		pending    shard.Pending
		own, other index.Stored
		want       verdict
	}{
		"right":                          {own: right, other: tombstone},
		"wrong search fields":            {own: unsearchable, want: verdict{kind: Stale}},
		"old title":                      {own: doc("then", "a", 0, 91), want: verdict{kind: Stale}},
		"old title, queued":              {own: doc("then", "a", 0, 91), pending: shard.AllPending, want: verdict{unsettled: true}},
		"old title, only counts queued":  {own: doc("then", "a", 0, 91), pending: shard.StatsPending, want: verdict{kind: Stale}},
		"old counts":                     {own: doc("now", "a", 5, 91), want: verdict{kind: Stale}},
		"old counts, queued":             {own: doc("now", "a", 5, 91), pending: shard.StatsPending},
		"written since Redis was read":   {own: doc("later", "a", 0, 111), want: verdict{unsettled: true}},
		"right, but ahead of the log":    {own: doc("now", "a", 0, 130), want: verdict{kind: Stale, lead: 5}},
		"none":                           {want: verdict{kind: Missing}},
		"none, only counts queued":       {pending: shard.StatsPending, want: verdict{kind: Missing}},
		"hidden by another's tombstone":  {own: tombstone, want: verdict{kind: Missing}},
		"twice":                          {own: right, other: doc("now", "b", 0, 81), want: verdict{kind: Duplicated, routing: "b"}},
		"only under a former author":     {other: doc("now", "b", 0, 81), want: verdict{kind: Stale, routing: "b"}},
		"former author's, on that shard": {own: doc("now", "b", 0, 81), want: verdict{kind: Stale, routing: "b"}},
		"deleted":                        {deleted: true, other: tombstone},
		"deleted, but found":             {deleted: true, other: right, want: verdict{kind: Extra, routing: "a"}},
	} {
		e := shard.Inspection{Entry: shard.Entry{ID: "7", Head: head}, Pending: c.pending}
		if !c.deleted {
			e.Row.Video = v
		}
		got := j.verdict(&e, &c.own, &c.other, video.Offsets{Catalog: 60})
		if got.kind == "" || c.want.routing == "" {
			got.routing = ""
		}
		if got.detail = ""; got != c.want {
			t.Errorf("%s: %+v, want %+v", name, got, c.want)
		}
	}
}
