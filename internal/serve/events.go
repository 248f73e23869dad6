package serve

import (
	"bytes"
	"context"
	"errors"
	"net/http"

	"freshet/internal/kafka"
	"freshet/internal/video"
	"freshet/sources/events"
)

// These limit what one request may become. Lists of videos make its events more numerous than its lines, and larger than its body.
const (
	maxBodyEvents    = maxBodyLines
	maxExpandedBytes = 4 * maxBodyBytes
)

const (
	// longList is the number of values above which a body with a list counts as large, however few its bytes.
	longList = 1000
	// listBytes covers the decoder's items for the longest list.
	listBytes = 4 << 20
)

var errNestedArray = errors.New("an element of an array must be a JSON object")

func (in *Ingest) postEvents(w http.ResponseWriter, r *http.Request) error {
	return in.writeEvents(w, r, in.Log.PutKeyedEvents)
}

func (in *Ingest) writeEvents(w http.ResponseWriter, r *http.Request, put func(context.Context, []kafka.Event) error) error {
	key, err := idempotencyKey(r.Header)
	if err != nil {
		return err
	}
	p := &eventPost{counters: in.Counters, now: in.Now().UnixMilli()}
	if p.decoder, err = events.NewDecoder(in.Mapping.Posted(), in.Counters); err != nil {
		return err
	}
	if p.released, err = events.NewReleasedDecoder(events.Mapping{}, in.Counters); err != nil {
		return err
	}
	u := &upload{all: in.uploads, w: w}
	defer u.release()
	if err := readLines(u, r); err != nil {
		return err
	}
	if hasList(u.body) && bytes.Count(u.body, []byte(",")) > longList {
		if err := u.enlarge(r.Context(), listBytes); err != nil {
			return err
		}
	}
	if key != "" {
		p.ids = newRequestIDs(key, u.body)
	}
	body := posting[kafka.Event]{records: eventRecords(u.body), decode: p.decode, put: put}
	if bytes.Contains(u.body, []byte("[")) { // otherwise the limits on lines and bytes are enough
		body.check = func() error { return p.checkSize(body) }
	}
	return body.serve(u, r)
}

// hasList reports whether a member of an object in the body may be an array.
func hasList(body []byte) bool {
	for {
		before, after, found := bytes.Cut(body, []byte("["))
		if !found || bytes.HasSuffix(bytes.TrimSpace(before), []byte(":")) {
			return found
		}
		body = after
	}
}

// eventPost turns the records of one request into records of the events topic.
type eventPost struct {
	decoder, released *events.Decoder
	counters          video.Counters
	now               int64
	// ids is nil unless the request has an Idempotency-Key.
	ids  *requestIDs
	line []byte
}

func (p *eventPost) decode(number int, rec record, yield func(outcome[kafka.Event])) {
	if rec.element > 0 && rec.text[0] == '[' {
		yield(outcome[kafka.Event]{err: errNestedArray})
		return
	}
	for _, item := range p.decoder.Events(rec.text, p.now) {
		if errors.Is(item.Err, events.ErrIgnored) { // an empty list of videos, which is no mistake
			continue
		}
		out := outcome[kafka.Event]{video: item.Place.Video, err: item.Err}
		if out.err == nil {
			out.value = p.encode(number, rec, &item)
			out.size = len(out.value.Key) + len(out.value.Line)
		}
		yield(out)
	}
}

// encode returns copies. The Kafka producer may keep a record after the request has failed, and must not keep the body alive.
func (p *eventPost) encode(number int, rec record, item *events.Item) kafka.Event {
	line := rec.text
	needsID := p.ids != nil && len(item.ID) == 0
	if needsID {
		item.ID = p.ids.of(number, item.Place.Video)
	}
	// A record is stored as it came only if workers of the previous release, which may still be running, can read it too.
	if needsID || item.Place != (events.Place{}) || p.released.Events(line, p.now)[0].Err != nil {
		p.line = events.AppendCanonical(p.line[:0], &item.Event, p.counters)
		line = bytes.TrimSpace(p.line)
	}
	return kafka.Event{Key: bytes.Clone(item.Key()), Line: bytes.Clone(line)}
}

// checkSize refuses a body that gives too much, before any of it is written.
func (p *eventPost) checkSize(body posting[kafka.Event]) error {
	number, count, size := 0, 0, 0
	for rec := range body.records {
		p.decode(number, rec, func(out outcome[kafka.Event]) { count, size = count+1, size+out.size })
		if count > maxBodyEvents || size > maxExpandedBytes {
			return refuse(http.StatusRequestEntityTooLarge, "a request may give %d events, of %d MiB with each video of a list written out; send it in parts",
				maxBodyEvents, maxExpandedBytes>>20)
		}
		number++
	}
	return nil
}
