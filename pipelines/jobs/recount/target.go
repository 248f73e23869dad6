package recount

import (
	"maps"
	"math"
	"slices"
	"strings"

	"freshet/internal/shardstate/viewers"
	"freshet/internal/video"
	"freshet/pipelines/jobs/verify"
	"freshet/window"
)

// bucketBytes is about what a bucket takes in memory. It turns the size of sketches into buckets.
const bucketBytes = 128

// target is one shard that a pass corrects, with its old and its new figures in the span.
type target struct {
	// replicas are the shard's slices, until the old figures have been taken from them.
	replicas []*verify.Replica
	// unread is the offset of the first delta that neither the replicas nor scanLater have taken.
	unread int64
	// options are those of the pass's deltas, and leftAlone names those among them that the job's features lack.
	options, leftAlone []string
	// since says from when the shard has counted each option.
	since map[string]int64
	// erased has the time of each erased user's erasure. It does not change while the topics are read.
	erased map[string]int64

	figures
	// postponed is set once the figures have been given up, so that a later pass must correct the shard.
	postponed bool
}

type figures struct {
	// panes has the old counts of each bucket, followed by the new ones. Its keys are those that the corrections will have.
	panes *window.Panes
	// tastes has each user's new taste in the span, which joins panes once it is complete.
	tastes map[string]*video.Taste
	// sketches has the old stored values of viewers, by key, and viewers the new ones, by video.
	sketches map[string]string
	viewers  map[string]*viewers.Recount
	// bytes is about how much memory all but the panes take.
	bytes int
}

func newTarget(width int) *target {
	return &target{unread: math.MaxInt64, erased: map[string]int64{}, figures: figures{
		panes: window.New(2 * width), tastes: map[string]*video.Taste{}, sketches: map[string]string{}, viewers: map[string]*viewers.Recount{},
	}}
}

// chooseOptions adds to the job's options the others that the shard counts. The shard would take a delta
// that lacks one to have missed events, and would count that option only from then on.
func (t *target) chooseOptions(f video.Features) {
	own := f.Options()
	t.options = slices.Clone(own)
	for _, id := range slices.Sorted(maps.Keys(t.replicas[0].Head.Features.Since)) {
		name := video.OptionName(id)
		if slices.ContainsFunc(own, func(id string) bool { return video.OptionName(id) == name }) {
			continue
		}
		t.options = append(t.options, id)
		if name != video.AuthorsOption { // authors follow their videos
			t.leftAlone = append(t.leftAlone, name)
		}
	}
}

// userKey returns the key of a user's correction. Its stamp is just after their latest erasure, so a further erasure voids it.
func (t *target) userKey(b []byte, kind video.KeyKind, user, videoID []byte) []byte {
	return append(video.AppendStamp(video.Key{Kind: kind, ID: user}.Append(b), t.erased[string(user)]+1), videoID...)
}

// takeOld adds a replica's figures in the span to its target, as the old ones.
func (p *pass) takeOld(t *target, r *verify.Replica) error {
	features, width := p.counted(), len(p.Counters)
	counts := make([]int64, 2*width)
	add := func(key []byte, minute int64, old []int64) {
		if p.span.has(minute) {
			clear(counts)
			video.AddNamed(counts[:width], p.Counters, old, r.Head.Counters)
			t.panes.Add(key, minute*60_000, counts)
		}
	}
	addSeries := func(key []byte, s *video.Series) {
		s.Panes(p.clock, func(minute int64, old []int64) { add(key, p.bucket(minute, p.clock), old) })
	}
	for key := range r.Keys() {
		switch k := video.ParseKey([]byte(key)); {
		case k.Kind == video.VideoKind:
			entry, err := r.Entry(key)
			if err != nil {
				return err
			}
			addSeries(k.ID, &entry.Stats.Series)
			for _, segment := range entry.Stats.Segments {
				name, _, _ := strings.Cut(segment.Name, ":")
				if slices.ContainsFunc(features.Dimensions, func(d video.Dimension) bool { return d.Name == name }) {
					addSeries(video.Key{Kind: video.SegmentKind, ID: k.ID, Detail: []byte(segment.Name)}.Append(nil), &segment.Series)
				}
			}
		case k.Kind == video.UserKind && features.Users:
			entry, err := r.Entry(key)
			if err != nil {
				return err
			}
			if entry.Stats.Erased != 0 {
				t.erased[string(k.ID)] = entry.Stats.Erased
			}
			addSeries(t.userKey(nil, video.UserKind, k.ID, nil), &entry.Stats.Series)
			for _, e := range entry.Stats.Taste.Entries {
				add(t.userKey(nil, video.TasteKind, k.ID, []byte(e.VideoID)), e.Minute, e.Counts)
			}
			if forgotten := entry.Stats.Taste.Forgotten; forgotten.VideoID != "" {
				t.tastes[string(k.ID)] = &video.Taste{Forgotten: forgotten}
			}
		case (k.Kind == video.ViewersKind || k.Kind == video.SketchKind) && features.Viewers:
			if _, values, _ := r.Read(nil, []string{key}); values[0] != "" {
				t.sketches[key], t.bytes = values[0], t.bytes+len(values[0])
				p.viewersOf(t, k.ID)
			}
		}
	}
	return nil
}

func (p *pass) viewersOf(t *target, videoID []byte) *viewers.Recount {
	r := t.viewers[string(videoID)]
	if r == nil {
		r = &viewers.Recount{Now: p.clock, Reach: p.Features.Reach()}
		t.viewers[string(videoID)] = r
	}
	return r
}

// takeNew adds recounted panes to their targets.
func (p *pass) takeNew(panes *window.Panes) {
	width := len(p.Counters)
	counts := make([]int64, 2*width)
	for pane := range panes.All() {
		key := video.ParseKey(pane.Key)
		switch t := p.targetOf(key.ID); {
		case t.postponed:
		case key.Kind == video.ViewersKind:
			r := p.viewersOf(t, key.ID)
			before := r.Bytes()
			r.Add(key, pane.Minute)
			t.bytes += r.Bytes() - before
		case key.Kind == video.TasteKind:
			taste := t.tastes[string(key.ID)]
			if taste == nil {
				taste = &video.Taste{}
				t.tastes[string(key.ID)] = taste
			}
			_, videoID := key.Stamp()
			before := len(taste.Entries)
			taste.Add(pane.Minute, string(videoID), pane.Counts)
			t.bytes += (len(taste.Entries) - before) * bucketBytes
		default:
			copy(counts[width:], pane.Counts)
			t.panes.Add(pane.Key, pane.Minute*60_000, counts)
		}
	}
	p.postpone()
}

// postpone gives up the last shards while the pass holds too much. The old counts, by which its shards were
// chosen, say little about the new ones when a feature is being filled in. The first shard always stays.
func (p *pass) postpone() {
	buckets := 0
	for i, n := range slices.Sorted(maps.Keys(p.targets)) {
		t := p.targets[n]
		if t.postponed {
			return
		}
		buckets += t.panes.Len() + t.bytes/bucketBytes
		if i > 0 && buckets/2 > p.PassBuckets {
			t.figures, t.postponed = figures{}, true
		}
	}
}

// closeTastes moves the new tastes into the panes.
func (t *target) closeTastes(width int) {
	counts := make([]int64, 2*width)
	for user, taste := range t.tastes {
		for _, e := range taste.Entries {
			copy(counts[width:], e.Counts)
			t.panes.Add(t.userKey(nil, video.TasteKind, []byte(user), []byte(e.VideoID)), e.Minute*60_000, counts)
		}
		delete(t.tastes, user)
	}
}
