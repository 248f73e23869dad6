package memredis

import (
	"errors"
	"path"
	"strconv"
	"strings"
)

// table is a map whose entries also have positions, so that a scan can resume and a random entry can be picked in constant time.
// The zero value is empty.
type table[V any] struct {
	entries   []entry[V]
	positions map[string]int
}

type entry[V any] struct {
	value V
	name  string
}

func (t *table[V]) len() int { return len(t.entries) }

func (t *table[V]) get(name string) (value V, found bool) {
	if i, found := t.positions[name]; found {
		return t.entries[i].value, true
	}
	return value, false
}

// put reports whether the name is new.
func (t *table[V]) put(name string, value V) bool {
	if i, found := t.positions[name]; found {
		t.entries[i].value = value
		return false
	}
	if t.positions == nil {
		t.positions = map[string]int{}
	}
	t.positions[name], t.entries = len(t.entries), append(t.entries, entry[V]{value, name})
	return true
}

// delete reports whether the name was there. The last entry takes its position.
func (t *table[V]) delete(name string) bool {
	i, found := t.positions[name]
	if !found {
		return false
	}
	last := len(t.entries) - 1
	t.entries[i], t.positions[t.entries[last].name] = t.entries[last], i
	t.entries[last] = entry[V]{}
	t.entries = t.entries[:last]
	delete(t.positions, name)
	return true
}

// scan returns the reply to SCAN or HSCAN. Its arguments are a cursor and the options MATCH and COUNT, and add appends one entry to the reply.
//
// A scan goes from the last position to the first, and the cursor is how many are left. An entry only ever moves towards the
// first, so one that is there throughout is never missed. It may come twice, as it may in Redis.
func (t *table[V]) scan(args []string, add func(found []string, e entry[V]) []string) reply {
	cursor, err := strconv.ParseUint(args[0], 10, 64)
	if err != nil {
		return errors.New("ERR invalid cursor")
	}
	pattern, size := "*", 10
	for args = args[1:]; len(args) > 0; args = args[2:] {
		switch {
		case len(args) > 1 && strings.EqualFold(args[0], "match"):
			pattern = args[1]
		case len(args) > 1 && strings.EqualFold(args[0], "count"):
			if size, _ = strconv.Atoi(args[1]); size < 1 {
				return errSyntax
			}
		default:
			return errSyntax
		}
	}
	end := t.len()
	if cursor > 0 {
		end = int(min(cursor, uint64(end)))
	}
	start, found := max(0, end-size), []string{}
	for i := end - 1; i >= start; i-- {
		if e := t.entries[i]; matches(pattern, e.name) {
			found = add(found, e)
		}
	}
	return []reply{strconv.Itoa(start), found}
}

// matches reports whether a name fits a glob pattern. Slashes are replaced, because they are special to path.Match and not to Redis.
func matches(pattern, name string) bool {
	if pattern == "*" {
		return true
	}
	fits, _ := path.Match(strings.ReplaceAll(pattern, "/", "\x00"), strings.ReplaceAll(name, "/", "\x00")) // a malformed pattern fits nothing
	return fits
}
