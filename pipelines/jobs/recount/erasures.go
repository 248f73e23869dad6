package recount

import (
	"context"
	"errors"
	"maps"
	"slices"

	"freshet/internal/video"
	"freshet/pipelines/jobs/behaviour"
)

// errErased means that a pass has counted for a user whose erasure it did not know of.
var errErased = errors.New("the events have to be counted without those of erased users")

// earlyErasures are those from before a shard had any feature, of which only the archive knows. A job's passes share them.
type earlyErasures struct {
	// at has the time of each, by user. It does not change while the topics are read.
	at map[string]int64
	// asked has the shards whose users have been looked up. That is done once, or new erasures could repeat a pass for ever.
	asked map[int]bool
}

// checkErasures looks up the users whose counts the pass would change. It returns errErased if any of them was erased.
func (p *pass) checkErasures(ctx context.Context) error {
	if p.Archive == nil || !p.counted().Users {
		return nil
	}
	known, done := len(p.early.at), int64(0)
	for n, t := range p.targets {
		p.Progress("finding the erased users", done, int64(len(p.targets)))
		done++
		if p.early.asked[n] {
			continue
		}
		users := t.changedUsers(len(p.Counters))
		times, err := behaviour.ErasedAt(ctx, p.Archive, users)
		if err != nil {
			return err
		}
		for i, at := range times {
			if at > 0 {
				p.early.at[users[i]] = at
			}
		}
		p.early.asked[n] = true
	}
	if len(p.early.at) > known {
		return errErased
	}
	return nil
}

// changedUsers returns the users whose new counts differ from their old ones, and of whom the shard has no erasure.
func (t *target) changedUsers(width int) []string {
	users := map[string]bool{}
	for pane := range t.panes.All() {
		key := video.ParseKey(pane.Key)
		if key.Kind == video.UserKind && t.erased[string(key.ID)] == 0 && !slices.Equal(pane.Counts[:width], pane.Counts[width:]) {
			users[string(key.ID)] = true
		}
	}
	return slices.Collect(maps.Keys(users))
}
