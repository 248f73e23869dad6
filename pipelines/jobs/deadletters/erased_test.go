package deadletters

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"freshet/internal/testing/testbed"
	"freshet/sinks/archive/archivetest"
	"freshet/sinks/topics/deadletter"
)

func TestAnErasedUsersLettersAreNeitherShownNorReplayed(t *testing.T) {
	r := newRig(t)
	r.Archive = testbed.Archive(t)
	testbed.Eventually(t, func() error { return archivetest.Ping(t.Context(), r.Archive) })
	before := time.Now().Add(-time.Minute)
	by := func(user string, at time.Time, kind string) string {
		return fmt.Sprintf(`{"ts":%d,"user_id":%s,"video_id":"1","type":%q}`, at.UnixMilli(), user, kind)
	}
	shared := "[" + by("7", before, "view") + "," + by(`"ann"`, before, "view") + "]"
	r.send(
		letter("app/0/0", by("7", before, "view")), letter("app/0/1", by(`"7"`, before, "never known")),
		letter("app/0/2", `{"ts":"soon","user_id":7}`), letter("app/0/3", `{"user_id": "7", "video_id":"1","ty`),
		deadletter.Letter{Worker: "stats", Origin: "deltas/0/1#37", Value: []byte(`{"user_id":"7","features":{"age":30}}`)},
		letter("gone/0/0", by("7", before, "view")),
		letter("app/0/4#1", shared), letter("app/0/4#2", shared), letter("app/0/5", by(`"ann"`, before, "view")),
	)
	erased := time.Now().Add(5 * time.Millisecond)
	check(t, r.Archive.Erase(t.Context(), "7", erased.UnixMilli()))
	time.Sleep(10 * time.Millisecond)
	r.send(letter("app/0/6", by("7", before, "view")), letter("app/0/7", by("7", time.Now(), "view"))) // a late event, and a new one

	list := r.list(Filter{}, 100, true)
	var origins []string
	for _, l := range list.Items {
		origins = append(origins, l.Origin)
	}
	if got := strings.Join(origins, " "); got != "app/0/7 app/0/5 app/0/4#2" || list.Waiting != 3 {
		t.Errorf("the list has %s, and %d waiting", got, list.Waiting)
	}
	for _, origin := range []string{"app/0/0", "app/0/1", "app/0/2", "app/0/3", "gone/0/0", "deltas/0/1", "app/0/4#1", "app/0/4#2", "app/0/6"} {
		if l, err := r.Show(t.Context(), origin); err == nil || len(l.Raw) > 0 {
			t.Errorf("%s is shown: %+v", origin, l)
		}
	}
	if l, err := r.Show(t.Context(), "app/0/5"); err != nil || !strings.Contains(l.Value, "ann") {
		t.Errorf("another user's letter gives %+v, %v", l, err)
	}
	if got := r.replay(); got.Counted != 3 || got.Erased != 7 || got.StillBad != 0 {
		t.Errorf("%+v", got)
	}
	r.wantPlays(3)
}
