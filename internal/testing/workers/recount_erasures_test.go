package workers

import (
	"context"
	"testing"
	"time"

	"freshet/internal/video"
	"freshet/sinks/archive"
)

// erasedUsers is an archive that has only erasures.
type erasedUsers struct {
	archive.Archive
	at map[string]int64
}

func (a erasedUsers) Get(_ context.Context, user, _ string) (archive.History, error) {
	return archive.History{ErasedAt: a.at[user]}, nil
}

func TestARecountLeavesOutAUserWhoWasErasedBeforeAnyFeatureWasOn(t *testing.T) {
	onRealOrVirtual(t, "", func(t *testing.T, base *rig) {
		r := newFeatureRig(base)
		r.setClock(10, 20)
		r.restart(video.FeatureSettings{}, true)
		r.happen(0,
			&modelEvent{ts: r.ago(50 * time.Minute), user: "gone", video: "1", kind: "play", page: "home"},
			&modelEvent{ts: r.ago(10 * time.Minute), user: "gone", video: "2", kind: "click", page: "home"},
			&modelEvent{ts: r.ago(50 * time.Minute), user: "stays", video: "1", kind: "play", page: "home"},
		)
		r.erased["gone"] = r.ago(30 * time.Minute) // no shard is told
		r.restart(allFeatures("home"), true)
		j := r.job(day)
		j.Archive = erasedUsers{at: r.erased}
		r.recounted(r.recount(j))
		r.wantModel(nil)
		if again := r.recount(j); again.Users != 0 {
			t.Errorf("a second recount corrected %d users", again.Users)
		}
	})
}
