package feed

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/maypok86/otter/v2"

	"freshet/internal/features"
	"freshet/internal/video"
	"freshet/window"
)

const (
	videoDetailsBytes  = 64 << 20
	authorDetailsBytes = 32 << 20
)

// Details are the features of a video, an author or a user, which no search gives. Requests share them, so they
// must not be changed. The methods take nil as one of which nothing is known.
type Details struct {
	features.Subject
	// row is a video's, or nil.
	row *video.Video
	// expires is when a cache must read them again.
	expires time.Time

	parsedAttrs, parsedImported object
}

// object is a JSON object that is parsed when it is first needed.
type object struct {
	once    sync.Once
	members map[string]any
}

func (o *object) parse(text []byte) map[string]any {
	o.once.Do(func() { _ = json.Unmarshal(text, &o.members) }) // no text, or a number out of range, leaves members missing
	return o.members
}

func (d *Details) attrs() map[string]any {
	if d == nil || d.row == nil {
		return nil
	}
	return d.parsedAttrs.parse(d.row.Attrs)
}

func (d *Details) imported() map[string]any {
	if d == nil {
		return nil
	}
	return d.parsedImported.parse(d.Imported)
}

func (d *Details) counts() *video.Counts {
	if d == nil {
		return nil
	}
	return &d.Stats.Counts
}

// weight returns about how many bytes cached details take once their objects are parsed.
func (d *Details) weight() uint32 {
	const parsedPerByte = 8
	bytes := 400 + len(d.ID) + parsedPerByte*len(d.Imported)
	if d.row != nil {
		bytes += int(weigh(d.row)) + parsedPerByte*len(d.row.Attrs)
	}
	return uint32(bytes) + weighTotals(d.Stats)
}

func weighTotals(t video.Totals) uint32 {
	return uint32((1 + len(t.Segments)) * video.Horizons * (24 + 8*len(t.Counters)))
}

// FeatureCache is the part of a Source that reads features. Feeds have most of their thousands of candidates in common,
// so it keeps the details of videos and authors for a while. It never keeps a user's, which an erasure must remove at once.
type FeatureCache struct {
	reader          *features.Reader
	ttl             time.Duration
	now             func() time.Time
	videos, authors *otter.Cache[string, *Details]
}

// NewFeatureCache returns a cache whose details are less than ttl old.
func NewFeatureCache(reader *features.Reader, ttl time.Duration, now func() time.Time) *FeatureCache {
	bounded := func(bytes uint64) *otter.Cache[string, *Details] {
		return otter.Must(&otter.Options[string, *Details]{MaximumWeight: bytes, Weigher: func(_ string, d *Details) uint32 { return d.weight() }})
	}
	return &FeatureCache{reader, ttl, now, bounded(videoDetailsBytes), bounded(authorDetailsBytes)}
}

// User implements Source.
func (c *FeatureCache) User(ctx context.Context, id string, profile bool) (*features.User, error) {
	answer, err := c.reader.Read(ctx, features.Request{Users: []string{id}, Profiles: profile}, window.Minute(c.now().UnixMilli()))
	if err != nil {
		return nil, fmt.Errorf("read the user's features: %w", err)
	}
	return &answer.Users[0], nil
}

// Details implements Source.
func (c *FeatureCache) Details(ctx context.Context, videoIDs, authorIDs []string) (videos, authors map[string]*Details, _ error) {
	now := c.now()
	var missing features.Request
	videos, missing.Videos = lookUp(c.videos, videoIDs, now)
	authors, missing.Authors = lookUp(c.authors, authorIDs, now)
	if len(missing.Videos)+len(missing.Authors) == 0 {
		return videos, authors, nil
	}
	answer, err := c.reader.Read(ctx, missing, window.Minute(now.UnixMilli()))
	if err != nil {
		return videos, authors, fmt.Errorf("read the candidates' features: %w", err)
	}
	for i, id := range missing.Videos {
		videos[id] = &Details{Subject: features.Subject{ID: id}, expires: c.expiry(now)}
		if v := answer.Videos[i]; v != nil {
			videos[id].Subject, videos[id].row = v.Subject, v.Row
		}
		c.videos.Set(id, videos[id])
	}
	for i, id := range missing.Authors {
		authors[id] = &Details{Subject: answer.Authors[i], expires: c.expiry(now)}
		c.authors.Set(id, authors[id])
	}
	return videos, authors, nil
}

// expiry is from 80% to 100% of the ttl away, at random, so that no one request has to read all its candidates again.
func (c *FeatureCache) expiry(now time.Time) time.Time { return now.Add(c.ttl - rand.N(c.ttl/5+1)) }

// lookUp returns the details that are cached, with nil for the others, and the ids of those others, each once.
func lookUp(cache *otter.Cache[string, *Details], ids []string, now time.Time) (found map[string]*Details, missing []string) {
	found = make(map[string]*Details, len(ids))
	for _, id := range ids {
		if _, seen := found[id]; seen {
			continue
		}
		d, ok := cache.GetIfPresent(id)
		if !ok || !now.Before(d.expires) {
			d, missing = nil, append(missing, id)
		}
		found[id] = d
	}
	return found, missing
}

// needsUser reports whether the score, the ranker or the taste uses the user's features.
func (r *run) needsUser() bool {
	return r.score.needs&needUser != 0 || r.rankerFeatures || r.schema.Features.Users && r.settings.Recent > 0
}

func (r *run) readUser(ctx context.Context) {
	ctx, cancel := r.read(ctx)
	defer cancel()
	user, err := r.source.User(ctx, r.User, r.schema.Features.Users && r.rankerFeatures)
	if err != nil {
		r.degrade("features", err)
		return
	}
	r.feed.user, r.feed.userDetails = user, &Details{Subject: user.Subject}
}

// readDetails gives the items the details of their videos and of their authors, as far as they are needed.
// If the read fails, those that were not cached stay without.
func (r *run) readDetails(ctx context.Context, items []*Item, needed needs) {
	if needed&(needVideos|needAuthors) == 0 {
		return
	}
	var videoIDs, authorIDs []string
	for _, item := range items {
		if needed&needVideos != 0 {
			videoIDs = append(videoIDs, item.ID)
		}
		if needed&needAuthors != 0 {
			authorIDs = append(authorIDs, item.AuthorID)
		}
	}
	ctx, cancel := r.read(ctx)
	defer cancel()
	videos, authors, err := r.source.Details(ctx, videoIDs, authorIDs)
	if err != nil {
		r.degrade("features", err)
	}
	for _, item := range items {
		if needed&needVideos != 0 {
			item.details = videos[item.ID]
		}
		if needed&needAuthors != 0 {
			item.author = authors[item.AuthorID]
		}
	}
}
