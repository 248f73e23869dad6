package history

// This file has what a feed needs to know of a user.

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"freshet/internal/video"
	historystore "freshet/sinks/history"
)

// maxHidden is how many of a user's hidden videos are left out of their feed, the latest first.
const maxHidden = historystore.MaxLimit

// Watched returns the ids of up to limit videos that a user has played, finished or clicked, newest first, and of those that they have hidden.
func (s *Service) Watched(ctx context.Context, user string, limit int) (watched, hidden []string, _ error) {
	var lists [video.Everything][]video.Viewing
	group, ctx := errgroup.WithContext(ctx)
	for list, most := range [...]int{video.Positions: limit, video.SeenVideos: limit, video.HiddenVideos: maxHidden} {
		group.Go(func() (err error) {
			lists[list], err = s.newest(ctx, user, video.List(list), most)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, nil, err
	}
	all := slices.Concat(lists[video.Positions], lists[video.SeenVideos])
	slices.SortFunc(all, video.LastFirst)
	met := make(map[string]bool, len(all))
	for _, v := range all {
		if !met[v.VideoID] && len(watched) < limit {
			met[v.VideoID], watched = true, append(watched, v.VideoID)
		}
	}
	for _, v := range lists[video.HiddenVideos] {
		hidden = append(hidden, v.VideoID)
	}
	return watched, hidden, nil
}

// newest reads up to limit videos of a list, in as many pages as that takes.
func (s *Service) newest(ctx context.Context, user string, list video.List, limit int) (all []video.Viewing, _ error) {
	for q := (historystore.Query{List: list, Completed: true}); len(all) < limit; {
		q.Limit = min(limit-len(all), historystore.MaxLimit)
		page, err := s.Viewings(ctx, user, q)
		if err != nil {
			return nil, err
		}
		all = append(all, page...)
		if len(page) < q.Limit {
			break
		}
		q.After = historystore.After(page[len(page)-1])
	}
	return all, nil
}

// SetHidden hides a video from a user's feed, or takes that back. It wins over any earlier call, even one from a host whose clock is ahead.
func (s *Service) SetHidden(ctx context.Context, user, videoID string, hidden bool, now time.Time) error {
	stored, err := s.get(ctx, user, videoID)
	if err != nil {
		return err
	}
	mark, ts := video.Unhidden, max(now.UnixMilli(), stored.ErasedAt+1)
	if hidden {
		mark = video.Hidden
	}
	for _, w := range video.HiddenVideos.Of(stored.Watches) {
		ts = max(ts, w.TS+1)
	}
	return s.Put(ctx, user, mark.At(videoID, ts))
}
