package features_test

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"testing"

	"freshet/internal/features"
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/sinks/shard"
)

func same(t *testing.T, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func newStore(t *testing.T, shards int) *shard.Store {
	return shard.NewStore(testbed.Connect(t, testbed.Redis(t)), "freshet", shards)
}

// wantRecount compares an answer to everything with a plain recount.
func (w *world) wantRecount(t *testing.T, a features.Answer, minute int64) {
	t.Helper()
	on := w.settings.Features()
	for i, id := range everything.Videos {
		v := a.Videos[i]
		if v == nil || w.videos[id] == nil {
			same(t, id+" is unknown", v == nil, w.videos[id] == nil)
			continue
		}
		same(t, id, v.Row, w.videos[id])
		same(t, id, v.Stats.Counts, w.count(minute, func(e event) bool { return e.video == id }))
		for s := range on.Dimensions.Segments() {
			same(t, id+" on "+surfaces[s], v.Stats.Segments[s], w.count(minute, func(e event) bool { return e.video == id && e.surface == s }))
		}
	}
	for i, id := range everything.Authors {
		same(t, id, a.Authors[i].Stats.Counts, w.count(minute, func(e event) bool {
			return on.Authors && w.videos[e.video] != nil && w.videos[e.video].AuthorID == id
		}))
	}
	for i, id := range everything.Users {
		same(t, id, a.Users[i].Stats.Counts, w.count(minute, func(e event) bool { return on.Users && e.user == id }))
	}
}

// The stored totals hold only for a while, so the later minutes are added up from buckets.
func TestFeaturesEqualARecountAtAnyLaterMinute(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string]video.FeatureSettings{"all": allOptions, "none": {}, "a month": {Horizons: []string{"30d"}, Of: []string{"author"}}} {
		t.Run(name, func(t *testing.T) {
			w, single := newWorld(t, settings, 5), newWorld(t, settings, 1)
			for w, reader := range map[*world]*features.Reader{w: w.save(t, newStore(t, 5)), single: single.reader(single.shards[0])} {
				var a features.Answer // each read reuses the last one's memory
				for _, later := range []int64{0, 1, 40, 11 * 60, 9 * 24 * 60} {
					testbed.Check(t, reader.ReadInto(t.Context(), everything, now+later, &a))
					w.wantRecount(t, a, now+later)
				}
			}
		})
	}
}

func TestViewersAndProfiles(t *testing.T) {
	t.Parallel()
	w, q := newWorld(t, allOptions, 5), everything
	q.Profiles = true
	a, err := w.save(t, newStore(t, 5)).Read(t.Context(), q, now)
	testbed.Check(t, err)
	for _, v := range a.Videos[:worldVideos] {
		for h, got := range v.Stats.Viewers {
			viewers := map[string]bool{}
			for _, e := range w.events {
				if e.video == v.ID && e.kind == video.Play && e.minute >= video.HorizonStart(h, now) {
					viewers[e.user] = true
				}
			}
			same(t, "the viewers of "+v.ID, got, int64(len(viewers))) // so few are counted exactly
		}
	}
	for _, u := range a.Users {
		tags, authors := map[string]float64{}, map[string]float64{}
		for _, e := range w.events {
			if v, weight := w.videos[e.video], video.DefaultWeights[counters[e.kind]]; e.user == u.ID && v != nil && weight > 0 {
				authors[v.AuthorID] += weight
				for _, tag := range slices.Compact(slices.Clone(v.Tags)) {
					tags[tag] += weight
				}
			}
		}
		for _, list := range []struct {
			got  []features.Weighted
			want map[string]float64
		}{{u.Tags, tags}, {u.Authors, authors}} {
			got := map[string]float64{}
			for i, item := range list.got {
				got[item.Name] = item.Weight
				if i > 0 && item.Weight > list.got[i-1].Weight {
					t.Errorf("%s: %v is not heaviest first", u.ID, list.got)
				}
			}
			same(t, "the profile of "+u.ID, got, list.want)
		}
	}
}

func TestTheAuthorsOfVideosFollowThoseListedOnceEach(t *testing.T) {
	t.Parallel()
	w := newWorld(t, allOptions, 5)
	w.put(t, video.ImportedAuthorKind, "a1", `{"fans":7}`)
	reader := w.save(t, newStore(t, 5))
	got, err := reader.Read(t.Context(), features.Request{Videos: []string{"v1", "absent", "v2", "v8", "v3"}, Authors: []string{"a5", "a2"}, AuthorsOfVideos: true}, now)
	testbed.Check(t, err)
	want, err := reader.Read(t.Context(), features.Request{Authors: []string{"a5", "a2", "a1", "a3"}}, now)
	testbed.Check(t, err)
	same(t, "the authors", got.Authors, want.Authors)
	same(t, "the imported features", string(got.Authors[2].Imported), `{"fans":7}`)
}

func TestSinceIsTheLatestOfTheShards(t *testing.T) {
	f := video.Features{Authors: true, Users: true, Viewers: true}
	first := &shard.Head{Features: video.Kept{Authors: true, Summed: true, Since: map[string]int64{"authors": 0, "users": 50, "viewers": 70}}}
	second := &shard.Head{Features: first.Features}
	second.Features.Since = map[string]int64{"authors": 0, "users": 60}
	want := map[string]int64{"authors": 0, "users": 60, "viewers": now}
	same(t, "with an option that one shard lacks", features.Since(f, []*shard.Head{first, second}, now), want)

	second.Features.Summed, want = false, maps.Clone(want)
	want["authors"] = now
	same(t, "while a shard sums its authors", features.Since(f, []*shard.Head{first, second}, now), want)
}

func TestAnUnreadableValueFailsTheRead(t *testing.T) {
	t.Parallel()
	for _, key := range []string{"v1", video.KeyOf(video.AuthorKind, "a1"), video.KeyOf(video.UserKind, "u1"), video.KeyOf(video.ImportedAuthorKind, "a1")} {
		w := newWorld(t, allOptions, 1)
		w.shards[0].Put(shard.StatsPart, key, []byte("junk"))
		if _, err := w.reader(w.shards[0]).Read(t.Context(), everything, now); !errors.Is(err, shard.ErrDamaged) {
			t.Errorf("with junk for %s, a read gave %v", video.Describe(key), err)
		}
	}
}

// Values are decoded from a buffer that the next read overwrites.
func TestAnAnswerOutlivesLaterReads(t *testing.T) {
	t.Parallel()
	w, q := newWorld(t, allOptions, 1), everything
	w.put(t, video.ImportedVideoKind, "v1", `{"quality":0.5}`)
	q.Profiles = true
	reader := w.save(t, newStore(t, 1))
	var got [3]features.Answer
	for i := range got {
		testbed.Check(t, reader.ReadInto(t.Context(), q, now, &got[i]))
		_, err := reader.Read(t.Context(), features.Request{Users: everything.Users, Authors: everything.Authors}, now)
		testbed.Check(t, err)
	}
	want, err := w.reader(w.shards[0]).Read(t.Context(), q, now)
	testbed.Check(t, err)
	for _, a := range got {
		same(t, "the videos", a.Videos, want.Videos)
		same(t, "the users", a.Users, want.Users)
	}
}
