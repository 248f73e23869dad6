package serve

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"freshet/sinks/index"
)

// backendTimeout is how long a request waits for a backend before it answers 503.
const backendTimeout = 10 * time.Second

// clientError is an error with its own HTTP status, for a request that retrying will not help.
type clientError struct {
	status int
	text   string
}

func (r *clientError) Error() string { return r.text }

func refuse(status int, format string, args ...any) error {
	return &clientError{status, fmt.Sprintf(format, args...)}
}

// badRequest makes err a 400, unless it is nil.
func badRequest(err error) error {
	if err == nil {
		return nil
	}
	return refuse(http.StatusBadRequest, "%v", err)
}

// handler is a route that returns its error. Any error but a clientError or the need for a reindex is taken
// for a backend's, and answered with 503.
type handler func(http.ResponseWriter, *http.Request) error

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	err := h(w, r)
	if err == nil {
		return
	}
	status := http.StatusServiceUnavailable
	if refused, ok := errors.AsType[*clientError](err); ok {
		status = refused.status
	} else if errors.Is(err, index.ErrNeedsReindex) {
		status = http.StatusConflict
	} else {
		w.Header().Set("Retry-After", "1")
	}
	writeError(w, status, err.Error())
}

func writeError(w http.ResponseWriter, status int, text string) {
	body, _ := json.Marshal(map[string]string{"error": text}) // strings always marshal
	write(w, status, append(body, '\n'))
}

func write(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = w.Write(body) // a failed write means that the client has gone
}

func reply(w http.ResponseWriter, value any) error {
	body, err := json.Marshal(value)
	if err != nil {
		return refuse(http.StatusInternalServerError, "%v", err)
	}
	write(w, http.StatusOK, append(body, '\n'))
	return nil
}

// jsonErrors rewrites the router's own plain-text 404 and 405 in the API's shape.
type jsonErrors struct {
	http.ResponseWriter
	request  *http.Request
	replaced bool
}

func (w *jsonErrors) WriteHeader(status int) {
	if w.request.Pattern != "" || status < http.StatusBadRequest {
		w.ResponseWriter.WriteHeader(status)
		return
	}
	w.replaced = true
	writeError(w.ResponseWriter, status, "no route for "+w.request.Method+" "+strings.ReplaceAll(w.request.URL.Path, idMark, ""))
}

func (w *jsonErrors) Write(b []byte) (int, error) {
	if w.replaced {
		return len(b), nil
	}
	return w.ResponseWriter.Write(b)
}

// Unwrap is for http.ResponseController.
func (w *jsonErrors) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func backend(r *http.Request) (context.Context, context.CancelFunc) {
	return context.WithTimeout(r.Context(), backendTimeout)
}

// params returns the query's parameters, and refuses any that is not allowed: ignoring a misspelt filter would give a wrong
// answer that looks right.
func params(r *http.Request, allowed ...string) (url.Values, error) {
	values, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, badRequest(err)
	}
	for name := range values {
		if !slices.Contains(allowed, name) {
			return nil, refuse(http.StatusBadRequest, "unknown parameter %.64q; allowed: %s", name, strings.Join(allowed, ", "))
		}
	}
	return values, nil
}

func parseLimit(text string, most int) (int, error) {
	limit, err := strconv.Atoi(text)
	if err != nil || limit < 1 || limit > most {
		return 0, refuse(http.StatusBadRequest, "limit %.64q is not a number from 1 to %d", text, most)
	}
	return limit, nil
}
