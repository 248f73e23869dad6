// Package feed ranks videos for a user in a funnel of stages: recall of candidates, removal of what was watched, a coarse
// score, an optional external fine ranker, and re-ranking.
//
// It reads data only through a Source and never reads the host's clock, so the same code serves users and replays old
// logs.
package feed

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"freshet/internal/features"
	"freshet/internal/video"
	"freshet/sinks/index"
	"freshet/sinks/index/filter"
)

// Video is a video with its statistics at one moment. Requests share it, so it must not be changed.
type Video struct {
	*video.Video
	Stats video.Totals
	// Values are the video's index.SortValues.
	Values []float64

	folding sync.Once
	folded  []string
}

// NewVideo returns v with the given statistics, and the rates that follow from them.
func NewVideo(v *video.Video, stats video.Totals, priors index.Priors) *Video {
	return &Video{Video: v, Stats: stats, Values: index.SortValues(v, stats, priors)}
}

// Found is the answer to one search.
type Found struct {
	Videos []*Video
	// Partial is set if videos may be missing, and Stale if the answer is older than it should be.
	Partial, Stale bool
}

// Source is what the funnel reads. Its methods are called concurrently, and return when ctx ends.
type Source interface {
	// Watched returns the ids of up to limit videos that a user has played or clicked, newest first, and of those that they have hidden.
	Watched(ctx context.Context, user string, limit int) (watched, hidden []string, err error)
	// Describe returns at least the author and tags of each video, or nil for one that is unknown.
	Describe(ctx context.Context, ids []string) ([]*video.Video, error)
	// Search finds enabled videos that pass the query's filter. They may lack what the query's Fields leave out.
	Search(ctx context.Context, q index.Query) (Found, error)
	// Current returns each video as it is now, with its attrs, or nil for one that is deleted or disabled.
	Current(ctx context.Context, ids []string) ([]*Video, error)
	// User returns a user's features, with their tags and authors if profile is set.
	User(ctx context.Context, id string, profile bool) (*features.User, error)
	// Details returns the features of videos and authors by their ids. With an error, it may still return some.
	Details(ctx context.Context, videoIDs, authorIDs []string) (videos, authors map[string]*Details, err error)
	// Now returns the time against which availability is checked. It is later than Request.Now if a stage was slow.
	Now() time.Time
}

// Funnel makes feeds. It is safe for concurrent use.
type Funnel struct {
	settings Settings
	channels []channel
	schema   index.Schema
	priors   index.Priors
	source   Source
	client   *http.Client

	// segmentScore is for a request with By, and plainScore for the others. They differ only by default.
	plainScore, segmentScore *score
	// rankerFeatures is set if there is a fine ranker, and it is sent the features.
	rankerFeatures bool

	blockedVideos, blockedAuthors, blockedTags map[string]bool
}

// New returns the funnel that the settings declare, or what is wrong with them.
func New(s Settings, schema index.Schema, priors index.Priors, source Source) (*Funnel, error) {
	if err := s.Validate(schema); err != nil {
		return nil, err
	}
	var channels []channel
	for _, c := range s.channels() {
		compiled, err := c.compile(schema)
		if err != nil {
			return nil, err
		}
		channels = append(channels, compiled)
	}
	plain, err := compileScore(s.Score, schema)
	inSegment := plain
	if err == nil && s.Score == defaultScore && len(schema.Features.Dimensions) > 0 {
		inSegment, err = compileScore(defaultSegmentScore, schema)
	}
	return &Funnel{
		settings: s, channels: channels, schema: schema, priors: priors, source: source, client: rankerClient(),
		plainScore: plain, segmentScore: inSegment, rankerFeatures: s.Ranker.getsFeatures(schema.Features),
		blockedVideos: setOf(s.Block.Videos), blockedAuthors: setOf(s.Block.Authors),
		blockedTags: setOf(matchable(s.Block.Tags, schema.FoldTags)),
	}, err
}

// Limits returns the default number of items in a feed, and the most that a request may ask for.
func (f *Funnel) Limits() (usual, most int) { return f.settings.Limit, f.settings.Keep }

// CheckBy reports why a text cannot be a Request's By. The error is written for the user who sent it.
func (f *Funnel) CheckBy(by string) error { return f.schema.CheckBy(by) }

type Request struct {
	User  string
	Now   time.Time
	Limit int
	// Exclude are videos to leave out as if they were watched, such as those of earlier pages.
	Exclude []string
	// Filter, unless it is nil, is what every video in the feed must pass. It comes from index.Schema.ParseFilter.
	Filter *filter.Node
	// By, unless it is empty, is the segment that the feed is for, such as "surface:home". It must pass CheckBy.
	By string
	// Context, unless it is empty, is a JSON object that the caller has for the fine ranker, such as the device and the page.
	Context json.RawMessage
}

// Fault is a stage that failed, and that the feed went on without.
type Fault struct {
	Stage string `json:"stage"`
	Error string `json:"error"`
}

type Feed struct {
	Items    []*Item
	Stale    bool
	Degraded []Fault
	Trace    Trace

	funnel *Funnel
	score  *score
	now    time.Time
	// user and userDetails are nil unless the user's features were read.
	user        *features.User
	userDetails *Details
	// found has every candidate by id, and nil for those that were removed.
	found map[string]*Item
}

// Trace records what each stage did with a request.
type Trace struct {
	// History counts the videos read from the user's history, and Profile those in their profile.
	History int `json:"history"`
	Profile int `json:"profile,omitempty"`
	// Tags and Authors are those of the user's recent videos, the favourite first.
	Tags    []string `json:"tags"`
	Authors []string `json:"authors"`
	// Channels counts the videos that each channel found, and Recalled the distinct videos among them.
	Channels map[string]int `json:"channels"`
	Recalled int            `json:"recalled"`
	Watched  int            `json:"watched"`
	Blocked  int            `json:"blocked"`
	Kept     int            `json:"kept"`
	// Dropped counts those of Kept that the fine ranker dropped.
	Dropped int `json:"dropped,omitempty"`
	// Order is "fine" if the ranker answered, and otherwise "coarse".
	Order string `json:"order"`
}

// Item is a candidate video. The candidates that pass every stage are the feed's items.
type Item struct {
	*Video
	// Slot says how the item got its position: "ranked", "pin" or "new".
	Slot string

	tagAffinity, authorAffinity float64
	coarse                      float64 // -Inf if it has no score
	fine                        *float64
	shuffleKey                  uint64 // its position in the pseudo-random order of new videos
	channels                    uint16 // a bit for each of Funnel.channels that found it
	// segment has its counts in the request's segment, or all its counts if there is none.
	segment *video.Counts
	// details and author are nil unless they were read.
	details, author *Details
	// current is set once Source.Current has returned the video. gone is set if it returned nil, or the video is no
	// longer admitted, or the fine ranker dropped it.
	current, gone bool
}

// Considered reports whether a video was among the candidates that were scored.
func (f *Feed) Considered(id string) bool { return f.found[id] != nil }

// run is the state of one request.
type run struct {
	*Funnel
	Request
	feed  *Feed
	score *score
	// segment is the index of By among a video's segments.
	segment int
	taste   taste
	// seen are the videos that the user has watched, hidden or asked to leave out.
	seen map[string]bool
	mu   sync.Mutex // guards feed.Degraded
}

// Feed runs the funnel. A stage that fails is listed in Feed.Degraded. Feed returns an error only if searches failed and no
// candidate was found at all.
func (f *Funnel) Feed(ctx context.Context, request Request) (*Feed, error) {
	r := &run{Funnel: f, Request: request, score: f.plainScore}
	if request.By != "" {
		if err := f.CheckBy(request.By); err != nil {
			return nil, err
		}
		r.score, r.segment = f.segmentScore, f.schema.Features.Dimensions.Index(request.By)
	}
	r.feed = &Feed{funnel: f, score: r.score, now: request.Now}
	searches, pins := r.recall(ctx)
	candidates, err := r.merge(searches)
	if err != nil {
		return nil, fmt.Errorf("recall videos for the feed: %w", err)
	}
	r.readDetails(ctx, slices.AppendSeq(candidates, maps.Values(pins)), r.score.needs)
	kept := r.coarse(candidates)
	kept = r.fine(ctx, kept)
	r.feed.Items = r.finish(ctx, kept, r.newVideos(candidates), pins)
	return r.feed, nil
}

// degrade notes the first failure of a stage.
func (r *run) degrade(stage string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.ContainsFunc(r.feed.Degraded, func(f Fault) bool { return f.Stage == stage }) {
		r.feed.Degraded = append(r.feed.Degraded, Fault{stage, err.Error()})
	}
}

// read returns the context for one read from the Source.
func (r *run) read(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, r.settings.Timeout)
}

func (f *Funnel) blocked(v *Video) bool {
	return f.blockedVideos[v.ID] || f.blockedAuthors[v.AuthorID] ||
		slices.ContainsFunc(v.matchableTags(f.schema.FoldTags), func(tag string) bool { return f.blockedTags[tag] })
}

// admits reports whether a video that Source.Current returned may be shown.
func (r *run) admits(v *Video) bool {
	return v != nil && !r.blocked(v) && v.Availability().Includes(r.source.Now()) &&
		r.schema.Matches(r.Filter, v.Video, v.Stats, r.priors)
}

func setOf(lists ...[]string) map[string]bool {
	set := make(map[string]bool, len(lists[0]))
	for _, list := range lists {
		for _, value := range list {
			set[value] = true
		}
	}
	return set
}
