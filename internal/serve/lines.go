package serve

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"strconv"

	"github.com/bits-and-blooms/bitset"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// These limit one request. The whole body is read before any of it is written, so a request that is too large or is
// truncated changes nothing.
const (
	maxBodyBytes = 32 << 20
	maxBodyLines = 500_000
)

// batchBytes is how much of a body is decoded and written at a time. Decoded records are several
// times the size of their lines.
const batchBytes = 1 << 20

// postLines serves a body of JSON Lines that each give one value.
func postLines[T any](all *uploads, w http.ResponseWriter, r *http.Request, decode func([]byte) (T, error), put func(context.Context, []T) error) error {
	u := &upload{all: all, w: w}
	defer u.release()
	if err := readLines(u, r); err != nil {
		return err
	}
	return posting[T]{records: lineRecords(u.body), put: put, decode: func(_ int, rec record, yield func(outcome[T])) {
		value, err := decode(rec.text)
		yield(outcome[T]{value: value, size: len(rec.text), err: err})
	}}.serve(u, r)
}

// posting says how to write a body that has been read.
type posting[T any] struct {
	records iter.Seq[record]
	// decode yields what a record gives, which must be the same each time. Records are numbered from 0.
	decode func(number int, rec record, yield func(outcome[T]))
	// check, if set, can refuse the request before anything is written.
	check func() error
	put   func(context.Context, []T) error
}

// outcome is a value to write, with its size in bytes, or the reason why there is none.
type outcome[T any] struct {
	value T
	size  int
	// video is the position in the record's list of videos, or 0.
	video int
	err   error
}

// serve writes the accepted values in order, and lists the rejected ones in the reply.
func (p posting[T]) serve(u *upload, r *http.Request) error {
	// The error messages can be a hundred times the size of the body. So only one bit is kept for each record with an error,
	// and the record is decoded again while the reply is streamed.
	var rejected bitset.BitSet
	accepted := 0
	err := u.withWriterSlot(r.Context(), func() (err error) {
		if p.check != nil {
			if err := p.check(); err != nil {
				return err
			}
		}
		var batch []T
		number, size := 0, 0
		flush := func() error {
			ctx, cancel := backend(r)
			defer cancel()
			return p.put(ctx, batch)
		}
		take := func(out outcome[T]) {
			if out.err != nil || err != nil {
				rejected.Set(uint(number))
				return
			}
			accepted, batch, size = accepted+1, append(batch, out.value), size+out.size
			if size >= batchBytes {
				err = flush()
				batch, size = nil, 0
			}
		}
		for rec := range p.records {
			p.decode(number, rec, take)
			if err != nil {
				return err
			}
			number++
		}
		return flush()
	})
	if err == nil {
		p.reply(u, accepted, &rejected)
	}
	return err
}

func (p posting[T]) reply(u *upload, accepted int, rejected *bitset.BitSet) {
	if rejected.None() {
		write(u.w, http.StatusOK, fmt.Appendf(nil, `{"accepted":%d,"rejected":[]}`+"\n", accepted))
		return
	}
	write(u.w, http.StatusOK, nil)
	text, comma := fmt.Appendf(nil, `{"accepted":%d,"rejected":[`, accepted), ""
	number, gone := 0, false // a failed write means that the client has gone
	for rec := range p.records {
		if rejected.Test(uint(number)) {
			p.decode(number, rec, func(out outcome[T]) {
				if out.err == nil || gone {
					return
				}
				text, comma = appendRejection(append(text, comma...), rec, out.video, out.err), ","
				if len(text) >= smallBody {
					gone, text = u.send(text) != nil, text[:0]
				}
			})
		}
		if gone {
			return
		}
		number++
	}
	_ = u.send(append(text, "]}\n"...))
}

func appendRejection(dst []byte, rec record, video int, reason error) []byte {
	dst = strconv.AppendInt(append(dst, `{"line":`...), int64(rec.line), 10)
	if rec.element > 0 {
		dst = strconv.AppendInt(append(dst, `,"element":`...), int64(rec.element), 10)
	}
	if video > 0 {
		dst = strconv.AppendInt(append(dst, `,"video":`...), int64(video), 10)
	}
	text, _ := json.Marshal(reason.Error()) // strings always marshal
	return append(append(append(dst, `,"error":`...), text...), '}')
}

// readLines reads the request's body into u, as UTF-8.
func readLines(u *upload, r *http.Request) error {
	tooLarge := refuse(http.StatusRequestEntityTooLarge, "a request may hold %d MiB and %d lines; send it in parts", maxBodyBytes>>20, maxBodyLines)
	expected := int(r.ContentLength)
	if r.ContentLength > maxBodyBytes {
		return tooLarge
	} else if expected < 0 {
		expected = maxBodyBytes
	}
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return refuse(http.StatusUnsupportedMediaType, "send the body uncompressed")
	}
	err := u.read(r.Context(), transform.NewReader(http.MaxBytesReader(u.w, r.Body, maxBodyBytes), unicode.BOMOverride(transform.Nop)), expected)
	if _, over := errors.AsType[*http.MaxBytesError](err); over || bytes.Count(u.body, newline) > maxBodyLines {
		return tooLarge
	}
	if errors.Is(err, errBusy) || errors.Is(err, errSlow) {
		return err
	}
	return badRequest(err)
}
