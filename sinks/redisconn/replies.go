package redisconn

import (
	"strconv"
	"strings"
	"unsafe"
)

// parse sets Replies from EXEC's reply in Redis's protocol. It leaves them empty if that has an error anywhere.
func (t *Transaction) parse() {
	r := replyReader{rest: unsafe.String(unsafe.SliceData(t.raw.Bytes()), t.raw.Len())}
	t.texts = t.texts[:0]
	if r.listLength() != len(t.Commands) {
		return
	}
	for range t.Commands {
		first, n := len(t.texts), 1
		if strings.HasPrefix(r.rest, "*") {
			n = r.listLength()
		}
		for ; n > 0 && !r.failed; n-- {
			t.texts = append(t.texts, r.text())
		}
		t.Replies = append(t.Replies, t.texts[first:len(t.texts):len(t.texts)])
	}
	if r.failed || r.rest != "" {
		t.Replies = t.Replies[:0]
	}
}

// replyReader reads the few types of Redis's protocol that a Transaction may return.
type replyReader struct {
	rest   string
	failed bool
}

// line returns the next line's first byte, which is its type, and the rest of it.
func (r *replyReader) line() (kind byte, text string) {
	end := strings.IndexByte(r.rest, '\n')
	if end < 2 {
		r.failed = true
		return 0, ""
	}
	kind, text, r.rest = r.rest[0], r.rest[1:end-1], r.rest[end+1:]
	return kind, text
}

func (r *replyReader) listLength() int {
	kind, text := r.line()
	n, err := strconv.Atoi(text)
	if kind != '*' || err != nil || n < 0 {
		r.failed = true
		return -1
	}
	return n
}

// text reads a string, a number or nil.
func (r *replyReader) text() string {
	if rest, isNil := strings.CutPrefix(r.rest, "$-1\r\n"); isNil {
		r.rest = rest
		return ""
	}
	switch kind, text := r.line(); kind {
	case ':', '_':
		return text
	case '$':
		if n, err := strconv.Atoi(text); err == nil && n >= 0 && n <= len(r.rest)-2 {
			text, r.rest = r.rest[:n], r.rest[n+2:]
			return text
		}
	}
	r.failed = true
	return ""
}
