//go:build upgrade

package upgrade

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"freshet/internal/testing/testbed"
)

// TestFirstIndex searches an index that the release has made and still writes, and then replaces it.
func TestFirstIndex(t *testing.T) {
	eachRelease(t, func(t *testing.T, release release) {
		t.Run("embedded", func(t *testing.T) {
			t.Parallel()
			newRig(t, release, fromHTTP).replaceFirstIndex()
		})
		if testbed.Real {
			t.Run("servers", func(t *testing.T) {
				t.Parallel()
				newRig(t, release, fromMySQL).replaceFirstIndex()
			})
		}
	})
}

func (r *rig) replaceFirstIndex() {
	old := r.released().host()
	videos := []*video{r.video("v01"), r.video("v02"), r.video("v03")}
	videos[0].Title, videos[1].Title, videos[2].Title = "Café de Léon", "Café noir", "Leon"
	old.putVideos(videos...)
	old.Run("status", "--wait", "--timeout", patience.String())

	only := func(id string) object { return object{"items": []object{{"id": id}}} }
	byEpisode := "/v1/recall?filter=" + url.QueryEscape("episode == 2")
	firstAnswers := answers{"/v1/recall?q=leon": only("v03"), "/v1/recall?q=caf%C3%A9&exclude=v02&limit=1": only("v01")}
	fresh := r.upgraded().run("serve")
	fresh.expect("the new build searches the release's index", firstAnswers)
	if got := fresh.get(byEpisode); got.code != http.StatusConflict || !strings.Contains(string(got.body), "freshet reindex") {
		r.t.Errorf("a filter on a field that the index lacks gave %d %s", got.code, got.body)
	}
	if r.real() {
		if _, err := fresh.Try("reindex"); err == nil || !strings.Contains(err.Error(), "is of the first release") {
			r.t.Fatalf("a reindex beside the release gave %v", err)
		}
	}

	check(r.t, fresh.Stop())
	check(r.t, old.Stop())
	fresh.host()
	r.eventually("warning of the reindex", func() error { return fresh.statusSays("a reindex is due", true) })
	fresh.expect("the new build runs alone", firstAnswers)
	fresh.expectResult(nothingLost, "verify", "--timeout", patience.String())

	fresh.Run("reindex", "--timeout", patience.String())
	fresh.expect("the index is rebuilt", answers{
		byEpisode: only("v02"), "/v1/recall?q=leon&sort=relevance": object{"items": []object{{"id": "v03"}, {"id": "v01"}}},
	})
	r.eventually("ending the warning", func() error { return fresh.statusSays("a reindex is due", false) })

	if r.real() { // the way back, as docs/upgrading.md gives it
		fresh.Run("reindex", "--rollback", "--timeout", patience.String())
		fresh.Run("reindex", "--drop-old")
		check(r.t, fresh.Stop())
		old.run().Run("verify", "--timeout", patience.String())
		old.expect("the release has its index back", answers{"/v1/recall?q=leon": only("v03")})
	}
}

func (n *node) statusSays(text string, want bool) error {
	out, err := n.Try("status")
	if err == nil && strings.Contains(out, text) != want {
		return fmt.Errorf("the status is:\n%s", out)
	}
	return err
}
