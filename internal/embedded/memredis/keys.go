package memredis

import (
	"errors"
	"math"
	"strconv"
	"strings"
)

// keyCommands are those on strings, on keys of any type, and on the whole database.
func keyCommands() map[string]command {
	return map[string]command{
		"get":      {(*DB).get, 1, 1, reads},
		"set":      {(*DB).set, 2, many, writes},
		"strlen":   {(*DB).strlen, 1, 1, reads},
		"del":      {(*DB).del, 1, many, writes},
		"unlink":   {(*DB).del, 1, many, writes},
		"exists":   {(*DB).exists, 1, many, reads},
		"type":     {(*DB).typeOf, 1, 1, reads},
		"rename":   {(*DB).rename, 2, 2, writes},
		"expire":   {func(db *DB, args []string) reply { return db.expire(args, 1000) }, 2, 2, writes},
		"pexpire":  {func(db *DB, args []string) reply { return db.expire(args, 1) }, 2, 2, writes},
		"pttl":     {(*DB).pttl, 1, 1, reads},
		"scan":     {(*DB).scan, 1, many, reads},
		"keys":     {(*DB).matching, 1, 1, reads},
		"dbsize":   {func(db *DB, _ []string) reply { return db.keys.len() }, 0, 0, reads},
		"flushall": {func(db *DB, _ []string) reply { db.keys = table[*item]{}; return ok }, 0, 1, writes},
		"ping":     {func(*DB, []string) reply { return status("PONG") }, 0, 0, reads},
		"time":     {(*DB).time, 0, 0, reads},
		"info":     {(*DB).info, 0, 1, reads},
	}
}

func (db *DB) get(args []string) reply {
	it := db.find(args[0])
	if it == nil {
		return nil
	} else if _, isString := it.value.(string); !isString {
		return errType
	}
	return it.value
}

func (db *DB) strlen(args []string) reply {
	r := db.get(args)
	if _, failed := r.(error); failed {
		return r
	}
	text, _ := r.(string)
	return len(text)
}

// set has the options NX, EX and PX.
func (db *DB) set(args []string) reply {
	it, onlyNew := &item{value: args[1]}, false
	for i := 2; i < len(args); i++ {
		switch option := strings.ToLower(args[i]); {
		case option == "nx":
			onlyNew = true
		case (option == "ex" || option == "px") && i+1 < len(args) && it.expires == 0:
			unit := int64(1)
			if option == "ex" {
				unit = 1000
			}
			i++
			var err error
			if it.expires, err = db.deadline(args[i], unit); err != nil {
				return err
			} else if it.expires <= db.now.UnixMilli() {
				return errors.New("ERR invalid expire time in 'set' command")
			}
		default:
			return errSyntax
		}
	}
	if onlyNew && db.find(args[0]) != nil {
		return nil
	}
	db.keys.put(args[0], it)
	return ok
}

// deadline returns the time that is some units from now. Both it and the unit are in milliseconds.
func (db *DB) deadline(units string, unit int64) (int64, error) {
	n, err := strconv.ParseInt(units, 10, 64)
	if err != nil || n > math.MaxInt64/2/unit {
		return 0, errInteger
	}
	return db.now.UnixMilli() + max(0, n)*unit, nil
}

func (db *DB) del(keys []string) reply {
	return count(keys, func(key string) bool { return db.find(key) != nil && db.keys.delete(key) })
}

func (db *DB) exists(keys []string) reply {
	return count(keys, func(key string) bool { return db.find(key) != nil })
}

func (db *DB) typeOf(args []string) reply {
	it := db.find(args[0])
	if it == nil {
		return status("none")
	}
	switch it.value.(type) {
	case *hash:
		return status("hash")
	case *set:
		return status("set")
	case *sortedSet:
		return status("zset")
	}
	return status("string")
}

func (db *DB) rename(args []string) reply {
	it := db.find(args[0])
	if it == nil {
		return errors.New("ERR no such key")
	}
	db.keys.delete(args[0])
	db.keys.put(args[1], it)
	return ok
}

func (db *DB) expire(args []string, unit int64) reply {
	at, err := db.deadline(args[1], unit)
	switch it := db.find(args[0]); {
	case err != nil:
		return err
	case it == nil:
		return 0
	case at <= db.now.UnixMilli():
		db.keys.delete(args[0])
	default:
		it.expires = at
	}
	return 1
}

func (db *DB) pttl(args []string) reply {
	switch it := db.find(args[0]); {
	case it == nil:
		return -2
	case it.expires == 0:
		return -1
	default:
		return int(it.expires - db.now.UnixMilli())
	}
}

func (db *DB) scan(args []string) reply {
	return db.keys.scan(args, func(found []string, e entry[*item]) []string {
		if db.find(e.name) == nil {
			return found
		}
		return append(found, e.name)
	})
}

func (db *DB) matching(args []string) reply {
	return db.scan([]string{"0", "match", args[0], "count", strconv.Itoa(math.MaxInt)}).([]reply)[1]
}

func (db *DB) time([]string) reply {
	return []string{strconv.FormatInt(db.now.Unix(), 10), strconv.Itoa(db.now.Nanosecond() / 1000)}
}

// info has no sections. The history store of every release knows the embedded Redis by the text of this refusal.
func (*DB) info(args []string) reply {
	return errors.New("section (" + strings.Join(args, "") + ") is not supported")
}
