package changes

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// rowKey tells apart the rows of one table that have one video's id. It is zero if there can be only
// one such row, or if nothing tells them apart.
type rowKey struct {
	// columns names the key's columns other than the id, and values has their values, in a form that sorts.
	columns, values string
	// guessed is set if the record did not give the primary key.
	guessed bool
}

// exact reports whether the key is a primary key that is not just the id.
func (k rowKey) exact() bool { return k.columns != "" && !k.guessed }

// primaryKey is what a record says of its table's primary key.
type primaryKey struct {
	names []string
	// sure is set if these are the table's own. Debezium's can be overridden by message.key.columns.
	sure bool
}

// keyOf returns a row's key. Where a record's key has only the id, the table's may have more, most
// likely the publication time that partitions it or the author that clusters it.
func (d *Decoder) keyOf(pk primaryKey, im image) (key rowKey) {
	for _, name := range pk.names {
		if _, raw := im.cell(name); raw != nil && !strings.EqualFold(name, d.id) && !strings.HasPrefix(name, "__dbz") {
			key.columns, key.values = key.columns+name+"\x00", key.values+sortable(raw)
		}
	}
	if key.columns != "" || pk.sure {
		return key
	}
	for _, name := range []string{d.author, d.published} {
		if _, raw := im.cell(name); raw != nil {
			value, _ := im.value(name) // a value that cannot be read makes a bad row anyway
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
func namesIn(key image, text []byte) (names []string) {
	for name := range key.cells {
		names = append(names, name)
	}
	at := func(name string) int { return strings.LastIndex(string(text), `"`+name+`":`) }
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(at(a)-at(b), strings.Compare(a, b)) })
	return names
}
