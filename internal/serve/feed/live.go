package feed

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/maphash"
	"time"

	"github.com/maypok86/otter/v2"

	"freshet/internal/features"
	"freshet/internal/video"
	"freshet/sinks/index"
	"freshet/sinks/shard"
	"freshet/window"
)

const (
	decodedBytes   = 64 << 20
	describedBytes = 16 << 20
	// descriptionTTL is how long a watched video's tags and author are cached for computing users' tastes.
	descriptionTTL = 5 * time.Minute
)

// Backends are the parts of a running system that a feed reads.
type Backends struct {
	Search  func(ctx context.Context, q index.Query) (index.Result, error)
	Read    func(ctx context.Context, ids ...string) ([]shard.Entry, error)
	Watched func(ctx context.Context, user string, limit int) (watched, hidden []string, err error)
	// TakenDown reports whether a video was deleted or disabled, which it can know before Redis does.
	TakenDown func(id string) bool
	// Features reads those of videos, authors and users. The first two are kept for FeaturesTTL.
	Features    *features.Reader
	FeaturesTTL time.Duration
	Schema      index.Schema
	Priors      index.Priors
	Now         func() time.Time
}

// live is the Source of a running system.
type live struct {
	Backends
	*FeatureCache
	// decoded caches search hits by a hash of their bytes. Decoding thousands of them for each request
	// would cost many times the rest of the feed. Every search is still made, so nothing here is ever out of date.
	decoded   *otter.Cache[uint64, *Video]
	seed      maphash.Seed
	described *otter.Cache[string, description]
}

type description struct {
	video *video.Video
	read  time.Time
}

// Live returns the Source of a running system.
func Live(b Backends) Source {
	return &live{
		Backends: b, FeatureCache: NewFeatureCache(b.Features, b.FeaturesTTL, b.Now), seed: maphash.MakeSeed(),
		decoded: otter.Must(&otter.Options[uint64, *Video]{
			MaximumWeight: decodedBytes,
			Weigher: func(_ uint64, v *Video) uint32 {
				return weigh(v.Video) + weighTotals(v.Stats) + uint32(8*len(v.Values))
			},
		}),
		described: otter.Must(&otter.Options[string, description]{
			MaximumWeight: describedBytes,
			Weigher:       func(_ string, d description) uint32 { return weigh(d.video) },
		}),
	}
}

// weigh returns about how many bytes a cached video takes.
func weigh(v *video.Video) uint32 { return uint32(300 + v.Size() + 22*len(v.Tags)) }

func (l *live) Now() time.Time { return l.Backends.Now() }

func (l *live) Watched(ctx context.Context, user string, limit int) (watched, hidden []string, err error) {
	return l.Backends.Watched(ctx, user, limit)
}

func (l *live) Search(ctx context.Context, q index.Query) (Found, error) {
	if err := q.Normalize(l.Schema); err != nil {
		return Found{}, err
	}
	result, err := l.Backends.Search(ctx, q)
	if err != nil {
		return Found{}, err
	}
	found := Found{Videos: make([]*Video, len(result.Hits)), Partial: result.Partial, Stale: result.Stale}
	for i, hit := range result.Hits {
		key := maphash.Bytes(l.seed, hit.Source)
		v, ok := l.decoded.GetIfPresent(key)
		if !ok || v.ID != hit.ID {
			if v, err = l.decode(hit.Source); err != nil {
				return Found{}, fmt.Errorf("read the document of video %q: %w", hit.ID, err)
			}
			l.decoded.Set(key, v)
		}
		found.Videos[i] = v
	}
	return found, nil
}

// horizons are a document's counts, by the names of the horizon and of the counter.
type horizons map[string]map[string]int64

func (from horizons) copyTo(to *video.Counts, counters video.Counters) {
	for h, counts := range to {
		for i := range counts {
			counts[i] = from[video.HorizonNames[h]][counters[i]]
		}
	}
}

func (l *live) decode(source []byte) (*Video, error) {
	document := struct {
		*video.Video
		Stats horizons                       `json:"stats"`
		By    map[string]map[string]horizons `json:"by"`
	}{Video: &video.Video{}}
	if err := json.Unmarshal(source, &document); err != nil {
		return nil, err
	}
	held := l.Schema.Features
	if document.By == nil {
		held.Dimensions = nil
	}
	stats := held.NewTotals(l.Schema.Counters)
	document.Stats.copyTo(&stats.Counts, l.Schema.Counters)
	for h := range stats.Viewers {
		stats.Viewers[h] = document.Stats[video.HorizonNames[h]][video.ViewersName]
	}
	segments := stats.Segments
	for _, d := range held.Dimensions {
		for i, value := range d.Values {
			document.By[d.Name][value].copyTo(&segments[i], l.Schema.Counters)
		}
		segments = segments[len(d.Values):]
	}
	return NewVideo(document.Video, stats, l.Priors), nil
}

func (l *live) Describe(ctx context.Context, ids []string) ([]*video.Video, error) {
	videos, now := make([]*video.Video, len(ids)), l.Now()
	var missing []string
	var positions []int
	for i, id := range ids {
		if d, ok := l.described.GetIfPresent(id); ok && now.Sub(d.read) < descriptionTTL {
			videos[i] = d.video
		} else {
			missing, positions = append(missing, id), append(positions, i)
		}
	}
	if len(missing) == 0 {
		return videos, nil
	}
	entries, err := l.Read(ctx, missing...)
	if err != nil {
		return nil, fmt.Errorf("read the watched videos: %w", err)
	}
	for i, e := range entries {
		if v := e.Row.Video; v != nil {
			videos[positions[i]] = &video.Video{ID: v.ID, AuthorID: v.AuthorID, Tags: v.Tags}
			l.described.Set(v.ID, description{videos[positions[i]], now})
		}
	}
	return videos, nil
}

func (l *live) Current(ctx context.Context, ids []string) ([]*Video, error) {
	entries, err := l.Read(ctx, ids...)
	if err != nil {
		return nil, fmt.Errorf("read the videos to show: %w", err)
	}
	videos, minute := make([]*Video, len(ids)), window.Minute(l.Now().UnixMilli())
	for i, e := range entries {
		if e.Row.Live() && !l.TakenDown(e.ID) {
			videos[i] = NewVideo(e.Row.Video, e.Stats.Totals(minute, e.Head.Counters, l.Schema.Counters, l.Schema.Features), l.Priors)
		}
	}
	return videos, nil
}
