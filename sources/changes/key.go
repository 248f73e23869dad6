package changes

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// rowKey distinguishes the rows of one table that share a video id. It is zero if there can be only
// one such row, or if nothing distinguishes them.
type rowKey struct {
	// columns names the key's columns other than the id, and values has their values, in a form that sorts.
	columns, values string
	// guessed is set if the record did not give the primary key.
	guessed bool
}

// exact reports whether the key is a primary key that is not just the id.
func (k rowKey) exact() bool { return k.columns != "" && !k.guessed }

// keyOf returns a row's key. If the record's key has only the id and may not be the primary key, keyOf guesses that the
// primary key also has the author or the publication time, since tables are often clustered or partitioned by those.
func (d *Decoder) keyOf(from origin, im image) (key rowKey) {
	for _, name := range from.keyColumns {
		if _, raw := im.cell(name); raw != nil && !strings.EqualFold(name, d.id) && !strings.HasPrefix(name, "__dbz") {
			key.columns, key.values = key.columns+name+"\x00", key.values+sortable(raw)
		}
	}
	if key.columns != "" || from.isPrimary {
		return key
	}
	for _, name := range []string{d.author, d.published} {
		if _, raw := im.cell(name); raw != nil {
			value, _ := im.value(name) // values that cannot be read count as equal
			key = rowKey{key.columns + name + "\x00", fmt.Sprint(key.values, value, "\x00"), true}
		}
	}
	return key
}

// sortable returns text that identifies a JSON value. Integers sort by value, and all else by its bytes.
func sortable(raw json.RawMessage) string {
	text := strings.Trim(string(raw), `"`) // Canal quotes numbers too
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return fmt.Sprintf("%016x%s\x00", uint64(n)^1<<63, text)
	}
	return text + "\x00"
}

// namesIn returns the columns of one of Debezium's keys, in the order in which its text has them.
func namesIn(key image, text []byte) []string {
	at := func(name string) int { return strings.LastIndex(string(text), `"`+name+`":`) }
	return slices.SortedFunc(maps.Keys(key.cells), func(a, b string) int { return cmp.Or(at(a)-at(b), strings.Compare(a, b)) })
}
