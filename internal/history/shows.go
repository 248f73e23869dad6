package history

import (
	"context"
	"math"
	"slices"

	"freshet/internal/video"
	historystore "freshet/sinks/history"
	"freshet/sinks/shard"
)

// continueDepth is how many of a user's newest entries the continue-watching row is drawn from.
const continueDepth = 1000

// Guide answers the questions that need the catalogue as well as a history, such as which episode to play next.
type Guide struct {
	Service *Service
	Shards  *shard.Store
}

// Pick is what to play, and from where.
type Pick struct {
	VideoID    string `json:"video_id"`
	PositionMS int64  `json:"position_ms"`
	ShowID     string `json:"show_id,omitempty"`
	// TS is when the user last watched the show or the video, or 0.
	TS int64 `json:"ts,omitempty"`

	// other, if set, is another video of the same episode, to play if this one fails a filter.
	other *Pick
}

// Show answers a query from the entries of one show's episodes.
func (g *Guide) Show(ctx context.Context, user, show string, q historystore.Query) ([]video.Watch, error) {
	_, found, err := g.readShows(ctx, user, q, show)
	return latest(found), err
}

// readShows returns the episodes of each show, and the answer to a query from the user's entries for those episodes.
func (g *Guide) readShows(ctx context.Context, user string, q historystore.Query, shows ...string) (lists [][]video.Episode, found []video.Viewing, err error) {
	lists, err = g.Shards.Episodes(ctx, shows...)
	for _, list := range lists {
		for _, e := range list {
			q.Videos = append(q.Videos, e.ID)
		}
	}
	if err == nil && q.Videos != nil {
		found, err = g.Service.Viewings(ctx, user, q)
	}
	return lists, found, err
}

// Next returns what a user should play of each show, leaving out those with nothing left.
func (g *Guide) Next(ctx context.Context, user string, shows ...string) (map[string]Pick, error) {
	lists, found, err := g.readShows(ctx, user, historystore.Query{Limit: math.MaxInt, Completed: true}, shows...)
	if err != nil {
		return nil, err
	}
	watched := make(map[string]video.Viewing, len(found))
	for _, w := range found {
		watched[w.VideoID] = w
	}
	picks, now := map[string]Pick{}, g.Service.Now()
	for i, show := range shows {
		if pick, ok := next(lists[i], watched, now); ok {
			pick.ShowID = show
			picks[show] = pick
		}
	}
	return picks, nil
}

// Continue returns up to limit picks, most recently watched first: one per show or single video that is unfinished.
// If passes is not nil, a pick whose video fails it is left out.
func (g *Guide) Continue(ctx context.Context, user string, limit int, passes func(*shard.Entry) bool) ([]Pick, error) {
	row := []Pick{}
	seen := map[string]bool{}
	q := historystore.Query{Limit: limit, Completed: true}
	// Most rows come from the first few entries, and each entry costs a read of the catalogue.
	for read := 0; read < continueDepth && len(row) < limit; read += q.Limit {
		q.Limit = min(2*q.Limit, continueDepth-read)
		page, err := g.Service.Viewings(ctx, user, q)
		if err != nil {
			return nil, err
		}
		picks, err := g.resume(ctx, user, page, seen)
		if err == nil {
			picks, err = g.Passing(ctx, picks, passes)
		}
		if err != nil {
			return nil, err
		}
		row = append(row, picks...)
		if len(page) < q.Limit {
			break
		}
		q.After = historystore.After(page[len(page)-1])
	}
	return row[:min(limit, len(row))], nil
}

// resume returns what to play for each entry of a page. It skips the shows in seen, and adds the others to it.
func (g *Guide) resume(ctx context.Context, user string, page []video.Viewing, seen map[string]bool) ([]Pick, error) {
	ids := make([]string, len(page))
	for i, w := range page {
		ids[i] = w.VideoID
	}
	entries, err := g.Shards.Read(ctx, ids...)
	if err != nil {
		return nil, err
	}
	var picks []Pick
	var shows []string
	for i, w := range page {
		switch v := entries[i].Row.Video; {
		case v == nil, seen[v.ShowID]:
		case v.ShowID != "":
			seen[v.ShowID] = true
			picks, shows = append(picks, Pick{ShowID: v.ShowID}), append(shows, v.ShowID)
		case v.Enabled && v.Availability().Includes(g.Service.Now()) && w.Finished(v.DurationMS) == 0:
			picks = append(picks, Pick{VideoID: w.VideoID, PositionMS: w.PositionMS, TS: w.Last()})
		}
	}
	nexts, err := g.Next(ctx, user, shows...)
	for i, pick := range picks {
		if pick.ShowID != "" {
			picks[i] = nexts[pick.ShowID]
		}
	}
	return slices.DeleteFunc(picks, func(p Pick) bool { return p.VideoID == "" }), err
}

// Passing returns the picks whose videos pass a test, or all of them if it is nil. Of an episode that has several videos, it takes the first that passes.
func (g *Guide) Passing(ctx context.Context, picks []Pick, passes func(*shard.Entry) bool) (kept []Pick, _ error) {
	if passes == nil {
		return picks, nil
	}
	var ids []string
	for i := range picks {
		for pick := &picks[i]; pick != nil; pick = pick.other {
			ids = append(ids, pick.VideoID)
		}
	}
	entries, err := g.Shards.Read(ctx, ids...)
	passed := map[string]bool{}
	for i := range entries {
		passed[ids[i]] = entries[i].Row.Live() && passes(&entries[i])
	}
	for i := range picks {
		pick := &picks[i]
		for pick != nil && !passed[pick.VideoID] {
			pick = pick.other
		}
		if pick != nil {
			kept = append(kept, Pick{VideoID: pick.VideoID, PositionMS: pick.PositionMS, ShowID: picks[i].ShowID, TS: pick.TS})
		}
	}
	return kept, err
}
