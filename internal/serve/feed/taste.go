package feed

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"freshet/internal/video"
)

// Each watched video weighs recencyDecay times as much as the one watched after it.
const recencyDecay = 0.95

// taste has, for each tag and author, its weighted share of a user's recent videos, from 0 to 1.
type taste struct {
	recent        []string
	tags, authors map[string]float64
	foldTags      bool
}

// readHistory works out what the user has watched and likes. If the history cannot be read, the user is treated as new.
func (r *run) readHistory(ctx context.Context) {
	ctx, cancel := r.read(ctx)
	defer cancel()
	var watched []string
	var videos []*video.Video
	var err error
	if limit := max(r.settings.Watched, r.settings.Recent); limit > 0 {
		if watched, err = r.source.Watched(ctx, r.User, limit); err != nil {
			watched = nil
			r.degrade("history", err)
		}
	}
	r.seen = setOf(watched[:min(len(watched), r.settings.Watched)], r.Exclude)
	recent := watched[:min(len(watched), r.settings.Recent)]
	if len(recent) > 0 {
		if videos, err = r.source.Describe(ctx, recent); err != nil {
			videos = nil
			r.degrade("taste", err)
		}
	}
	r.taste = newTaste(recent, videos, r.schema.FoldTags)
	trace := &r.feed.Trace
	trace.History, trace.Tags, trace.Authors = len(watched), favourites(r.taste.tags), favourites(r.taste.authors)
}

func newTaste(recent []string, videos []*video.Video, foldTags bool) taste {
	t := taste{recent: recent, tags: map[string]float64{}, authors: map[string]float64{}, foldTags: foldTags}
	// The total starts with one imaginary video, so that a single view does not give a share of 1.
	weight, total := 1.0, 1.0
	for _, v := range videos {
		if v == nil {
			continue
		}
		t.authors[v.AuthorID] += weight
		tags := matchable(v.Tags, foldTags)
		for i, tag := range tags {
			if tag != "" && !slices.Contains(tags[:i], tag) {
				t.tags[tag] += weight
			}
		}
		total += weight
		weight *= recencyDecay
	}
	for _, shares := range []map[string]float64{t.tags, t.authors} {
		for name := range shares {
			shares[name] /= total
		}
	}
	return t
}

// affinity returns the largest share among a video's tags, and the share of its author.
func (t taste) affinity(v *Video) (tag, author float64) {
	for _, name := range v.matchableTags(t.foldTags) {
		tag = max(tag, t.tags[name])
	}
	return tag, t.authors[v.AuthorID]
}

// favourites returns the names, the largest share first.
func favourites(shares map[string]float64) []string {
	names := slices.AppendSeq([]string{}, maps.Keys(shares))
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(cmp.Compare(shares[b], shares[a]), cmp.Compare(a, b)) })
	return names
}
