package serve

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/maypok86/otter/v2"

	"freshet/internal/serve/cache"
	"freshet/sinks/index"
)

const (
	defaultLimit = 100
	// parsedBytes bounds the memory of query strings that are kept parsed.
	parsedBytes = 32 << 20
)

// Searcher finds videos through the caches, the limiter and the take-downs of the recall route.
type Searcher interface {
	Search(ctx context.Context, q index.Query) (index.Result, error)
	// TakenDown is for a video that is shown without a search having found it.
	TakenDown(id string) bool
}

// Recall has the route that finds videos in the index.
type Recall struct {
	cache *cache.Cache
	// parsed saves a repeated request its parsing, which costs more than the rest of a hit.
	parsed *otter.Cache[string, *cache.Query]
}

// NewRecall returns the route over a cache.
func NewRecall(c *cache.Cache) *Recall {
	return &Recall{cache: c, parsed: otter.Must(&otter.Options[string, *cache.Query]{
		MaximumWeight: parsedBytes,
		Weigher:       func(raw string, _ *cache.Query) uint32 { return uint32(400 + 4*len(raw)) },
	})}
}

// Register implements Routes.
func (rc *Recall) Register(mux *http.ServeMux) { mux.Handle("GET /v1/recall", handler(rc.get)) }

func parseRecall(r *http.Request) (q index.Query, err error) {
	values, err := params(r, "tag", "author_id", "q", "published_after", "sort", "limit", "fields")
	if err != nil {
		return q, err
	}
	for _, name := range []string{"q", "published_after", "sort", "limit"} {
		if len(values[name]) > 1 {
			return q, refuse(http.StatusBadRequest, "%s is given %d times; only tag, author_id and fields may repeat", name, len(values[name]))
		}
	}
	q = index.Query{Tags: values["tag"], Authors: values["author_id"], Text: values.Get("q"), Sort: values.Get("sort"), Limit: defaultLimit}
	for _, list := range values["fields"] {
		q.Fields = append(q.Fields, strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })...)
	}
	if text := values.Get("limit"); text != "" {
		if q.Limit, err = strconv.Atoi(text); err != nil {
			return q, refuse(http.StatusBadRequest, "limit %.64q is not a number from 1 to %d", text, index.MaxLimit)
		}
	}
	if text := values.Get("published_after"); text != "" {
		if q.PublishedAfter, err = parseTime(text); err != nil {
			return q, refuse(http.StatusBadRequest, "published_after %.64q is not an RFC 3339 time, a date or epoch milliseconds", text)
		}
	}
	return q, nil
}

func parseTime(text string) (time.Time, error) {
	if ms, err := strconv.ParseInt(text, 10, 64); err == nil {
		return time.UnixMilli(ms).UTC(), nil
	}
	if len(text) == len(time.DateOnly) {
		return time.Parse(time.DateOnly, text)
	}
	// A zone's plus sign that was not escaped arrives as a space.
	return time.Parse(time.RFC3339, strings.ReplaceAll(text, " ", "+"))
}

func (rc *Recall) query(r *http.Request) (*cache.Query, error) {
	if q, ok := rc.parsed.GetIfPresent(r.URL.RawQuery); ok {
		return q, nil
	}
	search, err := parseRecall(r)
	if err != nil {
		return nil, err
	}
	q, err := rc.cache.Prepare(search)
	if err != nil {
		return nil, badRequest(err)
	}
	rc.parsed.Set(r.URL.RawQuery, q)
	return q, nil
}

// noCache reports whether the caller asks for the index's own answer.
func noCache(r *http.Request) bool {
	for _, line := range r.Header["Cache-Control"] {
		for directive := range strings.SplitSeq(line, ",") {
			if strings.EqualFold(strings.TrimSpace(directive), "no-cache") {
				return true
			}
		}
	}
	return false
}

// searchContext returns the context for a request's searches. Those of the dashboard, which sends
// the header X-Freshet-Dashboard, are not counted as recalls.
func searchContext(r *http.Request) context.Context {
	if r.Header["X-Freshet-Dashboard"] != nil {
		return cache.Uncounted(r.Context())
	}
	return r.Context()
}

func (rc *Recall) get(w http.ResponseWriter, r *http.Request) error {
	q, err := rc.query(r)
	if err != nil {
		return err
	}
	var answer cache.Answer
	if noCache(r) {
		answer, err = rc.cache.Reload(searchContext(r), q)
	} else {
		answer, err = rc.cache.Get(searchContext(r), q)
	}
	if err == nil {
		answer.Write(w)
	}
	return err
}
