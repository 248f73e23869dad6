package serve

import (
	"context"
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"freshet/internal/history"
	"freshet/internal/video"
	"freshet/internal/wire"
	historystore "freshet/sinks/history"
	"freshet/sinks/index"
	"freshet/sinks/shard"
	"freshet/sources/events"
	"freshet/window"
)

const (
	maxPositionBytes = 16 << 10
	maxHistoryLimit  = 1000
	cursorFormat     = 1
)

// History has the routes of users' watch histories.
type History struct {
	history.Guide
	// Mapping gives the zone of times that state none.
	Mapping events.Mapping
	Now     func() time.Time
	// Filters reads the filter of the next episode and the continue-watching row. Priors give the rates that it can test.
	Filters *ViewerFilters
	Priors  index.Priors
}

func (h *History) Register(mux *http.ServeMux) {
	mux.Handle("PUT /v1/users/{user_id}/history/{video_id}", handler(h.put))
	mux.Handle("GET /v1/users/{user_id}/history/{video_id}", historyRoute(h.get))
	mux.Handle("DELETE /v1/users/{user_id}/history/{video_id}", historyRoute(h.delete))
	mux.Handle("GET /v1/users/{user_id}/history", historyRoute(h.list))
	mux.Handle("PUT /v1/users/{user_id}/hidden/{video_id}", historyRoute(h.setHidden))
	mux.Handle("DELETE /v1/users/{user_id}/hidden/{video_id}", historyRoute(h.setHidden))
	mux.Handle("GET /v1/users/{user_id}/shows/{show_id}/next", historyRoute(h.next))
	mux.Handle("GET /v1/users/{user_id}/continue", historyRoute(h.continueWatching))
}

// historyRoute checks the ids in a request's path, and calls route with them and with a context for the backends.
func historyRoute(route func(ctx context.Context, w http.ResponseWriter, r *http.Request, user, id string) error) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		user, id, err := historyIDs(r)
		if err != nil {
			return err
		}
		ctx, cancel := historyContext(r)
		defer cancel()
		return route(ctx, w, r, user, id)
	}
}

// historyIDs returns the user's id and, if the path has one, the id of the video or the show.
func historyIDs(r *http.Request) (user, id string, err error) {
	user, err = pathID(r, "user_id")
	for _, name := range []string{"video_id", "show_id"} {
		if err == nil && r.PathValue(name) != "" {
			id, err = pathID(r, name)
		}
	}
	return user, id, err
}

// historyContext lets a write finish even if the client disconnects, as a video player does when it closes.
func historyContext(r *http.Request) (context.Context, context.CancelFunc) {
	if r.Method == http.MethodPut || r.Method == http.MethodDelete {
		return context.WithTimeout(context.WithoutCancel(r.Context()), backendTimeout)
	}
	return backend(r)
}

// put is not a historyRoute because its time limit must start after the body has arrived.
func (h *History) put(w http.ResponseWriter, r *http.Request) error {
	user, id, err := historyIDs(r)
	if err != nil {
		return err
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxPositionBytes))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return refuse(http.StatusRequestEntityTooLarge, "a position may hold %d KiB", maxPositionBytes>>10)
	} else if err != nil {
		return badRequest(err)
	}
	sent, err := h.Mapping.DecodePosition(body, h.Now().UnixMilli())
	if err != nil {
		return badRequest(err)
	}
	var watches []video.Watch
	answer := wire.AppendJSONString([]byte(`{"video_id":`), id)
	if sent.HasPosition {
		watches = append(watches, video.Reported(id, sent.PositionMS, sent.TS))
		answer = strconv.AppendInt(append(answer, `,"position_ms":`...), sent.PositionMS, 10)
	}
	answer = strconv.AppendInt(append(answer, `,"ts":`...), sent.TS, 10)
	if sent.Finished {
		watches, answer = append(watches, video.Completed.At(id, sent.TS)), append(answer, `,"finished":true`...)
	}
	ctx, cancel := historyContext(r)
	defer cancel()
	if err := h.Service.Put(ctx, user, watches...); err != nil {
		return err
	}
	write(w, http.StatusOK, append(answer, "}\n"...))
	return nil
}

func (h *History) get(ctx context.Context, w http.ResponseWriter, _ *http.Request, user, id string) error {
	found, err := h.Service.Read(ctx, user, historystore.Query{Videos: []string{id}, Limit: 1})
	if err != nil {
		return err
	}
	if len(found) == 0 {
		return refuse(http.StatusNotFound, "the user's history has no video %q", id)
	}
	write(w, http.StatusOK, append(appendWatch(make([]byte, 0, 128), found[0]), '\n'))
	return nil
}

func (h *History) delete(ctx context.Context, w http.ResponseWriter, _ *http.Request, user, id string) error {
	if err := h.Service.Delete(ctx, user, id, h.Now()); err != nil {
		return err
	}
	return reply(w, map[string]string{"deleted": id})
}

func (h *History) setHidden(ctx context.Context, w http.ResponseWriter, r *http.Request, user, id string) error {
	hidden := r.Method == http.MethodPut
	if err := h.Service.SetHidden(ctx, user, id, hidden, h.Now()); err != nil {
		return err
	}
	return reply(w, map[string]any{"video_id": id, "hidden": hidden})
}

func (h *History) list(ctx context.Context, w http.ResponseWriter, r *http.Request, user, _ string) error {
	query, limit, err := pageParams(r, 100, "show_id", "limit", "cursor")
	if err != nil {
		return err
	}
	q := historystore.Query{Limit: limit + 1} // one more tells whether there is a next page
	if cursor := query.Get("cursor"); cursor != "" {
		if q.After, err = parseCursor(cursor); err != nil {
			return err
		}
	}
	var found []video.Watch
	if show := query.Get("show_id"); !query.Has("show_id") {
		found, err = h.Service.Read(ctx, user, q)
	} else if err = badRequest(video.CheckID("show_id", show)); err == nil {
		found, err = h.Show(ctx, user, show, q)
	}
	if err != nil {
		return err
	}
	body := append(make([]byte, 0, 128+80*len(found)), `{"items":[`...)
	for i, watch := range found[:min(limit, len(found))] {
		if i > 0 {
			body = append(body, ',')
		}
		body = appendWatch(body, watch)
	}
	cursor := "null"
	if len(found) > limit {
		cursor = `"` + formatCursor(found[limit-1]) + `"`
	}
	write(w, http.StatusOK, append(body, `],"next_cursor":`+cursor+"}\n"...))
	return nil
}

func (h *History) next(ctx context.Context, w http.ResponseWriter, r *http.Request, user, show string) error {
	// Released clients may send unknown parameters here. Beside a filter, one may be a part of it that was not encoded.
	query, err := params(r, "filter")
	if err != nil && strings.Contains(r.URL.RawQuery, "filter=") {
		return badRequest(err)
	}
	passes, err := h.viewerTest(query)
	if err != nil {
		return err
	}
	picks, err := h.Next(ctx, user, show)
	if err != nil {
		return err
	}
	pick, ok := picks[show]
	if !ok {
		return refuse(http.StatusNotFound, "the show %q has no episode left to watch", show)
	}
	kept, err := h.Passing(ctx, []history.Pick{pick}, passes)
	if err != nil {
		return err
	} else if len(kept) == 0 {
		return refuse(http.StatusNotFound, "the next episode of the show %q does not pass the filter", show)
	}
	return reply(w, history.Pick{VideoID: kept[0].VideoID, PositionMS: kept[0].PositionMS})
}

func (h *History) continueWatching(ctx context.Context, w http.ResponseWriter, r *http.Request, user, _ string) error {
	query, limit, err := pageParams(r, 20, "limit", "filter")
	if err != nil {
		return err
	}
	passes, err := h.viewerTest(query)
	if err != nil {
		return err
	}
	row, err := h.Continue(ctx, user, limit, passes)
	if err != nil {
		return err
	}
	return reply(w, map[string]any{"items": row})
}

// viewerTest returns the query's filter as a test of a video's row, or nil if it has none.
func (h *History) viewerTest(query url.Values) (func(*shard.Entry) bool, error) {
	only, err := h.Filters.read(query)
	if only == nil || err != nil {
		return nil, err
	}
	schema, minute := h.Filters.schema, window.Minute(h.Now().UnixMilli())
	return func(e *shard.Entry) bool {
		return schema.Matches(only, e.Row.Video, e.Stats.Totals(minute, e.Head.Counters, schema.Counters, schema.Features), h.Priors)
	}, nil
}

// pageParams is params for a route that returns a page, and also returns the page's size.
func pageParams(r *http.Request, byDefault int, allowed ...string) (query url.Values, limit int, err error) {
	if query, err = params(r, allowed...); err != nil || !query.Has("limit") {
		return query, byDefault, err
	}
	limit, err = parseLimit(query.Get("limit"), maxHistoryLimit)
	return query, limit, err
}

// appendWatch encodes an entry without reflection, since a page can have a thousand.
func appendWatch(b []byte, w video.Watch) []byte {
	b = wire.AppendJSONString(append(b, `{"video_id":`...), w.VideoID)
	b = strconv.AppendInt(append(b, `,"position_ms":`...), w.PositionMS, 10)
	return append(strconv.AppendInt(append(b, `,"ts":`...), w.TS, 10), '}')
}

// A cursor holds the last entry's time and id rather than a row number, so a write between two pages does not make other
// entries repeat or go missing.
func formatCursor(last video.Watch) string {
	return base64.RawURLEncoding.EncodeToString(wire.AppendBytes(wire.AppendUint(wire.AppendHeader(nil, cursorFormat), last.TS), last.VideoID))
}

func parseCursor(text string) (*video.Watch, error) {
	data, err := base64.RawURLEncoding.DecodeString(text)
	r := wire.Open("the cursor", data, cursorFormat)
	after := &video.Watch{TS: r.Uint(), VideoID: r.Text()}
	if newer, ok := errors.AsType[*wire.NewerError](r.Close()); ok && err == nil {
		return nil, badRequest(newer)
	}
	if err != nil || r.Close() != nil || after.TS < 1 || video.CheckID("video_id", after.VideoID) != nil {
		return nil, refuse(http.StatusBadRequest, "cursor %.64q is not a next_cursor of this route", text)
	}
	return after, nil
}
