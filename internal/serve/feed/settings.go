package feed

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"freshet/internal/video"
	"freshet/sinks/index"
	"freshet/sinks/index/filter"
)

// These limits bound the work and memory of one request.
const (
	maxChannels   = 16
	maxSearches   = 128
	maxCandidates = 50_000
	maxKeep       = 2000
	maxPins       = 100
	// MaxExclude is the most videos that a request can ask to leave out.
	MaxExclude = 1000
)

// Settings declare the funnel. docs/feed.md describes each.
type Settings struct {
	// Limit is the number of items for a request that gives no limit.
	Limit int `koanf:"limit"`
	// Timeout bounds each read of the history, the index or Redis.
	Timeout time.Duration `koanf:"timeout"`
	// Watched is how many of a user's latest videos are left out. Recent is how many are used to infer what the user likes.
	Watched int `koanf:"watched"`
	Recent  int `koanf:"recent"`
	// Channels, if there are any, replace the default channels.
	Channels []Channel `koanf:"channels"`
	// Score is the coarse score, and Keep how many candidates pass it.
	Score  string `koanf:"score"`
	Keep   int    `koanf:"keep"`
	Ranker Ranker `koanf:"ranker"`
	// MaxPerAuthor bounds one author's videos in one answer. 0 is no limit.
	MaxPerAuthor int       `koanf:"max_per_author"`
	New          NewVideos `koanf:"new"`
	Pins         []Pin     `koanf:"pins"`
	Block        Block     `koanf:"block"`
}

// Channel is one way of finding candidates. Its kind gives the defaults of the other fields.
type Channel struct {
	Kind string `koanf:"kind"`
	Name string `koanf:"name"`
	Sort string `koanf:"sort"`
	// Limit is the number of videos that each search returns.
	Limit int `koanf:"limit"`
	// Top is how many of the user's tags or authors get a search each.
	Top    int           `koanf:"top"`
	MaxAge time.Duration `koanf:"max_age"`
	// Tags confine the channel to videos that have any of them.
	Tags []string `koanf:"tags"`
	// Filter confines the channel further, in the language of recall's filter parameter.
	Filter string `koanf:"filter"`
}

// channel is a Channel that is ready to search: its Tags are matchable, and its Filter is parsed.
type channel struct {
	Channel
	filter *filter.Node
}

func (c Channel) compile(schema index.Schema) (channel, error) {
	c.Tags = matchable(c.Tags, schema.FoldTags)
	parsed, err := schema.ParseFilter(c.Filter)
	return channel{c, parsed}, err
}

// Ranker is the optional fine ranker.
type Ranker struct {
	URL     string        `koanf:"url"`
	Token   string        `koanf:"token"`
	Timeout time.Duration `koanf:"timeout"`
	// Features says whether it is sent attrs and features. By default it is if the deployment keeps any of video.Features.
	Features *bool `koanf:"features"`
}

func (r Ranker) getsFeatures(kept video.Features) bool {
	return r.URL != "" && *cmp.Or(r.Features, new(!kept.IsZero()))
}

// NewVideos reserves one slot in Every for a video that is at most MaxAge old and has had fewer than Exposures in 7 days. If
// Every is 0, no slot is reserved.
type NewVideos struct {
	Every     int           `koanf:"every"`
	MaxAge    time.Duration `koanf:"max_age"`
	Exposures int           `koanf:"exposures"`
}

// Pin puts a video at a position, counted from 1.
type Pin struct {
	VideoID  string `koanf:"video_id"`
	Position int    `koanf:"position"`
}

// Block lists what no feed shows.
type Block struct {
	Videos  []string `koanf:"videos"`
	Authors []string `koanf:"authors"`
	Tags    []string `koanf:"tags"`
}

// The default scores, of a request without a segment and of one with. In the second, the whole
// video's clicks order the videos of which the segment has seen little.
const (
	defaultScore        = "(1 + 6*click_1h + click_24h) * sqrt(ctr_24h) * (1 + 4*tag_affinity + 20*author_affinity)"
	defaultSegmentScore = "(1 + 6*by_click_1h + by_click_24h + log1p(click_24h)) * sqrt(by_ctr_24h) * (1 + 4*tag_affinity + 20*author_affinity)"
)

func Defaults() Settings {
	return Settings{
		Limit: 20, Timeout: 2 * time.Second, Watched: 1000, Recent: 50, Score: defaultScore, Keep: 300,
		Ranker: Ranker{Timeout: 100 * time.Millisecond}, MaxPerAuthor: 2,
		New: NewVideos{Every: 10, MaxAge: 72 * time.Hour, Exposures: 100},
	}
}

const (
	byTags    = "tags"
	byAuthors = "authors"
)

var channelDefaults = map[string]Channel{
	byTags:    {Sort: "click_24h", Limit: 300, Top: 5},
	byAuthors: {Sort: index.DefaultSort, Limit: 30, Top: 10},
	"popular": {Sort: "click_24h", Limit: 1000},
	"fresh":   {Sort: index.DefaultSort, Limit: 300},
}

// channels returns the channels to use, with their defaults filled in. The default channels are not in Defaults, because the
// loader would merge a user's list into them item by item.
func (s Settings) channels() []Channel {
	list := slices.Clone(s.Channels)
	if len(list) == 0 {
		list = []Channel{
			{Kind: byTags}, {Kind: byAuthors}, {Kind: "popular"},
			{Kind: "popular", Name: "trending", Sort: "click_1h", Limit: 200}, {Kind: "fresh"},
		}
	}
	for i := range list {
		c, kind := &list[i], channelDefaults[list[i].Kind]
		c.Name, c.Sort = cmp.Or(c.Name, c.Kind), cmp.Or(c.Sort, kind.Sort)
		c.Limit, c.Top = cmp.Or(c.Limit, kind.Limit), cmp.Or(c.Top, kind.Top)
	}
	return list
}

func (c Channel) personal() bool { return c.Kind == byTags || c.Kind == byAuthors }

// Validate reports every setting that is wrong, by its full key.
func (s Settings) Validate(schema index.Schema) error {
	_, scoreErr := compileScore(s.Score, schema)
	return errors.Join(
		within("keep", s.Keep, 1, maxKeep),
		within("limit", s.Limit, 1, max(1, s.Keep)),
		within("timeout", s.Timeout, time.Millisecond, time.Minute),
		within("watched", s.Watched, 0, 20_000),
		within("recent", s.Recent, 0, 1000),
		within("max_per_author", s.MaxPerAuthor, 0, maxKeep),
		within("new.every", s.New.Every, 0, maxKeep),
		within("new.max_age", s.New.MaxAge, time.Minute, 10*365*24*time.Hour),
		within("new.exposures", s.New.Exposures, 1, 1_000_000_000),
		within("ranker.timeout", s.Ranker.Timeout, time.Millisecond, time.Minute),
		withKey("score", scoreErr),
		s.Ranker.validate(),
		s.validateChannels(schema),
		s.validatePins(),
	)
}

func (r Ranker) validate() error {
	// The errors quote neither value, since both can hold a secret.
	if u, err := url.Parse(r.URL); r.URL != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		return errors.New("feed.ranker.url must be an address that starts with http:// or https://")
	}
	if strings.ContainsFunc(r.Token, func(c rune) bool { return c <= ' ' || c > '~' }) {
		return errors.New("feed.ranker.token may hold only printable ASCII, and no spaces")
	}
	return nil
}

func (s Settings) validateChannels(schema index.Schema) (err error) {
	list := s.channels()
	var searches, candidates int
	for i, c := range list {
		key := fmt.Sprintf("channels[%d]", i)
		err = errors.Join(err, withKey(key, c.validate(schema)))
		if slices.ContainsFunc(list[:i], func(other Channel) bool { return other.Name == c.Name }) {
			err = errors.Join(err, withKey(key, fmt.Errorf("another channel is named %q; give this one a name", c.Name)))
		}
		searches, candidates = searches+max(1, c.Top), candidates+max(1, c.Top)*c.Limit
	}
	switch {
	case err != nil:
		return err
	case len(list) > maxChannels:
		return fmt.Errorf("feed.channels has %d channels; the limit is %d", len(list), maxChannels)
	case searches > maxSearches || candidates > maxCandidates:
		return fmt.Errorf("feed.channels make %d searches for %d videos; the limits are %d and %d", searches, candidates, maxSearches, maxCandidates)
	case !slices.ContainsFunc(list, func(c Channel) bool { return !c.personal() }):
		return errors.New("feed.channels needs a popular or fresh channel, or a new user's feed is empty")
	}
	return nil
}

func (c Channel) validate(schema index.Schema) error {
	switch _, known := channelDefaults[c.Kind]; {
	case !known:
		return fmt.Errorf("unknown kind %q; use one of %s", c.Kind, strings.Join(slices.Sorted(maps.Keys(channelDefaults)), ", "))
	case c.Top != 0 && !c.personal():
		return errors.New("only a tags or authors channel takes top")
	case c.Top < 0 || c.Top > maxSearches:
		return fmt.Errorf("top is %d; use 1 to %d", c.Top, maxSearches)
	case c.MaxAge < 0:
		return errors.New("max_age is negative")
	}
	_, err := c.compile(schema)
	return cmp.Or(err, (&index.Query{Sort: c.Sort, Limit: c.Limit, Tags: c.Tags}).Normalize(schema))
}

func (s Settings) validatePins() (err error) {
	if len(s.Pins) > maxPins {
		return fmt.Errorf("feed.pins has %d pins; the limit is %d", len(s.Pins), maxPins)
	}
	for i, pin := range s.Pins {
		key := fmt.Sprintf("pins[%d]", i)
		err = errors.Join(err, withKey(key, video.CheckID("video_id", pin.VideoID)), within(key+".position", pin.Position, 1, s.Keep))
		if slices.ContainsFunc(s.Pins[:i], func(p Pin) bool { return p.Position == pin.Position || p.VideoID == pin.VideoID }) {
			err = errors.Join(err, withKey(key, errors.New("an earlier pin has the same video or position")))
		}
	}
	return err
}

func within[T cmp.Ordered](key string, value, least, most T) error {
	if value < least || value > most {
		return fmt.Errorf("feed.%s is %v; it must be from %v to %v", key, value, least, most)
	}
	return nil
}

func withKey(key string, err error) error {
	if err != nil {
		return fmt.Errorf("feed.%s: %w", key, err)
	}
	return nil
}
