package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"freshet/internal/health"
	"freshet/internal/kafka"
	"freshet/internal/testing/testbed"
)

const (
	audienceVideos = 24
	// spammed is the video that the bot works on.
	spammed = "3"
)

var counterOf = map[string]string{
	"Videos Shown": "exposure", "Video Tapped": "click", "Video Watched": "play", "Video Liked": "like", "Comment Posted": "comment", "Reply Posted": "comment",
}

// audience makes uploads, and knows what they add up to.
type audience struct {
	mu      sync.Mutex
	random  *rand.Rand
	made    int
	uploads []upload
}

// make returns n uploads whose messages are up to age old. One in ten is the bot's.
func (a *audience) make(n int, age time.Duration) []upload {
	a.mu.Lock()
	defer a.mu.Unlock()
	r, names, uploads := a.random, append(slices.Sorted(maps.Keys(counterOf)), "App Opened"), make([]upload, n)
	for i := range uploads {
		u := upload{User: fmt.Sprint("u", r.IntN(50)), Bot: r.IntN(10) == 0}
		for range 1 + r.IntN(8) {
			a.made++
			video := r.IntN(audienceVideos)
			m := message{id: fmt.Sprint("m", a.made), name: names[r.IntN(len(names))], videos: []string{strconv.Itoa(video)}}
			m.at = time.Now().Add(-time.Duration(r.Int64N(int64(age))))
			if m.name == "Video Watched" {
				m.watchedMS = 1 + r.Int64N(60_000)
			}
			switch {
			case m.name == "App Opened":
				m.videos = nil
			case u.Bot:
				m.videos = []string{spammed}
			case m.name == "Videos Shown":
				m.videos = append(m.videos, strconv.Itoa((video+1)%audienceVideos))
			}
			u.Batch = append(u.Batch, m)
		}
		uploads[i] = u
	}
	a.uploads = append(a.uploads, uploads...)
	return withRetries(r, uploads)
}

// sum adds up the messages of real users that name a video and pass a test.
func (a *audience) sum(id string, pass func(message) bool) map[string]int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	counts := map[string]int64{"exposure": 0, "click": 0, "play": 0, "like": 0, "comment": 0, "play_ms": 0}
	for _, u := range a.uploads {
		for _, m := range u.Batch {
			if !u.Bot && slices.Contains(m.videos, id) && pass(m) {
				counts[counterOf[m.name]]++
				counts["play_ms"] += m.watchedMS
			}
		}
	}
	return counts
}

func (a *audience) total(id string) map[string]int64 {
	return a.sum(id, func(message) bool { return true })
}

func (s *sdkTopic) addVideos() {
	for id := range audienceVideos {
		s.Post("/v1/videos", fmt.Sprintf(`{"id":"%d","author_id":"a"}`, id))
	}
}

// totals waits until all is counted, and returns each video's counts over 7 days.
func (s *sdkTopic) totals() stats {
	s.Wait()
	all := stats{}
	for id := range audienceVideos {
		var v item
		s.Get(fmt.Sprint("/v1/videos/", id), &v)
		all[v.ID] = v.Stats["7d"]
	}
	return all
}

// answers returns all that the API says of the counts, by route.
func (s *sdkTopic) answers() map[string]any {
	var recalled struct{ Items []item }
	s.Get("/v1/recall?sort=click_7d", &recalled)
	all := map[string]any{}
	for place, v := range recalled.Items {
		all[fmt.Sprint("place ", place)] = []any{v.ID, v.Stats["7d"]}
	}
	for id := range audienceVideos {
		path := fmt.Sprint("/v1/videos/", id)
		var v item
		s.Get(path, &v)
		all[path] = v.Stats
		for _, step := range []string{"/series?step=minute", "/series?step=hour"} {
			var series any
			s.Get(path+step, &series)
			all[path+step] = series
		}
	}
	return all
}

// written returns the ends of the topics that a recount writes to.
func (s *sdkTopic) written() kafka.Positions {
	ends, err := s.log.Ends(s.t.Context(), s.log.Topics.Replays, s.log.Topics.Deltas, s.log.Topics.Events, s.log.Topics.DeadLetters)
	check(s.t, err)
	return ends
}

var recountArgs = []string{"backfill", "--recount", "--since", "2h", "--json"}

type recountReport struct {
	Videos  int
	Largest []struct {
		Video string `json:"video_id"`
	}
}

func (s *sdkTopic) recount(args ...string) (report recountReport) {
	s.t.Helper()
	check(s.t, json.Unmarshal([]byte(s.Run(slices.Concat(recountArgs, args)...)), &report))
	return report
}

// interruptRecount kills a recount as soon as it has written something down, and reports whether it was still running.
func (s *sdkTopic) interruptRecount() bool {
	journal := kafka.Partition{Topic: s.log.Topics.Replays}
	before, p := s.written()[journal], s.Spawn(recountArgs...)
	for end := before; end == before && p.Alive() == nil; {
		var err error
		_, end, err = s.log.Bounds(s.t.Context(), journal)
		check(s.t, err)
	}
	p.Kill()
	return strings.Contains(fmt.Sprint(p.Wait()), "killed")
}

// watchCorrection reads the videos until ctx ends. Each count must stay between its wrong and its right value, give or
// take the live traffic and the dead letters that are replayed first. One that was right must never fall.
func (s *sdkTopic) watchCorrection(ctx context.Context, a *audience, wrong, right, waiting stats) error {
	last := maps.Clone(wrong)
	for health.Sleep(ctx, 10*time.Millisecond) {
		for id := range wrong {
			var v item
			if err := s.TryGet("/v1/videos/"+id, &v); err != nil {
				return err
			}
			sent := a.total(id)
			for name, got := range v.Stats["7d"] {
				was, due := wrong[id][name], right[id][name]
				low, high := min(was, due), max(was+waiting[id][name], due)+sent[name]-due
				if was == due && waiting[id][name] == 0 {
					low = last[id][name]
				}
				if got < low || got > high {
					return fmt.Errorf("a reader saw %s %d for video %s, want %d to %d", name, got, id, low, high)
				}
			}
			last[id] = v.Stats["7d"]
		}
	}
	return nil
}

func TestARecountGivesWhatANewDeploymentGives(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ keyed, hadIDs bool }{
		"keyed by user": {true, true}, "re-keyed": {false, true}, "re-keyed only since the correction": {false, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			correctAnHour(t, c.keyed, c.hadIDs)
		})
	}
}

func correctAnHour(t *testing.T, keyed, hadIDs bool) {
	s, a := newSDKTopic(t, testbed.Deploy(t, nil), keyed), &audience{random: rand.New(rand.NewPCG(3, 4))}
	s.addVideos()
	s.work("stats", "index")

	// The wrong mapping counts the bot, takes likes for clicks and seconds for milliseconds, and knows no comments.
	mistakes := []string{"drop_if:", "#", "Liked: like", "Liked: click", "play_unit: s", "play_unit: ms", ", Reply Posted: comment", ""}
	if !hadIDs {
		mistakes = append(mistakes, "event_id: messageId, ", "", "rekey: true", "rekey: false")
	}
	halfRight := strings.NewReplacer(mistakes...).Replace(s.mapping())
	s.configure(strings.Replace(halfRight, ", Comment Posted: comment", "", 1))
	counting := s.work("aggregate", "history")
	sent := a.make(1500, time.Hour)
	check(t, s.send(sent...))
	s.Wait()
	s.configure(halfRight)
	if _, err := s.Try("deadletters", "replay"); !strings.Contains(fmt.Sprint(err), "still bad") {
		t.Fatalf("a replay that cannot read the replies gave %v", err)
	}
	check(t, counting.Stop())
	s.configure(s.mapping())
	s.work("aggregate", "history")

	wrong, right, waiting := s.totals(), stats{}, stats{}
	for id := range wrong {
		right[id], waiting[id] = a.total(id), a.sum(id, func(m message) bool { return m.name == "Reply Posted" })
		if wrong[id]["like"] != 0 || wrong[id]["comment"] == 0 || right[id]["like"] == 0 {
			t.Fatalf("under the wrong mapping video %s has %v, and should have %v", id, wrong[id], right[id])
		}
	}

	before := s.written()
	report := s.recount("--dry-run")
	if report.Videos != audienceVideos || len(report.Largest) == 0 || report.Largest[0].Video != spammed {
		t.Errorf("the dry run reports %+v, want all videos, and %s first", report, spammed)
	}
	if after := s.written(); !maps.Equal(after, before) {
		t.Errorf("the dry run moved the topics' ends from %v to %v", before, after)
	}

	report, wrong["5"], waiting["5"] = s.recount("--video", "5"), right["5"], nil
	if got := s.totals(); report.Videos != 1 || !got.equal(wrong) {
		t.Fatalf("a recount of video 5 reports %+v, and leaves\n%v, want\n%v", report, got, wrong)
	}

	stopReading := testbed.Go(t, func(ctx context.Context) error { return s.watchCorrection(ctx, a, wrong, right, waiting) })
	stopSending := testbed.Go(t, func(ctx context.Context) (err error) {
		for err == nil && health.Sleep(ctx, 40*time.Millisecond) {
			live := a.make(4, 30*time.Minute)
			sent, err = append(sent, live...), s.send(live...)
		}
		return err
	})
	if killed := []bool{s.interruptRecount(), s.interruptRecount(), s.interruptRecount()}; !slices.Contains(killed, true) {
		t.Error("every recount ended before it could be killed")
	}
	s.recount()
	if report := s.recount(); report.Videos != 0 {
		t.Errorf("a second recount reports %+v", report)
	}
	check(t, stopSending())
	for id, got := range s.totals() {
		if want := a.total(id); !maps.Equal(got, want) {
			t.Errorf("video %s has %v, want %v", id, got, want)
		}
	}
	check(t, stopReading())
	s.Run("verify")

	fresh := newSDKTopic(t, testbed.Deploy(t, nil), keyed)
	fresh.addVideos()
	check(t, fresh.send(sent...))
	fresh.work("aggregate", "stats", "index", "history")
	fresh.Wait()
	check(t, sameAnswers(s, fresh))
}

// sameAnswers compares two deployments within one minute, since the answers move with the clock.
func sameAnswers(s, fresh *sdkTopic) (err error) {
	minute := time.Now().Truncate(time.Minute)
	got, want := s.answers(), fresh.answers()
	if !minute.Equal(time.Now().Truncate(time.Minute)) {
		return sameAnswers(s, fresh)
	}
	for route := range want {
		if !reflect.DeepEqual(got[route], want[route]) {
			err = errors.Join(err, fmt.Errorf("%s has %v, and in a new deployment %v", route, got[route], want[route]))
		}
	}
	return err
}
