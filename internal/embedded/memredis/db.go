// Package memredis is the embedded Redis: one database in memory, served in version 2 of Redis's protocol.
//
// It has the commands that Freshet sends, with the options that Freshet uses, and runs Lua scripts. As in Redis, one command,
// transaction or script runs at a time. It has no replication, no eviction and no blocking commands.
package memredis

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// A reply is nil, an int, a string, a status, an error, a []string or a []reply.
type reply = any

// status is a reply such as OK, which the protocol tells apart from a string.
type status string

const ok = status("OK")

// The errors have Redis's texts, since clients go by their first word.
//
//nolint:staticcheck // so some are capitalised
var (
	errType    = errors.New("WRONGTYPE Operation against a key holding the wrong kind of value")
	errSyntax  = errors.New("ERR syntax error")
	errInteger = errors.New("ERR value is not an integer or out of range")
)

// DB is the data. It is safe for concurrent use.
type DB struct {
	mu   sync.Mutex
	keys table[*item]
	// now is the time at which the running command, transaction or script began. No key expires within one.
	now     time.Time
	scripts interpreter
	saved   saved
	// onlyUser is the string given to AdmitOnly.
	onlyUser atomic.Value
}

// item is what a key holds. Its value is a string, a *hash, a *set or a *sortedSet, and is never an empty collection.
type item struct {
	value any
	// expires is in Unix milliseconds, or 0 for never.
	expires int64
}

type (
	hash = table[string]
	set  = table[struct{}]
)

// New returns an empty database.
func New() *DB { return &DB{} }

// lock starts a command, a transaction or a script.
func (db *DB) lock() {
	db.mu.Lock()
	db.now = time.Now()
}

// command is one of Redis's commands. Its arguments do not include its name.
type command struct {
	run func(db *DB, args []string) reply
	// least and most bound the number of arguments.
	least, most int
	access      access
}

type access int

const (
	reads access = iota
	writes
	// scripting commands may not be called from a script.
	scripting
)

const many = 1 << 30

// commands are by name, in upper and in lower case. init fills the map, because the commands that run scripts refer back to it.
var commands = map[string]command{}

func init() {
	for _, group := range []map[string]command{keyCommands(), hashCommands(), setCommands(), sortedSetCommands(), scriptCommands()} {
		for name, c := range group {
			commands[name], commands[strings.ToUpper(name)] = c, c
		}
	}
}

// lookUp returns the command that a request names, if the request has the right number of arguments.
func lookUp(request []string) (command, error) {
	c, known := commands[request[0]]
	if !known {
		c, known = commands[strings.ToLower(request[0])]
	}
	if !known {
		return c, fmt.Errorf("ERR unknown command '%.64s': the embedded Redis has only those that Freshet uses", request[0])
	}
	if n := len(request) - 1; n < c.least || n > c.most {
		return c, errArguments(request[0])
	}
	return c, nil
}

func errArguments(name string) error {
	return fmt.Errorf("ERR wrong number of arguments for '%s' command", strings.ToLower(name))
}

// run runs a command. The caller has the lock.
func (db *DB) run(c command, args []string) reply {
	if c.access == writes {
		db.saved.note(args)
	}
	return c.run(db, args)
}

// find returns what a key holds, or nil. It deletes a key that has expired.
func (db *DB) find(key string) *item {
	it, _ := db.keys.get(key)
	if it != nil && it.expires != 0 && it.expires < db.now.UnixMilli() {
		db.keys.delete(key)
		return nil
	}
	return it
}

// deleteExpired frees the keys that have expired and that no command has asked for since.
func (db *DB) deleteExpired() {
	db.lock()
	defer db.mu.Unlock()
	for i := db.keys.len() - 1; i >= 0; i-- {
		if e := db.keys.entries[i]; e.value.expires != 0 {
			db.find(e.name)
		}
	}
}

// on makes a command from a function on the collection that the first argument names. The
// function gets an empty collection for a key that does not exist, and a key that it empties is deleted.
func on[C any, Pointer interface {
	*C
	len() int
}](access access, least, most int, run func(c Pointer, args []string) reply) command {
	return command{least: least, most: most, access: access, run: func(db *DB, args []string) reply {
		key, it := args[0], db.find(args[0])
		var c Pointer
		if it == nil {
			c = new(C)
		} else if c, _ = it.value.(Pointer); c == nil {
			return errType
		}
		r := run(c, args[1:])
		if it == nil && c.len() > 0 {
			db.keys.put(key, &item{value: c})
		} else if it != nil && c.len() == 0 {
			db.keys.delete(key)
		}
		return r
	}}
}

// count returns for how many of the names do reports true.
func count(names []string, do func(name string) bool) (n int) {
	for _, name := range names {
		if do(name) {
			n++
		}
	}
	return n
}
