package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"freshet/internal/ops/status"
	"freshet/internal/testing/testbed"
	"freshet/sinks/topics/checkpoints"
)

// uploads returns the log as its users' apps would have sent it. It moves the log by whole hours, to end within the last one.
func (r *recount) uploads(t *testing.T) (uploads []upload) {
	hour := time.Hour.Milliseconds()
	r.shift = (time.Now().UnixMilli() - slices.Max(r.ms)) / hour * hour
	var ids, listed int
	open := map[int64]*upload{}
	for i, user := range r.log.numbers(t, "user_id") {
		at, video := time.UnixMilli(r.ms[i]+r.shift), strconv.FormatInt(r.video[i], 10)
		u := open[user]
		add := func(name string, watchedMS int64, videos ...string) {
			ids++
			u.Batch = append(u.Batch, message{fmt.Sprint("m", ids), name, at, videos, watchedMS})
		}
		if u == nil {
			u = &upload{User: fmt.Sprint(user)}
			open[user] = u
			add("App Opened", 0)
		}
		// The impressions of one minute are one list.
		if list := slices.IndexFunc(u.Batch, func(m message) bool {
			return m.name == "Videos Shown" && m.at.Unix()/60 == at.Unix()/60 && !slices.Contains(m.videos, video)
		}); list >= 0 {
			u.Batch[list].videos = append(u.Batch[list].videos, video)
			listed++
		} else {
			add("Videos Shown", 0, video)
		}
		if i%5000 == 0 {
			add("Video Tapped", 0) // it names no video
		}
		if r.watch[i] > 0 {
			add("Video Watched", r.watch[i], video)
		}
		for j, n := range []int64{r.click[i], r.like[i], r.say[i]} {
			if n > 0 {
				add([]string{"Video Tapped", "Video Liked", "Comment Posted"}[j], 0, video)
			}
		}
		if len(u.Batch) >= 20 {
			uploads = append(uploads, *u)
			delete(open, user)
		}
	}
	for _, user := range slices.Sorted(maps.Keys(open)) {
		uploads = append(uploads, *open[user])
	}
	if listed < len(r.video)/200 {
		t.Fatalf("only %d impressions joined a list", listed)
	}
	return uploads
}

// tallyOf is what the status must say of uploads that are read at the given time.
func tallyOf(uploads []upload, now time.Time) (want checkpoints.Tally) {
	oldest := now.Truncate(time.Hour).Add(-167 * time.Hour)
	for _, u := range uploads {
		for _, m := range u.Batch {
			want.Read += m.events()
			switch {
			case m.name == "App Opened":
				want.Ignored++
			case len(m.videos) == 0:
				want.DeadLettered++
			case u.isRetry:
				want.Repeats += m.events()
			case m.at.Before(oldest):
				want.Expired += m.events()
			default:
				want.Counted += m.events()
			}
		}
	}
	return want
}

func TestKuairandFromAnSDKWithRetriesAndAWorkerKilled(t *testing.T) {
	for name, keyed := range map[string]bool{"keyed by user": true, "re-keyed": false} {
		t.Run(name, func(t *testing.T) {
			d, r := deployKuairand(t)
			d.Settings["window.max_panes"] = "20000" // many batches, so that the kill falls among them
			s := newSDKTopic(t, d, keyed)
			d.Run(importArgs("videos", testbed.Data(t, "kuairand/videos.csv"))...)
			uploads := withRetries(rand.New(rand.NewPCG(1, 2)), r.uploads(t))
			early := tallyOf(uploads, time.Now())

			// The last uploads come after the kill, so some retries reach another worker than their originals did.
			s.work("stats", "index", "history")
			doomed := s.work("aggregate")
			check(t, s.send(uploads[:len(uploads)*3/4]...))
			var got status.Status
			testbed.Eventually(t, func() error {
				if d.Get("/v1/status", &got); got.Events.Read < early.Read*2/5 {
					return fmt.Errorf("the worker has got to %+v", got.Events)
				}
				return nil
			})
			doomed.Kill()
			t.Logf("killed the worker after %d of %d events", got.Events.Read, early.Read)
			s.work("aggregate")
			s.work("aggregate")
			check(t, s.send(uploads[len(uploads)*3/4:]...))

			got = d.Wait()
			// If an hour began meanwhile, the events of the oldest one may have been counted or have expired.
			want := tallyOf(uploads, time.Now())
			aged := min(max(0, got.Events.Counted-want.Counted), early.Counted-want.Counted)
			want.Counted, want.Expired = want.Counted+aged, want.Expired-aged
			if got.Events.Tally != want || got.Events.Lag != 0 || want.Repeats < want.Read/12 {
				t.Errorf("the status has %+v, want %+v", got.Events, want)
			}
			t.Logf("%+v", want)
			r.compare(t, d)
		})
	}
}
