package history

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"freshet/internal/health"
	"freshet/internal/video"
	"freshet/sinks/archive"
	historystore "freshet/sinks/history"
)

const (
	// loadAttempts is how many times one read loads a user, if Redis loses the user again after each load.
	loadAttempts = 3
	// archiveTimeout bounds a load's read of the archive, so that it ends before the load's token in Redis expires.
	archiveTimeout = historystore.LoadFor * 2 / 3
)

// archiveError means that a load failed because of the archive, so falling back to the archive would not help.
type archiveError struct{ error }

func (e archiveError) Unwrap() error { return e.error }

// Read returns the latest position in each video that a query picks.
func (s *Service) Read(ctx context.Context, user string, q historystore.Query) ([]video.Watch, error) {
	q.Completed = false
	viewings, err := s.Viewings(ctx, user, q)
	return latest(viewings), err
}

func latest(viewings []video.Viewing) []video.Watch {
	found := slices.Grow([]video.Watch(nil), len(viewings))
	for _, v := range viewings {
		w, _ := v.Latest() // a query leaves out those that have none
		found = append(found, w)
	}
	return found
}

// Viewings answers a query: from Redis, after loading the list if need be, or from the archive if Redis cannot.
func (s *Service) Viewings(ctx context.Context, user string, q historystore.Query) ([]video.Viewing, error) {
	found, err := s.readRedis(ctx, user, q)
	if _, final := errors.AsType[archiveError](err); err != nil && !final && !health.IsPermanent(err) && ctx.Err() == nil {
		s.redisErr.Store(new(err))
		found, err = s.readArchive(ctx, user, q)
	}
	if s.settings.Retention > 0 {
		oldest := time.Now().Add(-s.settings.Retention).UnixMilli()
		found = slices.DeleteFunc(found, func(v video.Viewing) bool { return v.Last() <= oldest })
	}
	return found, err
}

func (s *Service) readRedis(ctx context.Context, user string, q historystore.Query) (found []video.Viewing, err error) {
	if stale := s.stale.one(user); stale == nil {
		found, err = s.store.Read(ctx, user, q)
	} else if err = s.unloadListed(ctx, &s.stale, stale); err == nil {
		err = historystore.ErrNotLoaded
	}
	// Concurrent requests share one load, but each then reads Redis for itself. That way each sees the writes that were
	// acknowledged after the load began and before the request did.
	for n := 0; n < loadAttempts && errors.Is(err, historystore.ErrNotLoaded); n++ {
		select {
		case done := <-s.loads.DoChan(string(rune(q.List))+user, func() (any, error) { return s.hydrate(context.WithoutCancel(ctx), user, q.List) }):
			if err = done.Err; err == nil {
				found, err = s.store.ReadMaster(ctx, user, q, done.Val.(string))
			}
		case <-ctx.Done():
			return nil, archiveError{errors.Join(errors.New("the history was not loaded in time"), ctx.Err())}
		}
	}
	return found, err
}

// hydrate loads one of a user's lists into Redis, or waits while another process does. It returns the master's replication id.
func (s *Service) hydrate(ctx context.Context, user string, list video.List) (string, error) {
	return s.store.Load(ctx, user, list, func() (int64, []video.Watch, error) {
		ctx, cancel := context.WithTimeout(ctx, archiveTimeout)
		defer cancel()
		h, err := s.limiter.do(ctx, func() (archive.History, error) { return s.archive.Load(ctx, user, list, s.settings.Most(list)) })
		if err != nil {
			return 0, nil, archiveError{err}
		}
		s.counts.loads.Add(1)
		return h.ErasedAt, list.Of(h.Watches), nil
	})
}

func (s *Service) readArchive(ctx context.Context, user string, q historystore.Query) ([]video.Viewing, error) {
	h, err := s.limiter.do(ctx, func() (archive.History, error) {
		if len(q.Videos) == 1 {
			return s.archive.Get(ctx, user, q.Videos[0])
		}
		return s.archive.Load(ctx, user, q.List, s.settings.Most(q.List))
	})
	if err != nil {
		return nil, err
	}
	s.counts.fallbacks.Add(1)
	return q.Pick(q.List.Of(h.Watches)), nil
}

// queuePerSlot is how many reads may wait for each one that the archive is serving.
const queuePerSlot = 16

var errBusy = errors.New("too many reads are waiting for the archive; see history.max_loads")

// limiter bounds the concurrent reads of the archive, so that an outage of Redis does not overload the archive too.
type limiter struct {
	slots   chan struct{}
	entered atomic.Int64
}

func (l *limiter) do(ctx context.Context, read func() (archive.History, error)) (archive.History, error) {
	defer l.entered.Add(-1)
	if l.entered.Add(1) > int64((1+queuePerSlot)*cap(l.slots)) {
		return archive.History{}, errBusy
	}
	select {
	case l.slots <- struct{}{}:
		defer func() { <-l.slots }()
		return read()
	case <-ctx.Done():
		return archive.History{}, errBusy
	}
}
