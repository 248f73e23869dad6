package serve

import (
	"context"
	"net/http"
	"net/url"
	"slices"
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

// Recall has the routes that find videos in the index.
type Recall struct {
	cache *cache.Cache
	// parsed caches queries by their text, because parsing costs more than the rest of a cache hit.
	parsed *otter.Cache[queryText, parsedQuery]
}

// queryText is a query as it was sent: a query string, or a JSON object.
type queryText struct {
	text   string
	isJSON bool
}

type parsedQuery struct {
	*cache.Query
	limit int
	// weight is about how many bytes the query and its text take.
	weight uint32
}

// NewRecall returns the routes over a cache.
func NewRecall(c *cache.Cache) *Recall {
	return &Recall{cache: c, parsed: otter.Must(&otter.Options[queryText, parsedQuery]{
		MaximumWeight: parsedBytes,
		Weigher:       func(_ queryText, q parsedQuery) uint32 { return q.weight },
	})}
}

func (rc *Recall) Register(mux *http.ServeMux) {
	mux.Handle("GET /v1/recall", handler(rc.get))
	mux.Handle("POST /v1/recall", handler(rc.post))
}

// recallParams are the route's parameters. repeatable are those that take a list.
var recallParams, repeatable = func() (all, lists []string) {
	for _, f := range index.Filters {
		all = append(all, f.Param)
		if _, ok := f.In(&index.Query{}).(*[]string); ok {
			lists = append(lists, f.Param)
		}
	}
	return append(all, "filter", "exclude", "sort", "by", "limit", "cursor", "fields"), append(lists, "exclude", "fields")
}()

func parseRecall(values url.Values, schema index.Schema) (q index.Query, err error) {
	for _, name := range recallParams {
		if n := len(values[name]); n > 1 && !slices.Contains(repeatable, name) {
			return q, refuse(http.StatusBadRequest, "%s is given %d times; only %s may repeat", name, n, strings.Join(repeatable, ", "))
		}
	}
	q = index.Query{Sort: values.Get("sort"), By: values.Get("by"), Limit: defaultLimit, Exclude: values["exclude"], Cursor: values.Get("cursor")}
	if q.Filter, err = schema.ParseFilter(values.Get("filter")); err != nil {
		return q, badRequest(err)
	}
	for _, list := range values["fields"] {
		q.Fields = append(q.Fields, strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })...)
	}
	if text := values.Get("limit"); text != "" {
		if q.Limit, err = strconv.Atoi(text); err != nil {
			return q, refuse(http.StatusBadRequest, "limit %.64q is not a number from 1 to %d", text, index.MaxLimit)
		}
	}
	for _, f := range index.Filters {
		switch text := values.Get(f.Param); value := f.In(&q).(type) {
		case *[]string:
			*value = values[f.Param]
		case *string:
			*value = text
		case *time.Time:
			if *value, err = parseTime(text); err != nil {
				return q, refuse(http.StatusBadRequest, "%s %.64q is not an RFC 3339 time, a date or epoch milliseconds", f.Param, text)
			}
		}
	}
	return q, nil
}

func parseTime(text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if ms, err := strconv.ParseInt(text, 10, 64); err == nil {
		return time.UnixMilli(ms).UTC(), nil
	}
	if len(text) == len(time.DateOnly) {
		return time.Parse(time.DateOnly, text)
	}
	// A zone's plus sign that was not escaped arrives as a space.
	return time.Parse(time.RFC3339, strings.ReplaceAll(text, " ", "+"))
}

// query returns the query that was sent. It calls read for the parameters unless it has parsed the same text before.
func (rc *Recall) query(sent queryText, read func() (url.Values, error)) (q parsedQuery, err error) {
	if q, ok := rc.parsed.GetIfPresent(sent); ok {
		return q, nil
	}
	values, err := read()
	if err != nil {
		return q, err
	}
	search, err := parseRecall(values, rc.cache.Schema)
	if err != nil {
		return q, err
	}
	if q.Query, err = rc.cache.Prepare(search); err != nil {
		return q, badRequest(err)
	}
	q.limit, q.weight = search.Limit, uint32(500+4*len(sent.text)+12*len(values.Get("filter")))
	rc.parsed.Set(sent, q)
	return q, nil
}

// noCache reports whether the request has Cache-Control: no-cache, which asks for a new search of the index.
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

func (rc *Recall) answer(ctx context.Context, r *http.Request, q parsedQuery) (cache.Answer, error) {
	if noCache(r) {
		return rc.cache.Reload(ctx, q.Query)
	}
	return rc.cache.Get(ctx, q.Query)
}

func (rc *Recall) get(w http.ResponseWriter, r *http.Request) error {
	q, err := rc.query(queryText{text: r.URL.RawQuery}, func() (url.Values, error) { return params(r, recallParams...) })
	if err != nil {
		return err
	}
	answer, err := rc.answer(searchContext(r), r, q)
	if err == nil {
		answer.Write(w)
	}
	return err
}
