package cache

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// Level is where an answer came from.
type Level uint8

const (
	Local Level = iota
	Redis
	// Stale is an expired entry, from memory or from Redis.
	Stale
	// Miss means that the index answered.
	Miss
	levelCount
)

// All replies share these header values, so a cache hit allocates nothing for them. The HTTP server only reads them.
var (
	levelNames  = [levelCount][]string{{"local"}, {"redis"}, {"stale"}, {"miss"}}
	contentType = []string{"application/json"}
	noSniff     = []string{"nosniff"}
)

func (l Level) String() string { return levelNames[l][0] }

// Answer is the result of one query, and the level that gave it.
type Answer struct {
	Level Level
	entry *entry
	// age is set for a stale answer.
	age time.Duration
}

// Write sends the answer as the reply of the recall route.
func (a Answer) Write(w http.ResponseWriter) {
	h := w.Header()
	h["Content-Type"], h["X-Content-Type-Options"], h["X-Cache"] = contentType, noSniff, levelNames[a.Level]
	if a.Level != Stale {
		h["Content-Length"] = a.entry.length
		_, _ = w.Write(a.entry.body) // a failed write means that the client has gone
		return
	}
	body, tail := a.split()
	h.Set("Age", strconv.Itoa(int(max(0, a.age).Seconds())))
	h.Set("Content-Length", strconv.Itoa(len(body)+len(tail)))
	_, _ = w.Write(body)
	_, _ = io.WriteString(w, tail)
}

// split returns the answer's JSON in two parts, the second of which says whether it is stale.
func (a Answer) split() (body []byte, tail string) {
	body = a.entry.body[:len(a.entry.body)-len(freshTail)]
	if a.Level == Stale {
		return body, staleTail
	}
	return body, freshTail
}

// WriteAll sends the answers to several queries as one reply, without copying them.
func WriteAll(w http.ResponseWriter, answers []Answer) {
	const opening, closing = `{"results":[`, "]}\n"
	size, levels := len(opening)+max(0, len(answers)-1)+len(closing), make([]string, len(answers))
	for i, a := range answers {
		body, tail := a.split()
		size, levels[i] = size+len(body)+len(tail)-len("\n"), a.Level.String()
	}
	h := w.Header()
	h["Content-Type"], h["X-Content-Type-Options"] = contentType, noSniff
	h.Set("X-Cache", strings.Join(levels, ", "))
	h.Set("Content-Length", strconv.Itoa(size))
	_, _ = io.WriteString(w, opening) // a failed write means that the client has gone
	for i, a := range answers {
		if i > 0 {
			_, _ = io.WriteString(w, ",")
		}
		body, tail := a.split()
		_, _ = w.Write(body)
		_, _ = io.WriteString(w, strings.TrimSuffix(tail, "\n"))
	}
	_, _ = io.WriteString(w, closing)
}
