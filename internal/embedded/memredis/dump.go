package memredis

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
)

// A dump is a gzip stream of requests in Redis's protocol. The first names the format and gives the label, and the others rebuild the keys.
const dumpFormat = "freshet-redis-1"

const (
	// entriesPerRequest bounds the requests in a dump.
	entriesPerRequest = 1000
	// A dump is stale once the writes since it come to a share of its size, which bounds the work that goes into dumps, and to a minimum.
	staleShare, staleMinimum = 4, 10_000
)

// ErrOtherLabel means that a dump was made under another label, or in another format.
var ErrOtherLabel = errors.New("the dump was made under other settings")

// saved tracks how far the last dump is behind.
type saved struct {
	// prefix starts the keys that are dumped.
	prefix string
	// size is the number of arguments in the dump, and written of those in the writes to its keys since.
	size, written int
}

// note counts the arguments of a command that writes.
func (s *saved) note(args []string) {
	if len(args) > 0 && strings.HasPrefix(args[0], s.prefix) {
		s.written += len(args)
	}
}

// DumpOnly limits dumps to the keys that start with a prefix.
func (db *DB) DumpOnly(prefix string) {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.saved.prefix = prefix
}

// DumpIsStale reports whether enough has been written since the last Dump or Restore to be worth another Dump.
func (db *DB) DumpIsStale() bool {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.saved.written >= max(staleMinimum, db.saved.size/staleShare)
}

// Dump returns the keys as they are at one instant, without those that would expire. Other
// commands wait only while the keys are listed, and not while they are encoded and compressed.
func (db *DB) Dump(label string) []byte {
	var dump bytes.Buffer
	var encoded []byte
	size := 0
	w, _ := gzip.NewWriterLevel(&dump, gzip.BestSpeed) // the level is valid
	for _, request := range db.requests([]string{dumpFormat, label}) {
		encoded = appendReply(encoded[:0], request)
		size += len(request)
		_, _ = w.Write(encoded) // it writes to memory
	}
	_ = w.Close()
	db.mu.Lock()
	defer db.mu.Unlock()
	db.saved.size = size
	return dump.Bytes()
}

// requests returns the given request, and then those that would rebuild the keys. They share their strings with the database.
func (db *DB) requests(first []string) [][]string {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.saved.written = 0
	all := [][]string{first}
	for _, e := range db.keys.entries {
		if e.value.expires != 0 || !strings.HasPrefix(e.name, db.saved.prefix) {
			continue
		}
		switch value := e.value.value.(type) {
		case string:
			all = append(all, []string{"set", e.name, value})
		case *hash:
			all = appendRequests(all, "hset", e.name, value.entries, appendField)
		case *set:
			all = appendRequests(all, "sadd", e.name, value.entries, func(args []string, e entry[struct{}]) []string { return append(args, e.name) })
		case *sortedSet:
			for _, block := range value.order {
				all = appendRequests(all, "zadd", e.name, block, func(args []string, m member) []string { return append(args, formatScore(m.score), m.name) })
			}
		}
	}
	return all
}

func appendRequests[E any](all [][]string, command, key string, entries []E, add func([]string, E) []string) [][]string {
	for some := range slices.Chunk(entries, entriesPerRequest) {
		request := append(make([]string, 0, 2+2*len(some)), command, key)
		for _, e := range some {
			request = add(request, e)
		}
		all = append(all, request)
	}
	return all
}

// Restore fills an empty database from a dump that has the given label. After an error the database is still empty.
func (db *DB) Restore(dump []byte, label string) error {
	db.lock()
	defer db.mu.Unlock()
	err := db.restore(dump, label)
	if err != nil {
		db.keys = table[*item]{}
	}
	return err
}

func (db *DB) restore(dump []byte, label string) error {
	// The checksum comes last, so a first pass checks it before anything in the dump is believed.
	unpacked, err := gzip.NewReader(bytes.NewReader(dump))
	if err != nil {
		return err
	}
	if _, err := io.Copy(io.Discard, unpacked); err != nil {
		return err
	} else if err := unpacked.Reset(bytes.NewReader(dump)); err != nil {
		return err
	}
	r := bufio.NewReaderSize(unpacked, 64<<10)
	if first, err := readRequest(r, loggedIn); err != nil || !slices.Equal(first, []string{dumpFormat, label}) {
		return ErrOtherLabel
	}
	for size := 0; ; {
		request, err := readRequest(r, loggedIn)
		if err == io.EOF {
			db.saved.size, db.saved.written = size, 0
			return nil
		} else if err != nil {
			return err
		}
		size += len(request)
		c, err := lookUp(request)
		if err == nil {
			err, _ = c.run(db, request[1:]).(error)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", request[0], err)
		}
	}
}
