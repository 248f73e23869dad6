package mysql

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"freshet/sources/mysql/joins"
	"freshet/sources/videos"
)

// A key is the values that a row has in a node's columns, in a form that can be sent back to the server. At a root it
// is the video's id. Elsewhere it is a JSON array of texts, with bytes as hex. The binlog and a query give a row the same key.

// keySet has keys by node.
type keySet map[*joins.Node]map[string]bool

// add reports whether the key is new.
func (s *keySet) add(n *joins.Node, key string) bool {
	if *s == nil {
		*s = keySet{}
	}
	if (*s)[n] == nil {
		(*s)[n] = map[string]bool{}
	}
	known := (*s)[n][key]
	(*s)[n][key] = true
	return !known
}

func (s keySet) size() (n int) {
	for _, keys := range s {
		n += len(keys)
	}
	return n
}

// isKey reports whether the column's values can be part of a key.
func (d columnDef) isKey() bool {
	_, known := decoderOf(d.charset)
	return known && d.kind() != unreadableKind && d.kind() != jsonKind && d.kind() != documentKind
}

// keyColumn returns the column that reads the cells of asLogged.
func (d columnDef) keyColumn() *column {
	c := &column{name: d.name, kind: d.kind(), charset: d.charset}
	if d.isBytes() {
		c.charset = "binary"
	}
	c.decode, _ = decoderOf(c.charset)
	return c
}

// id returns a cell as an id, or "" if it is not a valid one.
func (c *column) id(from cell) string {
	value, _ := c.value(from)
	return videos.IDOf(value)
}

// keyPart returns a cell as one part of a key, or nil for NULL.
func (c *column) keyPart(from cell) *string {
	if from.null {
		return nil
	} else if c.charset == "binary" {
		return new(hex.EncodeToString(from.text))
	}
	value, err := c.value(from)
	if at, ok := value.(time.Time); ok && err == nil {
		return new(at.Format("2006-01-02 15:04:05.999999"))
	} else if value == nil || err != nil {
		return new(string(from.text))
	}
	return new(fmt.Sprint(value))
}

// keyAt returns the key of a row's cells at a node. It returns "" if the row leads to no video, as when it has a NULL,
// which equals nothing. A user's lookup is given the NULL.
func keyAt(n *joins.Node, columns []*column, cells []cell) string {
	if n.Root {
		return columns[0].id(cells[0])
	}
	parts := make([]*string, len(cells))
	for i, c := range cells {
		if c.null && n.Lookup == "" {
			return ""
		}
		parts[i] = columns[i].keyPart(c)
	}
	key, _ := json.Marshal(parts) // strings always marshal
	return string(key)
}

// comparedAs returns the type in which to send a value of the column from, so that the server compares it with
// the column to as a join of the two does. That is the type of to if possible, so that its index is used.
func comparedAs(from, to columnDef) columnDef {
	if from.kind() != to.kind() || from.isBytes() != to.isBytes() || from.charset == "utf8mb4" && to.charset != from.charset {
		to = from
	}
	if to.isBytes() {
		to.dataType = "binary"
	}
	return to
}

// matching returns the condition that some columns have the parts of any of the keys. It has no arguments if no row can match.
func matching(names []string, types []columnDef, keys []string) (condition string, args []any) {
	for _, key := range keys {
		args = append(args, arguments(types, key)...)
	}
	count := len(args) / len(names)
	if count == 0 {
		return "", nil
	} else if len(names) == 1 {
		return QuoteName(names[0]) + " IN (" + strings.Repeat(", "+types[0].placeholder(), count)[2:] + ")", args
	}
	term := make([]string, len(names))
	for i, name := range names {
		term[i] = QuoteName(name) + " = " + types[i].placeholder()
	}
	return strings.Join(slices.Repeat([]string{strings.Join(term, " AND ")}, count), " OR "), args
}

// arguments returns a key's parts for the placeholders of the given types, or nil if they cannot hold them.
func arguments(types []columnDef, key string) []any {
	var parts []*string
	if json.Unmarshal([]byte(key), &parts) != nil || len(parts) != len(types) {
		return nil
	}
	args := make([]any, len(parts))
	for i, part := range parts {
		if part == nil {
			continue
		}
		arg, ok := types[i].argument(*part)
		if !ok {
			return nil
		}
		args[i] = arg
	}
	return args
}
