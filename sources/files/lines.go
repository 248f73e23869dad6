package files

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var errEncoding = errors.New("is not valid UTF-8; save the file as UTF-8")

// line is a line of text without its ending.
type line struct {
	number    int
	text      []byte
	oversized bool // the line is over the size limit, and text is empty
	ended     bool // false for a last line with no ending
}

func (l line) clone() line {
	l.text = bytes.Clone(l.text)
	return l
}

// lineReader splits text at LF, CRLF or CR, and lets the caller put lines back to be read again.
type lineReader struct {
	text    *bufio.Reader
	pending []line
	buf     []byte
	number  int
	afterCR bool
	// limit is the size of the longest row.
	limit int
}

func newLineReader(src io.Reader, limit int) (*lineReader, error) {
	raw := bufio.NewReaderSize(src, 64<<10)
	magic, err := raw.Peek(2)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	src = raw
	if string(magic) == "\x1f\x8b" {
		if src, err = gzip.NewReader(raw); err != nil {
			return nil, fmt.Errorf("the gzip file is cut short or damaged: %w", err)
		}
	}
	text := transform.NewReader(src, unicode.BOMOverride(transform.Nop))
	return &lineReader{text: bufio.NewReader(text), limit: limit}, nil
}

func (r *lineReader) errOversized() error {
	return fmt.Errorf("the row is longer than the limit of %d bytes", r.limit)
}

// next returns a line whose text is valid until the next call, or io.EOF.
func (r *lineReader) next() (line, error) {
	if len(r.pending) > 0 {
		l := r.pending[0]
		r.pending = r.pending[1:]
		return l, nil
	}
	l := line{number: r.number + 1}
	r.buf = r.buf[:0]
	for !l.ended {
		if _, err := r.text.Peek(1); errors.Is(err, io.EOF) && (len(r.buf) > 0 || l.oversized) {
			break
		} else if err != nil {
			return line{}, r.explain(err)
		}
		// Peek and Discard cannot fail within what is buffered.
		chunk, _ := r.text.Peek(r.text.Buffered())
		used := len(chunk)
		if r.afterCR && chunk[0] == '\n' {
			chunk, used, r.afterCR = nil, 1, false
		} else if end := bytes.IndexAny(chunk, "\r\n"); end >= 0 {
			chunk, used, r.afterCR, l.ended = chunk[:end], end+1, chunk[end] == '\r', true
		} else {
			r.afterCR = false
		}
		l.oversized = l.oversized || len(r.buf)+len(chunk) > r.limit
		if !l.oversized {
			r.buf = append(r.buf, chunk...)
		}
		_, _ = r.text.Discard(used)
	}
	r.number++
	if !l.oversized {
		l.text = bytes.TrimPrefix(r.buf, []byte("\uFEFF")) // concatenated files may each have a byte-order mark
	}
	return l, nil
}

// nextNonBlank is like next, but skips blank lines.
func (r *lineReader) nextNonBlank() (line, error) {
	for {
		l, err := r.next()
		if err != nil || l.oversized || len(bytes.TrimSpace(l.text)) > 0 {
			return l, err
		}
	}
}

// unread puts lines back. Their text must be a copy, since next reuses its buffer.
func (r *lineReader) unread(lines []line) {
	r.pending = append(lines, r.pending...)
}

func (r *lineReader) explain(err error) error {
	switch {
	case errors.Is(err, io.EOF):
		return io.EOF
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, gzip.ErrChecksum), errors.Is(err, gzip.ErrHeader):
		return fmt.Errorf("the gzip file is cut short or damaged after line %d: %w", r.number, err)
	}
	return fmt.Errorf("read line %d: %w", r.number+1, err)
}
