package history

import (
	"context"
	"time"

	"freshet/internal/video"
	"freshet/sinks/archive"
)

// Merge writes entries and marks to the archive and then to Redis. A position must be as video.Reported returns it.
// After an error some of them may have been written, and it is safe to write them all again.
func (s *Service) Merge(ctx context.Context, entries []archive.Entry) error {
	if len(entries) == 0 {
		return nil
	}
	if err := s.archive.Put(ctx, entries); err != nil {
		return err
	}
	byUser := map[string][]video.Watch{}
	for _, e := range entries {
		byUser[e.User] = append(byUser[e.User], e.Watch)
	}
	// The archive has the entries now, so Redis must get them even if the caller cancels.
	missed, why := s.store.Merge(context.WithoutCancel(ctx), byUser)
	return s.markStale(ctx, missed, why)
}

// Put is Merge for what one request says of one user.
func (s *Service) Put(ctx context.Context, user string, watches ...video.Watch) error {
	if err := s.checkClock(); err != nil {
		return err
	}
	defer waitOutMillisecond(time.Now())
	entries := make([]archive.Entry, len(watches))
	for i, w := range watches {
		entries[i] = archive.Entry{User: user, Watch: w}
	}
	err := s.Merge(ctx, entries)
	if err != nil {
		s.unconfirmed.add([]string{user})
	}
	return err
}

// Delete removes a video from a user's history, whatever its timestamps, and hides older writes that arrive later. It stays hidden if it is.
func (s *Service) Delete(ctx context.Context, user, videoID string, now time.Time) error {
	stored, err := s.get(ctx, user, videoID)
	if err != nil {
		return err
	}
	return s.Put(ctx, user, video.Watch{VideoID: videoID, TS: removalTime(now, stored), Deleted: true})
}

func (s *Service) get(ctx context.Context, user, videoID string) (archive.History, error) {
	return s.limiter.do(ctx, func() (archive.History, error) { return s.archive.Get(ctx, user, videoID) })
}

// Erase removes all of a user's entries and marks in the same way.
func (s *Service) Erase(ctx context.Context, user string, now time.Time) error {
	if err := s.checkClock(); err != nil {
		return err
	}
	defer waitOutMillisecond(time.Now())
	newest, err := s.limiter.do(ctx, func() (archive.History, error) { return s.archive.Load(ctx, user, video.Everything, 1) })
	if err != nil {
		return err
	}
	if err := s.archive.Erase(ctx, user, removalTime(now, newest)); err != nil {
		s.unconfirmed.add([]string{user})
		return err
	}
	if err := s.store.Unload(context.WithoutCancel(ctx), user); err != nil {
		return s.markStale(ctx, []string{user}, err)
	}
	return nil
}

// removalTime returns the timestamp for a delete or an erasure. That is now, unless a device with a fast clock gave the
// stored entry a later one.
func removalTime(now time.Time, stored archive.History) int64 {
	if len(stored.Watches) > 0 {
		return max(now.UnixMilli(), stored.Watches[0].TS)
	}
	return now.UnixMilli()
}

// waitOutMillisecond returns once the millisecond in which a write began is over. Otherwise the caller's next write could
// get the same default timestamp, and lose the tie.
func waitOutMillisecond(began time.Time) {
	time.Sleep(min(time.Millisecond, time.Until(time.UnixMilli(began.UnixMilli()+1))))
}
