package history

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/health"
	"freshet/internal/kafka"
	"freshet/sinks/topics/stale"
)

// If a write reaches the archive but not Redis, the user's copy in Redis is stale, and Redis may come back with that
// copy still marked as loaded. So the write is acknowledged only after a note that names the user is in the stale topic.
// The history worker reads the note and unloads the user, even if the writing process has died. The writing process
// also remembers the user, so that its own reads never see the stale copy.
const (
	// maxStale bounds the users that a process remembers. Any others are unloaded by the worker alone.
	maxStale    = 100_000
	noteTimeout = 5 * time.Second
)

// LongestLoad is the upper limit of ReloadAfter. The stale topic keeps a note for longer than that, so a note is never
// deleted while the copy that it is about is still in Redis.
const LongestLoad = 30 * 24 * time.Hour

// userSet holds users to unload. Each call of add gives its users a new number, which shows if a user was added again
// while they were being unloaded.
type userSet struct {
	mu     sync.RWMutex
	users  map[string]int64
	latest int64
}

func (s *userSet) add(users []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.latest++
	for _, user := range users {
		if len(s.users) < maxStale || s.users[user] > 0 {
			s.users[user] = s.latest
		}
	}
}

func (s *userSet) all() map[string]int64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return maps.Clone(s.users)
}

// one returns the part of the set that is about one user, or nil if the user is not in it.
func (s *userSet) one(user string) map[string]int64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if n := s.users[user]; n > 0 {
		return map[string]int64{user: n}
	}
	return nil
}

// unloadListed unloads the listed users. It then removes them from the set, unless they were added again meanwhile.
func (s *Service) unloadListed(ctx context.Context, set *userSet, listed map[string]int64) error {
	if err := s.store.Unload(ctx, slices.Collect(maps.Keys(listed))...); err != nil {
		return err
	}
	set.mu.Lock()
	defer set.mu.Unlock()
	for user, n := range listed {
		if set.users[user] == n {
			delete(set.users, user)
		}
	}
	return nil
}

// unloadStale tries once a second to unload the users whose writes missed Redis, until ctx ends.
func (s *Service) unloadStale(ctx context.Context) {
	for health.Tick(ctx, time.Second) {
		_ = s.unloadListed(ctx, &s.stale, s.stale.all()) // after a failure the users stay in the set
	}
}

// unloadUnconfirmed unloads the users whose write to the archive failed, since the archive may have applied it anyway.
// It first waits until the archive answers for the user: while the archive is down, Redis has the only readable copy.
func (s *Service) unloadUnconfirmed(ctx context.Context) {
	for health.Tick(ctx, time.Second) {
		for user, n := range s.unconfirmed.all() {
			asking, cancel := context.WithTimeout(ctx, archiveTimeout)
			_, err := s.archive.Get(asking, user, "any")
			cancel()
			if err != nil || s.unloadListed(ctx, &s.unconfirmed, map[string]int64{user: n}) != nil {
				break
			}
		}
	}
}

// markStale records that a write for these users missed Redis. It fails only if Kafka does not take the note either.
func (s *Service) markStale(ctx context.Context, users []string, why error) error {
	if len(users) == 0 {
		return nil
	}
	s.counts.missed.Add(int64(len(users)))
	s.redisErr.Store(new(why))
	s.stale.add(users)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), noteTimeout)
	defer cancel()
	if err := s.log.Produce(ctx, stale.Notes(s.log.Topics.Stale, users)...); err != nil {
		return errors.Join(why, err)
	}
	return nil
}

// UnloadNoted removes from Redis the users that some records of the stale topic name, so that their next read loads them
// from the archive again. It passes each record that it cannot decode to unreadable, and stops if that returns an error.
func (s *Service) UnloadNoted(ctx context.Context, notes []*kgo.Record, unreadable func(*kgo.Record, error) error) error {
	users := map[string]bool{}
	for _, note := range notes {
		if why := stale.AddUsers(users, note); why != nil {
			if err := unreadable(note, why); err != nil {
				return err
			}
		}
	}
	return s.store.Unload(ctx, slices.Collect(maps.Keys(users))...)
}

// notesLookBack is how far back a process starts to read the stale topic, whose records name users with an outdated copy in
// Redis. Older records do not matter. Either another process has acted on them, or no process was running, and then the
// key by which Freshet notices failovers has expired, so that every user is loaded again anyway.
const notesLookBack = time.Minute

// followNotes unloads the users named in new records of the stale topic, but only on a Redis that forbids INFO.
//
// That is normally the history worker's job. But an earlier release treats such a Redis as down: it writes a note for
// every write, and its worker cannot unload anyone. If that worker owns the stale topic during an upgrade, this process
// would otherwise serve histories that lack those writes.
func (s *Service) followNotes(ctx context.Context, report health.Reporter) {
	defer report.Warn(nil)
	next := int64(-1)
	for since := time.Now().Add(-notesLookBack); health.Tick(ctx, time.Second); {
		if !s.store.UsesMarkers() {
			since = time.Now().Add(-notesLookBack)
		} else if err := s.readNotes(ctx, &next, since, report); ctx.Err() == nil {
			report.Warn(fmt.Errorf("writes that missed Redis in other processes may not show here: %w", err))
		}
	}
}

// readNotes acts on the stale topic from the offset next until an error, and advances next as it goes.
// If the topic does not have that offset, it starts at the time since.
func (s *Service) readNotes(ctx context.Context, next *int64, since time.Time, report health.Reporter) error {
	notes := kafka.Partition{Topic: s.log.Topics.Stale}
	start, end, err := s.log.Bounds(ctx, notes)
	if err != nil {
		return err
	}
	if *next < start || *next > end {
		recent, err := s.log.OffsetAt(ctx, notes, since)
		if err != nil {
			return err
		} else if recent < 0 {
			recent = end
		}
		*next = max(start, recent)
	}
	reader := s.log.Read(kafka.Positions{notes: *next})
	defer reader.Close()
	for {
		records, err := reader.Next(ctx, time.Second)
		if err != nil {
			return err
		}
		// A malformed note is ignored here, because the worker reports it.
		if err := s.UnloadNoted(ctx, records, func(*kgo.Record, error) error { return nil }); err != nil {
			return err
		}
		if len(records) > 0 {
			*next = records[len(records)-1].Offset + 1
		}
		report.Warn(nil)
	}
}
