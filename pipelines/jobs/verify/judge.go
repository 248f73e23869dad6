package verify

import (
	"bytes"
	"fmt"

	"freshet/internal/video"
	"freshet/sinks/index"
	"freshet/sinks/shard"
)

// judge holds the rules by which a video's copies in the index are right or wrong. It does no I/O.
type judge struct {
	counters video.Counters
	features video.Features
	priors   index.Priors
	body     []byte
}

// verdict says what is wrong with a video's copies in the index. An empty kind means that nothing is.
type verdict struct {
	// unsettled is set if a write may be in flight, so that the copies cannot be judged yet.
	unsettled bool
	kind      Kind
	detail    string
	// routing, if set, is the routing value of a copy that needs a tombstone.
	routing string
	// lead is how many records the shard must apply before its writes have higher versions than the copies.
	lead int64
}

// newest is the greatest version that the index worker can write for a shard at the given offsets.
func newest(o video.Offsets) int64 { return 2*o.Sum() + 1 }

// isOwn reports whether c is a document of a live video, under its author.
func isOwn(c *index.Stored, e *shard.Inspection) bool {
	return c.Live && e.Row.Live() && c.Routing == e.Row.Video.AuthorID
}

// plausible reports whether one copy, read before e, needs no closer look.
func (j *judge) plausible(c *index.Stored, e *shard.Inspection) bool {
	return c.Version <= newest(e.Head.Offsets) && (!c.Live || isOwn(c, e) && j.current(c, e))
}

// statsField starts the part of a document that depends on the statistics.
var statsField = []byte(`,"stats":{"` + video.HorizonNames[0] + `"`)

// current reports whether c is the document that e's video should have. It ignores the statistics while anything is queued for the video.
func (j *judge) current(c *index.Stored, e *shard.Inspection) bool {
	if c.Unsearchable {
		return false
	}
	totals := e.Stats.Totals(e.Head.Clock, e.Head.Counters, j.counters, j.features)
	j.body = index.AppendDocument(j.body[:0], e.Row.Video, totals, j.priors)
	if e.Pending == shard.NothingPending {
		return bytes.Equal(c.Body, j.body)
	}
	return bytes.HasPrefix(c.Body, j.body[:bytes.LastIndex(j.body, statsField)+len(statsField)])
}

// verdict judges a video's copies. The order of reading must be: e, then the copies, then the shard's offsets after.
//
// If the video was in no queue when e was read, the index had acknowledged it as it was then. So a copy must
// agree with e, unless its version shows that it was written since.
func (j *judge) verdict(e *shard.Inspection, own, other *index.Stored, after video.Offsets) (v verdict) {
	version := max(own.Version, other.Version)
	ahead := version > newest(after)
	if e.Unreadable {
		return v
	}
	if !ahead && (e.Pending == shard.AllPending || version > newest(e.Head.Offsets)) {
		return verdict{unsettled: true}
	}
	stray := other
	if own.Live && !isOwn(own, e) || !other.Live {
		stray = own
	}
	switch strayed := stray.Live && !isOwn(stray, e); {
	case strayed && !e.Row.Live():
		v.kind, v.detail = Extra, "the video is deleted, disabled or unknown"
	case strayed && isOwn(own, e):
		v.kind, v.detail = Duplicated, fmt.Sprintf("a second document is routed by %q", stray.Routing)
	case strayed:
		v.kind, v.detail = Stale, fmt.Sprintf("it is routed by %q and not by its author", stray.Routing)
	case e.Row.Live() && !own.Live:
		v.kind, v.detail = Missing, "the video is enabled and has no document"
	case e.Row.Live() && !j.current(own, e):
		v.kind, v.detail = Stale, "its document differs from what Redis holds"
	case ahead:
		v.kind, v.detail = Stale, "its version is ahead of the log, so changes would not reach it"
	}
	v.routing = other.Routing
	if stray.Live {
		v.routing = stray.Routing
	}
	if video.CheckID("routing", v.routing) != nil {
		v.routing = ""
	}
	if ahead {
		v.lead = (version-newest(after))/2 + 1
	}
	if v.lead > maxLead {
		v.detail += "; only `freshet reindex` can replace a copy whose version is this far ahead"
	}
	return v
}
