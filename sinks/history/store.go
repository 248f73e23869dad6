// Package history is the format of watch history in Redis: for each video.List of a user that is loaded, a hash
// of entries and a sorted set by time. It is a copy of the archive, and any part of it may be lost at any moment.
// docs/history.md describes the keys.
package history

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/singleflight"

	"freshet/internal/video"
	"freshet/internal/wire"
)

const format = 1

// ErrNotLoaded means that Redis has no complete copy of a user's history that can be trusted.
var ErrNotLoaded = errors.New("the history is not loaded")

// Settings say what Redis keeps, and for how long.
type Settings struct {
	// MaxEntries is how many of a user's newest entries make their history. Delete markers count.
	MaxEntries int `koanf:"max_entries"`
	// Idle is how long a user stays loaded after their last read, at least.
	Idle time.Duration `koanf:"idle"`
	// ReloadAfter is the longest that one load is kept, however active the user.
	ReloadAfter time.Duration `koanf:"reload_after"`
	// Timeout is how long Redis has to answer one call.
	Timeout time.Duration `koanf:"redis_timeout"`
}

// Defaults returns the settings that hold unless the user says otherwise.
func Defaults() Settings {
	return Settings{MaxEntries: 50_000, Idle: 24 * time.Hour, ReloadAfter: 7 * 24 * time.Hour, Timeout: 2 * time.Second}
}

// Most returns how many of its newest entries make a list. Those that only the feed reads are shorter.
func (s Settings) Most(list video.List) int {
	if list == video.Positions {
		return s.MaxEntries
	}
	return min(s.MaxEntries, MaxLimit)
}

// Store reads and writes users' histories. It is safe for concurrent use.
type Store struct {
	settings       Settings
	master, reader redis.UniversalClient
	prefix         string
	renewals       chan renewal

	masters atomic.Pointer[masters]
	// changing is held while masters is replaced.
	changing   sync.Mutex
	confirming singleflight.Group
	// confirmedAll is set once every master has been heard from. A master that appears later is a new one.
	confirmedAll atomic.Bool
	counters     counters
}

// NewStore returns the store whose keys start with prefix. Reads go first to reader, which may be master.
func NewStore(s Settings, master, reader redis.UniversalClient, prefix string) *Store {
	store := &Store{settings: s, master: master, reader: reader, prefix: prefix, renewals: make(chan renewal, 4*chunkSize)}
	store.masters.Store(&masters{})
	return store
}

// keys returns those of the hash and the sorted set of one of a user's lists. A Cluster's hash tag ends at its first closing
// brace. The "u" keeps the tag from being empty, so all of a user's keys share a slot whatever the id holds.
func (s *Store) keys(user string, list video.List) []string {
	start := s.prefix + ":{u" + user + "}:" + [...]string{video.SeenVideos: "seen:", video.HiddenVideos: "hidden:"}[list]
	return []string{start + "h", start + "t"}
}

func (s *Store) hash(user string, list video.List) string { return s.keys(user, list)[0] }

func (s *Store) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, s.settings.Timeout)
}

func wrap(operation string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("redis: %s a history: %w", operation, err)
}

//go:embed lua
var lua embed.FS

func script(names ...string) *redis.Script {
	var source []byte
	for _, name := range names {
		text, _ := lua.ReadFile("lua/" + name + ".lua") // embedded, and run by every test
		source = append(source, text...)
	}
	return redis.NewScript(string(source))
}

var (
	beginScript    = script("prelude", "begin")
	fillScript     = script("prelude", "fill")
	mergeScript    = script("prelude", "merge")
	setStateScript = script("prelude", "setstate")
	pageScript     = script("page")
	markerScript   = script("marker")
)

// stateField is the field of a user's hash that holds their state. It is not UTF-8, so it cannot be a video's id. Because
// the state is in the same key as the entries, Redis cannot lose the entries and keep the state.
const stateField = "\xffs"

// state says how far a user's load has got. It is stored as "FORMAT REPLICATION_ID loading TOKEN" during the load, and as
// "FORMAT REPLICATION_ID RENEW UNTIL" after it.
type state struct {
	replicationID string
	loaded        bool
	// In epoch milliseconds: a read after renew extends the keys' time to live, but never past until.
	renew, until int64
}

func (s state) String() string {
	return fmt.Sprintf("%d %s %d %d", format, s.replicationID, s.renew, s.until)
}

// parseState reads a stored state. A malformed one is treated as that of a user who is not loaded.
func parseState(text string) (s state, err error) {
	version, text, _ := strings.Cut(text, " ")
	if n, _ := strconv.Atoi(version); n > format {
		return s, wire.CheckFormat("a history in Redis", n, format)
	}
	s.replicationID, text, _ = strings.Cut(text, " ")
	renew, until, _ := strings.Cut(text, " ")
	s.renew, err = strconv.ParseInt(renew, 10, 64)
	if err == nil {
		s.until, err = strconv.ParseInt(until, 10, 64)
	}
	s.loaded = err == nil
	return s, nil
}

// A cell is an entry's value: 6 bytes of time and 4 of position, big-endian. A delete marker has the greatest position. So
// comparing two cells as bytes agrees with video.Watch.Beats, as it does in the archive.
const (
	timeBytes = 6
	cellBytes = timeBytes + 4
	deleted   = 1<<32 - 1
)

func encodeCell(w video.Watch) []byte {
	t, p := w.TS, w.PositionMS
	if w.Deleted {
		p = deleted
	}
	return []byte{byte(t >> 40), byte(t >> 32), byte(t >> 24), byte(t >> 16), byte(t >> 8), byte(t), byte(p >> 24), byte(p >> 16), byte(p >> 8), byte(p)}
}

// decodeCell decodes a cell of cellBytes.
func decodeCell(id, cell string) video.Watch {
	w := video.Watch{VideoID: id, TS: bigEndian(cell[:timeBytes]), PositionMS: bigEndian(cell[timeBytes:])}
	if w.PositionMS == deleted {
		w.PositionMS, w.Deleted = 0, true
	}
	return w
}

func bigEndian(s string) (n int64) {
	for i := range len(s) {
		n = n<<8 | int64(s[i])
	}
	return n
}
