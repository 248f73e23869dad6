package feed_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"freshet/internal/features"
	"freshet/internal/serve/feed"
	"freshet/internal/shardstate"
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/sinks/shard"
	"freshet/window"
)

var allFeatures = video.FeatureSettings{
	Horizons: []string{"30d", "all"}, Dimensions: map[string][]string{"surface": {"home", "search"}},
	Of: []string{"author", "user"}, Viewers: true, Weights: map[string]float64{"share": -4},
}

// store is the Redis of a world with features. It notes the kinds of the keys that are read.
type store struct {
	*shardstate.Memory
	kinds map[video.KeyKind]int
	err   error
}

func (s *store) Fetch(ctx context.Context, lookups []shard.Lookup) ([]shard.Values, error) {
	for _, l := range lookups {
		for _, key := range l.Keys {
			s.kinds[video.KindOf(key)]++
		}
	}
	found, err := s.Memory.Fetch(ctx, lookups)
	return found, errors.Join(err, s.err)
}

func (s *store) put(t *testing.T, kind video.KeyKind, id, members string) {
	value, err := video.SetImported(nil, []byte(members))
	testbed.Check(t, err)
	s.Put(shard.StatsPart, video.KeyOf(kind, id), value)
}

// featured returns a world in which "hit" is popular at home, "found" in search, and "old" was 20 days ago.
// The user u has liked "soup" and shared "gore", and has no history.
func featured(t *testing.T, settings video.FeatureSettings) (*world, *store) {
	w, s := newWorld(), &store{Memory: shardstate.NewMemory(func(string) bool { return true }), kinds: map[video.KeyKind]int{}}
	on, minute := settings.Features(), window.Minute(now.UnixMilli())
	w.schema.Features, s.Head.Counters = on, counters
	w.features = &features.Reader{Source: s, Counters: counters, Features: on, Weights: settings.WeightsOf(counters)}
	videos := []*video.Video{
		{ID: "hit", AuthorID: "star", Tags: []string{"news"}, Attrs: []byte(`{"language":"ja","regions":["JP","KR"],"rating":"12","paid":"true","topic":"NEWS"}`)},
		{ID: "found", AuthorID: "b", Tags: []string{"gore"}, Attrs: []byte(`{"regions":"JP","rating":18,"paid":false}`)},
		{ID: "old", AuthorID: "star"},
		{ID: "soup", AuthorID: "cook", Tags: []string{"food"}},
		{ID: "gore", AuthorID: "e", Tags: []string{"gore"}},
	}
	for _, v := range videos {
		v.Enabled = true
		s.Put(shard.RowsPart, v.ID, (&video.Row{Video: v}).Append(nil))
	}
	panes, splitter := window.New(len(counters)), video.NewSplitter(on)
	testbed.Check(t, s.Count(minute-30*24*60, on.Options(), panes))
	happen := func(n int, user, id, counter, surface string, ago time.Duration) {
		counts := make([]int64, len(counters))
		counts[slices.Index(counters, counter)] = 1
		for i := range n {
			splitter.Add(panes, &video.Event{
				TS: now.Add(-ago).UnixMilli(), VideoID: []byte(id), UserID: []byte(strings.ReplaceAll(user, "*", fmt.Sprint(i))),
				Counts: counts, Attrs: fmt.Appendf(nil, `{"surface":%q}`, surface),
			})
		}
	}
	happen(9, "p*", "hit", "click", "home", 0)
	happen(1, "p*", "hit", "click", "search", 0)
	happen(20, "p*", "hit", "exposure", "home", 0)
	happen(3, "p*", "hit", "play", "home", 0)
	happen(2, "p0", "hit", "play", "home", 0)
	happen(6, "p*", "found", "click", "search", 0)
	happen(50, "p*", "old", "click", "mail", 20*24*time.Hour)
	happen(2, "u", "soup", "like", "home", time.Minute)
	happen(1, "u", "gore", "share", "home", 2*time.Minute)
	testbed.Check(t, s.Count(minute, on.Options(), panes))
	s.put(t, video.ImportedVideoKind, "hit", `{"quality":0.5,"vector":[1,2]}`)
	s.put(t, video.ImportedAuthorKind, "star", `{"followers":1000}`)
	s.put(t, video.ImportedUserKind, "u", `{"language":"ja","follows":{"star":3}}`)
	for _, v := range videos {
		e, err := s.Entry(v.ID)
		testbed.Check(t, err)
		w.entries[v.ID], w.indexed = &e, append(w.indexed, feed.NewVideo(v, e.Stats.Totals(minute, counters, counters, on), priors))
	}
	return w, s
}

func (a answer) item(t *testing.T, id string) item {
	t.Helper()
	i := slices.IndexFunc(a.Items, func(x item) bool { return x.ID == id })
	if i < 0 || len(a.Degraded) > 0 {
		t.Fatalf("the feed is %q with the faults %v; want one with %s", a.ids(), a.Degraded, id)
	}
	return a.Items[i]
}

func TestTheScoreReadsFeatures(t *testing.T) {
	for score, want := range map[string][3]float64{ // of hit, found and old
		"click_7d":                                    {10, 6, 0},
		"click_30d + click_all":                       {20, 12, 100},
		"viewers_24h":                                 {3, 0, 0},
		"by_click_24h + by_click_all":                 {2, 12, 0},
		"by_ctr_1h":                                   {0.05, 0.05, 0.05},
		"author_click_24h + author_click_30d":         {70, 12, 70},
		"author_ctr_24h":                              {0.125, 0.05, 0.125},
		"user_like_24h":                               {2, 2, 2},
		"features.quality":                            {0.5, 0, 0},
		"1 + 2*features.quality":                      {2, 1, 1},
		"features.quality ?? 7":                       {0.5, 7, 7},
		"features.quality ?: 7":                       {0.5, 7, 7},
		"let q = features.quality; -q":                {-0.5, 0, 0},
		"max(features.vector[1], features.vector[5])": {2, 0, 0},
		"sum(features.vector) + len(attrs.language)":  {5, 0, 0},
		"sqrt(author_features.followers * 10)":        {100, 0, 100},
		"log1p(features.none)":                        {0, 0, 0},
		"user_features.follows[author_id]":            {3, 0, 3},
		"user_features.none?.deep[author_id] + 1":     {1, 1, 1},

		"attrs.language == user_features.language ? 1 : 0":   {1, 0, 0},
		`attrs.language startsWith "j" ? 1 : 0`:              {1, 0, 0},
		`attrs.language == nil ? 1 : 0`:                      {0, 1, 1},
		`"JP" in attrs.regions ? 1 : 0`:                      {1, 1, 0},
		`"JP" not in attrs.regions ? 1 : 0`:                  {0, 0, 1},
		`count(attrs.regions, # != "KR")`:                    {1, 1, 0},
		"attrs.rating < 18 ? attrs.rating : -1":              {12, -1, 0},
		"attrs.rating in [12, 0] ? 1 : 0":                    {1, 0, 0},
		"(attrs.paid ? 1 : 0) + (!attrs.paid && true ? 2:0)": {1, 2, 2},
		"attrs.paid == false ? 1 : 0":                        {0, 1, 0},
		"attrs.topic in tags ? 1 : 0":                        {1, 0, 0},

		"let attrs = 2; let click_30d = 3; let user_like_1h = 4; attrs * click_30d * user_like_1h": {24, 24, 24},
	} {
		t.Run(score, func(t *testing.T) {
			w, _ := featured(t, allFeatures)
			w.settings.Score, w.schema.FoldTags = score, true
			a := ask(t, w.funnel(t), feed.Request{User: "u", Now: now, Limit: 5, By: "surface:search"})
			for i, id := range []string{"hit", "found", "old"} {
				if got := *a.item(t, id).Explain.Coarse; got != want[i] {
					t.Errorf("%s has %v, want %v", id, got, want[i])
				}
			}
		})
	}
}

func TestAnExplanationHasTheFeaturesThatWereNamed(t *testing.T) {
	w, _ := featured(t, allFeatures)
	w.settings.Score, w.settings.Pins = "features.quality + attrs.none + by_click_1h + author_click_all", []feed.Pin{{VideoID: "hit", Position: 2}}
	w.indexed = w.indexed[1:] // no search finds the pin
	want := map[string]any{"features.quality": 0.5, "attrs.none": nil, "by_click_1h": 10.0, "author_click_all": 60.0}
	if got := w.feed(t, "u", 5).item(t, "hit").Explain.Variables; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAValueOfTheWrongTypeGoesLastAndIsNamed(t *testing.T) {
	w, _ := featured(t, allFeatures)
	w.settings.Score = "click_24h * (1 + attrs.language)"
	if a := w.feed(t, "new", 5).want(t, "found gore old soup hit", "score"); !strings.Contains(a.Degraded[0].Error, `video "hit"`) {
		t.Error(a.Degraded)
	}
}

func TestANameThatIsOffSaysWhatTurnsItOn(t *testing.T) {
	for name, want := range map[string]string{
		"click_30d": "needs 30d in stats.horizons", "ctr_all": "needs all in stats.horizons", "viewers_1h": "needs stats.viewers",
		"by_ctr_24h": "needs stats.dimensions", "author_share_7d": "needs author in stats.of",
		"user_click_all":  "needs all in stats.horizons and user in stats.of",
		"user_viewers_1h": "the variables are", "author_completion_1h": "the variables are", "all": "",
	} {
		s := feed.Defaults()
		s.Score = "1 + " + name
		if err := s.Validate(newWorld().schema); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
	}
}

func TestAnEventTypeKeepsItsName(t *testing.T) {
	defer func(usual video.Counters) { counters = usual }(counters)
	counters = append(slices.Clone(counters), "author_click")
	w, _ := featured(t, allFeatures)
	w.settings.Score = "author_click_24h + author_play_24h"
	if got := w.feed(t, "u", 5).item(t, "hit").Explain.Variables; got["author_click_24h"] != 0.0 || got["author_play_24h"] != 5.0 {
		t.Error(got)
	}
}

func TestAFeedReadsOnlyWhatItUses(t *testing.T) {
	settings := allFeatures
	settings.Of = []string{"author"}
	for score, want := range map[string]string{
		"": "", "click_all + viewers_7d": "", "by_click_1h": "by",
		"attrs.rating": "video", "features.quality": "video", "author_click_1h": "author", "user_features.age": "user",
	} {
		w, s := featured(t, settings)
		request := feed.Request{User: "u", Now: now, Limit: 5}
		if score != "" {
			w.settings.Score, request.By = score, "surface:home"
		}
		ask(t, w.funnel(t), request)
		var read []string
		for name, kind := range map[string]video.KeyKind{"video": video.VideoKind, "author": video.AuthorKind, "user": video.UserKind} {
			if s.kinds[kind] > 0 {
				read = append(read, name)
			}
		}
		if slices.Contains(w.queries[0].Fields, "by") {
			read = append(read, "by")
		}
		if got := strings.Join(read, " "); got != want {
			t.Errorf("%q read %q, want %q", score, got, want)
		}
	}
}

func TestCandidatesFeaturesAreKeptForAWhileAndAUsersNever(t *testing.T) {
	w, s := featured(t, allFeatures)
	w.settings.Score = "features.quality + author_features.followers + user_features.boost"
	clock, backends := now, w.backends()
	backends.Now = func() time.Time { return clock }
	funnel := w.funnelOver(t, backends)
	for _, step := range []struct {
		after time.Duration
		want  float64
	}{{0, 1000.5}, {23 * time.Second, 1100.5}, {30 * time.Second, 103}} {
		clock = now.Add(step.after)
		if got := *ask(t, funnel, feed.Request{User: "u", Now: clock, Limit: 5}).item(t, "hit").Explain.Coarse; got != step.want {
			t.Errorf("after %v the score is %v, want %v", step.after, got, step.want)
		}
		s.put(t, video.ImportedVideoKind, "hit", `{"quality":1}`)
		s.put(t, video.ImportedAuthorKind, "star", `{"followers":2}`)
		s.put(t, video.ImportedUserKind, "u", `{"boost":100}`)
	}
}

func TestASegmentOrdersTheChannelsAndTheDefaultScore(t *testing.T) {
	w, _ := featured(t, allFeatures)
	w.settings.Channels = []feed.Channel{{Kind: "popular", Limit: 2}, {Kind: "fresh", Limit: 1}, {Kind: "popular", Name: "viewed", Sort: "viewers_7d", Limit: 1}}
	funnel := w.funnel(t)
	for by, want := range map[string]string{"": "hit found", "surface:home": "hit found", "surface:search": "found hit"} {
		w.queries = nil
		ask(t, funnel, feed.Request{User: "new", Now: now, Limit: 5, By: by}).want(t, want)
		for _, q := range w.queries {
			if (q.Sort == "click_24h" && q.By != by) || (q.Sort != "click_24h" && q.By != "") {
				t.Errorf("with by=%s, the search by %s has by=%s", by, q.Sort, q.By)
			}
		}
	}
	w.settings.Score = "click_24h" // it stays the whole video's count
	ask(t, w.funnel(t), feed.Request{User: "new", Now: now, Limit: 5, By: "surface:search"}).want(t, "hit found")
}

func TestATasteComesFromTheProfile(t *testing.T) {
	w, s := featured(t, allFeatures)
	w.history["u"] = []string{"hit", "gore"}
	taste := func(stages ...string) string {
		a := w.feed(t, "u", 5)
		a.want(t, a.ids(), stages...)
		return fmt.Sprint(a.Explain.Tags, a.Explain.Authors, a.Explain.Profile)
	}
	// The likes left no position, the share counts against gore, and only the history knows of the hit.
	if got := taste(); got != "[food news] [cook star] 2" {
		t.Errorf("with a profile: %s", got)
	}
	// The weights 6 and -4 scale to 1.2 and -0.8, and the hit's is 1.
	if got, want := w.feed(t, "u", 5).item(t, "soup").Explain.Variables["tag_affinity"].(float64), 1.2/(1+1.2+0.8*0.95+0.95*0.95); got-want > 1e-9 || want-got > 1e-9 {
		t.Errorf("the affinity is %v, want %v", got, want)
	}
	w.historyErr = errors.New("down")
	if got := taste("history"); got != "[food] [cook] 2" {
		t.Errorf("without the history: %s", got)
	}
	w.historyErr, s.err = nil, errors.New("down")
	if got := taste("features"); got != "[news gore] [star e] 0" {
		t.Errorf("without the profile: %s", got)
	}
	w.schema.Features.Users, w.features = false, nil
	if got := taste(); got != "[news gore] [star e] 0" {
		t.Errorf("with users off: %s", got)
	}
}

func TestUnreadFeaturesCountAsMissing(t *testing.T) {
	w, s := featured(t, allFeatures)
	w.settings.Score, s.err = "click_24h + author_click_all + user_like_1h + features.quality", errors.New("down")
	if a := w.feed(t, "u", 2).want(t, "hit found", "features"); *a.Items[0].Explain.Coarse != 10 {
		t.Errorf("%+v", a.Items[0].Explain)
	}
}

func TestTheRankerGetsFeatures(t *testing.T) {
	// sent returns the values at some dotted paths of what the ranker is sent.
	sent := func(w *world, by string, paths ...string) (values []any) {
		var body any
		w.settings.Keep, w.settings.Limit, w.settings.Score = 1, 1, "click_24h"
		w.ranker(t, func(out http.ResponseWriter, r *http.Request) {
			if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
				t.Error(err)
			}
			_, _ = io.WriteString(out, `{"scores": [1]}`)
		})
		if a := ask(t, w.funnel(t), feed.Request{User: "u", Now: now, Limit: 1, By: by}); a.Explain.Order != "fine" {
			t.Fatal(a.Degraded)
		}
		for _, path := range paths {
			value := body
			for name := range strings.SplitSeq(path, ".") {
				object, _ := value.(map[string]any)
				value = object[name]
				if list, ok := value.([]any); ok && len(list) > 0 {
					value = list[0]
				}
			}
			values = append(values, value)
		}
		return values
	}
	check := func(name string, got []any, want ...any) {
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
	w, s := featured(t, allFeatures)
	check("with all on", sent(w, "surface:home", "by", "items.stats.all.viewers", "items.by.surface.search.1h.click", "items.attrs.language", "items.features.quality",
		"items.author.stats.30d.click", "items.author.features.followers", "user.stats.1h.like", "user.features.language", "user.tags.name", "items.explain.coarse"),
		"surface:home", 3.0, 1.0, "ja", 0.5, 60.0, 1000.0, 2.0, "ja", "food", 10.0)
	paths := []string{"items.id", "items.attrs.language", "items.features.quality", "items.author.id", "items.author.stats", "user.id"}
	s.err = errors.New("down")
	check("when they cannot be read", sent(w, "", paths...), "hit", nil, nil, nil, nil, nil)
	w.settings.Ranker.Features, w.schema.Features.Users, w.features = new(false), false, nil
	check("when it wants none", sent(w, "", paths...), "hit", nil, nil, nil, nil, nil)

	w, s = featured(t, video.FeatureSettings{})
	check("with none on", append(sent(w, "", paths...), len(s.kinds)), "hit", nil, nil, nil, nil, nil, 0)
	w.settings.Ranker.Features = new(true)
	check("when it asks", sent(w, "", paths...), "hit", "ja", 0.5, "star", nil, "u")
}
