package index_test

import (
	"strings"
	"testing"

	"freshet/internal/video"
	"freshet/sinks/index"
)

var featured = index.Schema{Counters: video.BuiltinCounters(), Features: video.FeatureSettings{
	Horizons: []string{"all"}, Viewers: true, Dimensions: map[string][]string{"surface": {"home", "a.b 🎬"}},
}.Features()}

func TestWhatIsOffNamesItsSetting(t *testing.T) {
	none := index.Schema{Counters: video.BuiltinCounters()}
	for _, c := range []struct {
		schema index.Schema
		query  index.Query
		want   string
	}{
		{featured, index.Query{Sort: "click_30d"}, "needs 30d in stats.horizons; use one of published_at"},
		{featured, index.Query{Sort: "views_all"}, `"views_all"; use one of`},
		{none, index.Query{Sort: "viewers_7d"}, "needs stats.viewers;"},
		{none, index.Query{Sort: "viewers_all"}, "needs all in stats.horizons and stats.viewers;"},
		{none, index.Query{By: "surface:home"}, "stats.dimensions lists none"},
		{none, index.Query{Fields: []string{"by"}}, "needs stats.dimensions"},
		{featured, index.Query{Sort: "click_7d", By: "surface"}, "has surface:home, surface:a.b 🎬, surface:other"},
		{featured, index.Query{By: "surface:Home"}, "unknown by"},
		{featured, index.Query{Sort: "viewers_7d", By: "surface:home"}, "only for the whole video"},
	} {
		c.query.Limit = 1
		if err := c.query.Normalize(c.schema); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: %v, want %q", c.query, err, c.want)
		}
	}
	if _, err := featured.ParseFilter("ctr_30d > 0"); err == nil || !strings.Contains(err.Error(), "(it needs 30d in stats.horizons)") {
		t.Errorf("a filter on a horizon that is off: %v", err)
	}
}

func TestAnEventTypeMayBeCalledViewers(t *testing.T) {
	s := featured
	s.Counters, s.Features.Viewers = append(video.BuiltinCounters(), video.ViewersName), false
	q := index.Query{Sort: "viewers_all", By: "surface:home", Limit: 1}
	if err := q.Normalize(s); err != nil || q.By == "" {
		t.Errorf("%+v: %v", q, err)
	}
}

func TestOnlyFeaturesInDocumentsGiveThemAShape(t *testing.T) {
	v, s := &video.Video{ID: "1", AuthorID: "a"}, index.Schema{Counters: video.BuiltinCounters(), Features: video.Features{Authors: true, Users: true}}
	totals, priors := s.Features.NewTotals(s.Counters), index.DefaultPriors()
	if got, want := index.AppendDocument(nil, v, totals, priors), index.AppendItem(nil, v, totals, priors); s.Shape() != "" || string(got) != string(want) {
		t.Errorf("the shape is %q, and the document %s", s.Shape(), got)
	}
	totals, buffer := featured.Features.NewTotals(s.Counters), make([]byte, 0, 8192)
	if n := testing.AllocsPerRun(10, func() { index.AppendDocument(buffer, v, totals, priors) }); n > 0 {
		t.Errorf("a document with segments takes %v allocations", n)
	}
}
