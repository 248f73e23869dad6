package cache_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"freshet/internal/embedded/search"
	"freshet/internal/serve/cache"
	"freshet/internal/testing/testbed"
	"freshet/sinks/elastic"
	"freshet/sinks/index"
	"freshet/sinks/index/filter"
)

// onEachIndex runs a test with two serving processes over each kind of index, filled with the generator's videos.
func onEachIndex(t *testing.T, g *generator, test func(t *testing.T, one, two http.Handler)) {
	kinds := []string{"embedded"}
	if testbed.Real {
		kinds = append(kinds, "elasticsearch", "opensearch")
	}
	for _, kind := range kinds {
		t.Run(kind, func(t *testing.T) {
			r, s := newRig(t), g.schema()
			x := openIndex(t, kind, s)
			testbed.Check(t, x.Install(t.Context()))
			targets, err := x.Targets(t.Context())
			testbed.Check(t, err)
			var writes []index.Write
			for _, sample := range g.samples {
				writes = append(writes, index.Write{ID: sample.video.ID, Routing: sample.video.AuthorID, Version: 1, Body: sample.document()})
			}
			outcomes, err := x.Bulk(t.Context(), targets[0], writes)
			testbed.Check(t, err)
			for i, outcome := range outcomes {
				if outcome.Verdict > index.Superseded {
					t.Fatalf("%s was refused: %s", writes[i].Body, outcome.Reason)
				}
			}
			testbed.Check(t, x.Refresh(t.Context(), targets[0]))
			over := func(p *cache.Parts) { p.Index, p.Schema = x, s }
			test(t, r.start(over).server(), r.start(over).server())
		})
	}
}

func (g *generator) schema() index.Schema {
	s := schema
	s.FoldTags, s.LogID = g.foldTags, "log"
	return s
}

func openIndex(t *testing.T, kind string, s index.Schema) (x index.Engine) {
	var err error
	if kind == "embedded" {
		x, err = search.Open(t.TempDir(), s)
	} else {
		address, settings := testbed.Env(t, "FRESHET_TEST_"+strings.ToUpper(kind)), elastic.Defaults()
		settings.Addresses, settings.Alias, settings.Shards, settings.Replicas = []string{address}, testbed.Name(), 2, 0
		t.Cleanup(func() { testbed.DropIndices(address, settings.Alias) })
		x, err = elastic.New(settings, s)
	}
	testbed.Check(t, err)
	t.Cleanup(func() { testbed.Check(t, x.Close()) })
	return x
}

type page struct {
	Items      []struct{ ID string }
	NextCursor string `json:"next_cursor"`
}

func (p page) ids() (ids []string) {
	for _, item := range p.Items {
		ids = append(ids, item.ID)
	}
	return ids
}

func getPage(t *testing.T, server http.Handler, query url.Values) (p page, level string) {
	t.Helper()
	w := httptest.NewRecorder()
	server.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/v1/recall?"+query.Encode(), nil))
	if w.Code != http.StatusOK || json.Unmarshal(w.Body.Bytes(), &p) != nil {
		t.Fatalf("%.300s: %d %s", query.Get("filter"), w.Code, w.Body)
	}
	return p, w.Header().Get("X-Cache")
}

// TestRandomFiltersGiveWhatAScanDoes tries the seeds from 1 to FRESHET_FILTER_SEEDS. Even seeds fold tags.
func TestRandomFiltersGiveWhatAScanDoes(t *testing.T) {
	const videos, filters = 120, 100
	seeds, err := strconv.ParseUint(cmp.Or(os.Getenv("FRESHET_FILTER_SEEDS"), "2"), 10, 64)
	testbed.Check(t, err)
	for seed := uint64(1); seed <= seeds; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			g := newGenerator(seed, videos, time.Now())
			conditions, telling := make([]condition, filters), 0
			for i := range conditions {
				conditions[i] = g.condition(i % 4)
				checkMatches(t, g, conditions[i])
				if n := len(g.scan(conditions[i], nil)); n > 0 && n < videos/2 {
					telling++
				}
			}
			if telling < filters/4 {
				t.Fatalf("only %d filters pass some videos and not most", telling)
			}
			onEachIndex(t, g, func(t *testing.T, one, two http.Handler) {
				levels := map[string]int{}
				for i, c := range conditions {
					exclude := []string{g.samples[i%videos].video.ID, "unknown"}[:i%3]
					query := url.Values{"filter": {c.text}, "exclude": exclude, "sort": {"exposure_7d"}, "limit": {"1000"}, "fields": {"id"}}
					want := g.scan(c, exclude)
					for _, server := range []http.Handler{one, one, two} {
						p, level := getPage(t, server, query)
						if levels[level]++; !slices.Equal(p.ids(), want) {
							t.Errorf("%s, from %s: %s", c.text, level, g.difference(p.ids(), want))
							break
						}
					}
					if i%10 == 0 {
						checkPages(t, one, two, query, want)
					}
				}
				if levels["miss"] == 0 || levels["local"] == 0 || levels["redis"] == 0 {
					t.Errorf("the answers came from %v", levels)
				}
				checkBatch(t, g, two, conditions[:20])
			})
		})
	}
}

func checkMatches(t *testing.T, g *generator, c condition) {
	n, err := g.schema().ParseFilter(c.text)
	if err != nil {
		t.Fatalf("%s: %v", c.text, err)
	}
	for _, s := range g.samples {
		if got := g.schema().Matches(n, &s.video, s.totals, index.DefaultPriors()); s.video.Enabled && got != c.passes(&s) {
			t.Fatalf("Matches is %v for %s and %s", got, c.text, s.document())
		}
	}
}

// checkPages reads an answer page by page. Each page but the last must be full, however narrow the filter.
func checkPages(t *testing.T, one, two http.Handler, query url.Values, want []string) {
	const size = 16
	query.Set("limit", strconv.Itoa(size))
	for cursor := index.StartCursor; cursor != ""; one, two = two, one {
		query.Set("cursor", cursor)
		p, _ := getPage(t, one, query)
		next := want[:min(size, len(want))]
		if !slices.Equal(p.ids(), next) || (p.NextCursor != "") != (len(next) == size) {
			t.Errorf("%s after %s: %+v, want %q", query.Get("filter"), cursor, p, next)
			return
		}
		cursor, want = p.NextCursor, want[len(next):]
	}
}

// checkBatch asks for the best few of several filters in one call.
func checkBatch(t *testing.T, g *generator, server http.Handler, conditions []condition) {
	const limit = 3
	var queries []map[string]any
	for _, c := range conditions {
		queries = append(queries, map[string]any{"filter": c.text, "sort": "exposure_7d", "limit": limit})
	}
	body, _ := json.Marshal(map[string]any{"queries": queries})
	var reply struct{ Results []page }
	if w := post(server, string(body)); json.Unmarshal(w.Body.Bytes(), &reply) != nil || len(reply.Results) != len(conditions) {
		t.Fatalf("%d %.300s", w.Code, w.Body)
	}
	for i, c := range conditions {
		if want := g.scan(c, nil); !slices.Equal(reply.Results[i].ids(), want[:min(limit, len(want))]) {
			t.Errorf("%s in a batch: %q, want the first of %q", c.text, reply.Results[i].ids(), want)
		}
	}
}

// difference describes a video that is in only one of two answers.
func (g *generator) difference(got, want []string) string {
	for _, s := range g.samples {
		if found := slices.Contains(got, s.video.ID); found != slices.Contains(want, s.video.ID) {
			return fmt.Sprintf("%d videos, want %d; found is %v for %.600s", len(got), len(want), found, s.document())
		}
	}
	return "the order differs"
}

func TestEveryIndexTakesTheLargestFilters(t *testing.T) {
	g := newGenerator(2, 20, time.Now())
	list := func(n int, format string) (items []string) {
		for i := range n {
			items = append(items, strings.ReplaceAll(format, "N", strconv.Itoa(i)))
		}
		return items
	}
	deep := "attrs.age_rating > 1"
	for i := range filter.MaxDepth - 1 {
		deep = fmt.Sprintf("season > %d %s (%s)", -i, []string{"&&", "||"}[i%2], deep)
	}
	negated := "attrs.age_rating > 1"
	for i := range (filter.MaxDepth - 1) / 2 {
		negated = fmt.Sprintf("!(season > %d || %s)", i, negated)
	}
	ten := "[" + strings.Join(list(filter.MaxValues/filter.MaxTests, "N")[1:], ", 1N") + ", N]"
	filters := []string{
		deep, negated,
		strings.Join(list(filter.MaxTests, "!(attrs.age_rating > N)"), " || "),
		strings.Join(list(filter.MaxTests, "attrs.regions not in "+ten), " || "),
		strings.Join(list(filter.MaxTests, "published_at not in [N, 1N9]"), " || "),
		strings.Join(list(filter.MaxTests, "ctr_24h not in "+ten), " || "),
		"attrs.shot_at in [" + strings.Join(list(filter.MaxValues, "N"), ",") + "]",
	}
	// Each pair of these characters is a word of its own.
	var words []rune
	for len(string(words)) < index.MaxTextBytes-3 {
		words = append(words, '一'+rune(len(words)))
	}
	onEachIndex(t, g, func(t *testing.T, server, _ http.Handler) {
		for _, text := range filters {
			getPage(t, server, url.Values{
				"filter": {text}, "q": {string(words)}, "sort": {index.Relevance}, "cursor": {index.StartCursor}, "published_after": {"1"},
				"tag": list(index.MaxQueryTags, "tN"), "author_id": list(16, "aN"), "exclude": list(1000, "vN"),
			})
		}
	})
}
