package serve

import (
	"bytes"
	"cmp"
	"encoding/json"
	"log/slog"
	"net/http"
	"strconv"
	"time"
	"unicode/utf8"

	"golang.org/x/time/rate"

	"freshet/internal/serve/feed"
	"freshet/internal/video"
)

// Feeds has the route that ranks videos for a user.
type Feeds struct {
	funnel  *feed.Funnel
	filters *ViewerFilters
	now     func() time.Time
	warn    rate.Sometimes
}

func NewFeeds(funnel *feed.Funnel, filters *ViewerFilters, now func() time.Time) *Feeds {
	return &Feeds{funnel: funnel, filters: filters, now: now, warn: rate.Sometimes{Interval: 10 * time.Second}}
}

func (f *Feeds) Register(mux *http.ServeMux) { mux.Handle("GET /v1/users/{user}/feed", handler(f.get)) }

func (f *Feeds) get(w http.ResponseWriter, r *http.Request) error {
	user, err := pathID(r, "user")
	if err != nil {
		return err
	}
	values, err := params(r, "limit", "exclude", "explain", "filter", "by", "context")
	if err != nil {
		return err
	}
	request := feed.Request{User: user, Now: f.now(), Exclude: values["exclude"], By: values.Get("by")}
	usual, most := f.funnel.Limits()
	if request.Limit, err = parseLimit(cmp.Or(values.Get("limit"), strconv.Itoa(usual)), most); err != nil {
		return err
	}
	explain, err := strconv.ParseBool(cmp.Or(values.Get("explain"), "false"))
	if err != nil {
		return refuse(http.StatusBadRequest, "unknown explain %.64q; allowed: true, false", values.Get("explain"))
	}
	if len(request.Exclude) > feed.MaxExclude {
		return refuse(http.StatusBadRequest, "exclude has %d values; the limit is %d", len(request.Exclude), feed.MaxExclude)
	}
	for _, id := range request.Exclude {
		if err := video.CheckID("exclude", id); err != nil {
			return badRequest(err)
		}
	}
	if n := len(values["by"]); n > 1 {
		return refuse(http.StatusBadRequest, "by is given %d times; a feed is for one value of one dimension", n)
	}
	if err := f.funnel.CheckBy(request.By); err != nil {
		return badRequest(err)
	}
	if request.Filter, err = f.filters.read(values); err != nil {
		return err
	}
	if request.Context, err = readContext(values["context"]); err != nil {
		return err
	}

	answer, err := f.funnel.Feed(searchContext(r), request)
	if err != nil {
		return err
	}
	if len(answer.Degraded) > 0 && r.Context().Err() == nil {
		f.warn.Do(func() { slog.Warn("feeds are degraded", "faults", answer.Degraded) })
	}
	w.Header().Set("Cache-Control", "private, no-store")
	write(w, http.StatusOK, append(answer.AppendJSON(nil, explain), '\n'))
	return nil
}

// maxContextBytes bounds what a caller can pass on to the fine ranker.
const maxContextBytes = 4 << 10

// readContext checks the values of the parameter context.
func readContext(values []string) (json.RawMessage, error) {
	switch {
	case len(values) > 1:
		return nil, refuse(http.StatusBadRequest, "context is given %d times; put all its members in one JSON object", len(values))
	case len(values) == 0 || values[0] == "":
		return nil, nil
	case len(values[0]) > maxContextBytes:
		return nil, refuse(http.StatusBadRequest, "context has %d bytes; the limit is %d", len(values[0]), maxContextBytes)
	}
	var object bytes.Buffer
	if json.Compact(&object, []byte(values[0])) != nil || object.Bytes()[0] != '{' || !utf8.Valid(object.Bytes()) {
		return nil, refuse(http.StatusBadRequest, `context %.64q is not a JSON object, such as {"device":"tv"}`, values[0])
	}
	return object.Bytes(), nil
}
