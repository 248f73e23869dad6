package cassandra

import (
	"fmt"
	"math"
	"time"

	"freshet/internal/video"
)

// These are in seconds.
const (
	// hour is the step in which entries expire.
	hour = 3600
	// lastExpiry, in January 2038, is the latest that Cassandra 4 can store, and Cassandra 5 until its
	// storage_compatibility_mode is raised. It is also the latest time that a request can state.
	lastExpiry = math.MaxInt32 - 1
	// clockRoom allows for a server's clock being ahead of ours.
	clockRoom = 24 * hour
)

// expiry is how a write says when its cells expire: ttl seconds after the epoch second from, or after the write if that is 0.
// The zero expiry means never.
//
// If two expiring cells have the same timestamp, Cassandra prefers the later expiry and then the shorter TTL, before it
// compares the bytes (Cells.resolveRegular). With a TTL counted from the server's clock, the last write would win such a
// tie, and a replay would undo a delete. So each request tells Cassandra that the current time is the start of its entries'
// hour. Entries with equal times then get equal expiries and TTLs, and a delete marker never expires before the entry that
// it hides.
type expiry struct{ from, ttl int64 }

// seenFor is how long the mark of a click is kept, at most. A user has far more of those than positions, and every load reads them.
const seenFor = 90 * 24 * time.Hour

// expiryOfWatch is expiryOf for an entry or a mark.
func (s Settings) expiryOfWatch(w video.Watch, now time.Time) (x expiry, keep bool, err error) {
	short := Settings{Retention: seenFor}
	if mark, _ := w.Mark(); mark != video.Seen || s.Retention > 0 && s.Retention <= seenFor || short.capped(now) {
		return s.expiryOf(w.TS, now)
	}
	x, keep, err = short.expiryOf(w.TS, now)
	if s.Retention == 0 { // the protocol then cannot state a time, which does no harm, since marks that tie are equal
		x = expiry{ttl: x.from + x.ttl - now.Unix()}
	}
	return x, keep, err
}

func (s Settings) ttl() int64 { return int64(s.Retention/time.Second) + hour }

// capped reports whether the retention, counted from now, comes too near lastExpiry.
func (s Settings) capped(now time.Time) bool {
	return s.Retention > 0 && now.Unix()+s.ttl()+clockRoom > lastExpiry
}

// expiryOf returns the expiry of an entry with the given time in milliseconds, or false if that has passed.
func (s Settings) expiryOf(ts int64, now time.Time) (x expiry, keep bool, err error) {
	if s.Retention == 0 {
		return x, true, nil
	}
	x = expiry{from: ts / 1000 / hour * hour, ttl: s.ttl()}
	if x.from+x.ttl <= now.Unix() {
		return x, false, nil
	}
	if now.Unix()+clockRoom > lastExpiry {
		return x, false, fmt.Errorf("cassandra.retention cannot be used from %s on: set it to 0s", day(lastExpiry-clockRoom))
	}
	if s.capped(now) {
		// Cassandra refuses a TTL that passes the limit by its own clock, whatever time the request states.
		// So state a time just before the expiry, with a short TTL. Expiring a second early makes a replay
		// lose its tie with a write from before the cap, which its shorter TTL would otherwise win.
		x = expiry{from: min(x.from+x.ttl-1, lastExpiry) - hour, ttl: hour}
	}
	return x, true, nil
}

// CheckRetention returns an error if entries that are written now will expire before the retention has passed.
func (s Settings) CheckRetention(now time.Time) error {
	if !s.capped(now) {
		return nil
	}
	return fmt.Errorf("cassandra.retention of %v reaches past %s, the last day on which a cell can expire, so new entries expire on that day: "+
		"lower it, or set it to 0s to keep them for ever", s.Retention, day(lastExpiry))
}

// CheckRetention is Settings.CheckRetention for the history service, which has the archive but not its settings.
func (a *Archive) CheckRetention(now time.Time) error { return a.settings.CheckRetention(now) }

func day(second int64) string { return time.Unix(second, 0).UTC().Format(time.DateOnly) }
