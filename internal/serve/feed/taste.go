package feed

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"sync"

	"freshet/internal/features"
	"freshet/internal/video"
)

// Each of a user's videos counts recencyDecay times as much as the one after it.
const recencyDecay = 0.95

// taste has, for each tag and author, its weighted share of a user's recent videos, from 0 to 1.
type taste struct {
	// recent are the latest videos of the history.
	recent        []string
	tags, authors map[string]float64
	foldTags      bool
}

// readTaste works out what the user has watched and likes. It goes on without the history, or the profile, if that cannot be read.
func (r *run) readTaste(ctx context.Context) {
	var reading sync.WaitGroup
	if r.needsUser() {
		reading.Go(func() { r.readUser(ctx) })
	}
	reads, cancel := r.read(ctx)
	defer cancel()
	watched, hidden, err := r.source.Watched(reads, r.User, max(r.settings.Watched, r.settings.Recent))
	if err != nil {
		watched, hidden = nil, nil
		r.degrade("history", err)
	}
	reading.Wait()
	trace, isHidden := &r.feed.Trace, setOf(hidden)
	trace.History, r.seen = len(watched), setOf(watched[:min(len(watched), r.settings.Watched)], r.Exclude, hidden)
	recent := slices.DeleteFunc(slices.Clone(watched), func(id string) bool { return isHidden[id] })
	recent = recent[:min(len(recent), r.settings.Recent)]
	ids, weights := r.tasted(recent, isHidden)
	var videos []*video.Video
	if len(ids) > 0 {
		ctx, cancel := r.read(ctx)
		defer cancel()
		if videos, err = r.source.Describe(ctx, ids); err != nil {
			videos = nil
			r.degrade("taste", err)
		}
	}
	r.taste = newTaste(videos, weights, r.schema.FoldTags)
	r.taste.recent = recent
	trace.Tags, trace.Authors = favourites(r.taste.tags), favourites(r.taste.authors)
	if r.feed.user != nil {
		trace.Profile = len(r.feed.user.Videos)
	}
}

// tasted returns the videos that a taste is made of, and their weights. First come those of the user's profile, latest
// first, scaled to a mean size of 1. The recent ones of the history that it lacks follow with a weight of 1, since a profile
// knows nothing of a position that came with no event, or of the time before it was turned on. A hidden video is no sign of a liking.
func (r *run) tasted(recent []string, hidden map[string]bool) (ids []string, weights []float64) {
	var profile []features.Weighted
	if r.feed.user != nil {
		profile = r.feed.user.Videos
	}
	inProfile, sizes := make(map[string]bool, len(profile)), 0.0
	for _, v := range profile {
		inProfile[v.Name] = true
		if (v.Weight < 0 || v.Weight > 0 && !hidden[v.Name]) && len(ids) < r.settings.Recent {
			ids, weights, sizes = append(ids, v.Name), append(weights, v.Weight), sizes+math.Abs(v.Weight)
		}
	}
	for i := range weights {
		weights[i] *= float64(len(weights)) / sizes
	}
	for _, id := range recent {
		if !inProfile[id] && len(ids) < r.settings.Recent {
			ids, weights = append(ids, id), append(weights, 1)
		}
	}
	return ids, weights
}

// newTaste returns the taste of a user with these videos, latest first. A negative weight counts against a video's tags and author.
func newTaste(videos []*video.Video, weights []float64, foldTags bool) taste {
	t := taste{tags: map[string]float64{}, authors: map[string]float64{}, foldTags: foldTags}
	// The total starts with one imaginary video, so that a single view does not give a share of 1.
	recency, total := 1.0, 1.0
	for n, v := range videos {
		if v == nil {
			continue
		}
		weight := recency * weights[n]
		t.authors[v.AuthorID] += weight
		tags := matchable(v.Tags, foldTags)
		for i, tag := range tags {
			if tag != "" && !slices.Contains(tags[:i], tag) {
				t.tags[tag] += weight
			}
		}
		total += math.Abs(weight)
		recency *= recencyDecay
	}
	for _, shares := range []map[string]float64{t.tags, t.authors} {
		maps.DeleteFunc(shares, func(_ string, weight float64) bool { return weight <= 0 })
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
