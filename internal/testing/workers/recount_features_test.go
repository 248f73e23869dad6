package workers

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/pipelines/jobs/recount"
	"freshet/sinks/shard"
	"freshet/sinks/topics/deltas"
	"freshet/sources/events"
	"freshet/window"
)

var recountSeeds = flag.Uint64("recount-seeds", 4, "how many seeds the random recounts and checks of features have")

const day = 24 * time.Hour

func allFeatures(surfaces ...string) video.FeatureSettings {
	return video.FeatureSettings{
		Horizons: []string{"30d", "all"}, Dimensions: map[string][]string{"surface": surfaces}, Of: []string{"author", "user"}, Viewers: true,
	}
}

// featureRig is a rig with a plain model of the figures that its shards should have.
type featureRig struct {
	*rig
	stop   func()
	sent   []*modelEvent
	erased map[string]int64
}

// modelEvent is an event, and what it has been counted in.
type modelEvent struct {
	ts                      int64
	user, video, kind, page string

	counted, forUser, asViewer bool
	segment                    string
}

func newFeatureRig(r *rig) *featureRig {
	r.startIndex()
	for id := range 6 {
		r.put(fmt.Sprint(id), fmt.Sprint("a", id%2))
	}
	return &featureRig{rig: r, stop: func() {}, erased: map[string]int64{}}
}

// restart starts aggregate and stats anew. The mended mapping drops the bot and the spam, and reads a view as a play.
func (r *featureRig) restart(s video.FeatureSettings, mended bool) {
	r.stop()
	r.stats.FeatureSettings, r.mapping = s, events.Mapping{Attrs: map[string]string{"surface": "page"}}
	if mended {
		r.mapping.DropIf, r.mapping.TypeValues = `user_id == "bot" || attrs.surface == "spam"`, map[string]string{"view": "play"}
	}
	w := r.aggregator(r.log)
	w.Topics, w.Features = r.bothTopics(), s.Features()
	stopAggregate, stopStats := testbed.Go(r.t, w.Run), r.startStats()
	r.stop = func() { check(r.t, errors.Join(stopAggregate(), stopStats())) }
	r.each(func(head *shard.Head) bool { return head.Features.Counts(s.Features().Options()) && !head.Saved.Urgent })
}

// each waits until the head of every shard passes a test.
func (r *featureRig) each(passes func(*shard.Head) bool) {
	r.t.Helper()
	testbed.Eventually(r.t, func() error {
		states, err := r.store.States(r.t.Context())
		for n := range states {
			if head := &states[n].Head; head.Phase != shard.Ready || !passes(head) {
				return fmt.Errorf("shard %d has the head %+v", n, head)
			}
		}
		return err
	})
}

// count decides what an event counts in under the present settings.
func (r *featureRig) count(e *modelEvent) {
	f, mended := r.stats.Features(), r.mapping.DropIf != ""
	e.counted = !f.Reach().Expired(window.Minute(e.ts), window.Minute(r.now().UnixMilli())) &&
		(mended && e.user != "bot" && e.page != "spam" || !mended && e.kind != "view")
	e.forUser, e.asViewer, e.segment = f.Users, f.Viewers, ""
	for _, d := range f.Dimensions {
		e.segment = "surface:other"
		if slices.Contains(d.Values, e.page) {
			e.segment = "surface:" + e.page
		}
	}
}

func (r *featureRig) happen(partition int32, all ...*modelEvent) {
	var lines []string
	for _, e := range all {
		r.count(e)
		lines = append(lines, fmt.Sprintf(`{"ts":%d,"user_id":%q,"video_id":%q,"type":%q,"page":%q}`, e.ts, e.user, e.video, e.kind, e.page))
	}
	r.sent = append(r.sent, all...)
	r.send(partition, lines...)
	r.wait()
}

func (r *featureRig) ago(age time.Duration) int64 { return r.now().Add(-age).UnixMilli() }

func (r *featureRig) erase(user string) {
	r.erased[user] = r.ago(0)
	check(r.t, r.log.Produce(r.t.Context(), deltas.Erasure(r.log.Topics.Deltas, r.log.Shards(), user, r.erased[user])))
}

func (r *featureRig) job(since time.Duration) recount.Job {
	j := r.recountJob(since)
	j.Features = r.stats.Features()
	return j
}

// recounted tells the model that the events of a span have been counted again.
func (r *featureRig) recounted(report recount.Report) {
	for _, e := range r.sent {
		if report.Since.UnixMilli() <= e.ts && e.ts < report.Until.UnixMilli() {
			r.count(e)
		}
	}
}

func (e *modelEvent) counter() int {
	return slices.Index(video.BuiltinCounters(), strings.Replace(e.kind, "view", "play", 1))
}

func (r *featureRig) isUsers(e *modelEvent) bool {
	return e.counted && e.forUser && e.ts > r.erased[e.user]
}

// taste returns a user's entries, oldest first, each as its minute and video.
func (r *featureRig) taste(user string) (entries []string) {
	for _, e := range r.sent {
		if r.isUsers(e) && e.user == user && e.kind != "exposure" {
			entries = append(entries, fmt.Sprint(window.Minute(e.ts), " ", e.video))
		}
	}
	slices.Sort(entries)
	return slices.Compact(entries)
}

// modelled returns every figure that is not zero at the minute now. A taste has no entry up to the user's forgotten one.
func (r *featureRig) modelled(now int64, forgotten map[string]string) map[string]int64 {
	figures, viewed, kept := map[string]int64{}, map[string]bool{}, map[string][]string{}
	for _, e := range r.sent {
		minute := window.Minute(e.ts)
		for _, h := range r.stats.Features().Horizons() {
			if !e.counted || minute < video.HorizonStart(h, now) {
				continue
			}
			add := func(of string) { figures[fmt.Sprint(of, " ", video.HorizonNames[h], " ", e.counter())]++ }
			add("video " + e.video)
			add(fmt.Sprint("author a", e.video[0]%2))
			if e.segment != "" {
				add("video " + e.video + " " + e.segment)
			}
			if r.isUsers(e) {
				add("user " + e.user)
			}
			if of := "viewers " + e.video + " " + video.HorizonNames[h]; e.asViewer && e.counter() == video.Play && !viewed[of+e.user] {
				figures[of], viewed[of+e.user] = figures[of]+1, true
			}
		}
		if kept[e.user] == nil {
			all := r.taste(e.user)
			kept[e.user] = all[max(0, len(all)-video.MaxTaste):]
		}
		entry, inReach := fmt.Sprint(minute, " ", e.video), minute >= r.stats.Features().Reach().Level().Oldest(now)
		if r.isUsers(e) && e.kind != "exposure" && inReach && entry > forgotten[e.user] && slices.Contains(kept[e.user], entry) {
			figures[fmt.Sprint("taste ", e.user, " ", entry, " ", e.counter())]++
		}
	}
	return figures
}

// stored is modelled for what Redis holds.
func (r *featureRig) stored(now int64) (map[string]int64, error) {
	states, err := r.store.States(r.t.Context())
	figures := map[string]int64{}
	add := func(of string, counts []int64) {
		for c, n := range counts {
			if n != 0 {
				figures[fmt.Sprint(of, " ", c)] += n
			}
		}
	}
	for n := range states {
		err = cmp.Or(err, r.store.Scan(r.t.Context(), n, shard.StatsPart, func(key, value string) error {
			var e shard.Entry
			k := video.ParseKey([]byte(key))
			if !k.Kind.HoldsStats() {
				return nil
			}
			_, err := e.DecodePart(&states[n].Head, shard.StatsPart, key, []byte(value))
			e.Stats.Trim(now)
			of := strings.ReplaceAll(video.Describe(key), `"`, "")
			for _, h := range r.stats.Features().Horizons() {
				name := video.HorizonNames[h]
				e.Stats.Walk(h, now, func(_ int64, counts []int64) { add(of+" "+name, counts) })
				for _, segment := range e.Stats.Segments {
					segment.Walk(h, now, func(_ int64, counts []int64) { add(of+" "+segment.Name+" "+name, counts) })
				}
				if n := e.Stats.Viewers.Estimates[h]; n != 0 {
					figures["viewers "+key+" "+name] = n
				}
			}
			for _, entry := range e.Stats.Taste.Entries {
				add(fmt.Sprint("taste ", string(k.ID), " ", entry.Minute, " ", entry.VideoID), entry.Counts)
			}
			return err
		}))
	}
	return figures, err
}

func (r *featureRig) wantModel(forgotten map[string]string) {
	r.t.Helper()
	testbed.Eventually(r.t, func() error {
		now := window.Minute(r.ago(0))
		got, err := r.stored(now)
		want, all := r.modelled(now, forgotten), maps.Clone(got)
		maps.Copy(all, want)
		for _, name := range slices.Sorted(maps.Keys(all)) {
			if got[name] != want[name] {
				err = errors.Join(err, fmt.Errorf("%s is %d, want %d", name, got[name], want[name]))
			}
		}
		return err
	})
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// randomEvents returns events of the last 50 days. Only those of the users u0 to u7 can be dead letters.
func (r *featureRig) randomEvents(random *rand.Rand, n int, users ...string) (all []*modelEvent) {
	for range n {
		e := &modelEvent{
			ts:   r.ago(time.Duration(random.Int64N(int64(pick(random, time.Minute, 2*time.Hour, 2*day, 9*day, 50*day))))),
			user: pick(random, users...), video: fmt.Sprint(random.IntN(6)),
			kind: pick(random, "exposure", "click", "play", "play"), page: pick(random, "home", "search", "shop", "spam"),
		}
		if e.user == "u" {
			e.user, e.kind = fmt.Sprint("u", random.IntN(8)), pick(random, e.kind, e.kind, "view")
		}
		all = append(all, e)
	}
	return all
}

func TestARecountGivesEveryFeatureTheModelsFigures(t *testing.T) {
	for seed := range *recountSeeds {
		onRealOrVirtual(t, fmt.Sprint(seed), func(t *testing.T, base *rig) {
			random, r := rand.New(rand.NewPCG(seed, 15)), newFeatureRig(base)
			r.setClock(random.IntN(23), 12+random.IntN(40))
			first, second := allFeatures("home", "shop"), allFeatures("home", "search")
			first.Horizons = [][]string{{"30d", "all"}, {"30d", "all"}, {"30d"}, nil, nil, {"30d"}}[seed%6]
			second.Horizons = first.Horizons
			if seed%2 == 0 {
				first = video.FeatureSettings{}
			}
			r.restart(first, false)
			r.happen(0, r.randomEvents(random, 1100, "u", "bot", "heavy")...)
			r.ahead.Add(int64(time.Duration(random.IntN(3)) * day))
			r.each(func(head *shard.Head) bool { return head.Clock >= window.Minute(r.ago(time.Minute)) })
			for _, e := range r.sent { // a longer horizon starts with the week that the shard has
				e.counted = e.counted && (seed%2 == 1 || !video.Week.Expired(window.Minute(e.ts), window.Minute(r.ago(0))))
			}
			forgotten := map[string]string{}
			for _, user := range []string{"bot", "heavy"} {
				if all := r.taste(user); len(all) > video.MaxTaste {
					forgotten[user] = all[len(all)-video.MaxTaste-1]
				}
			}
			r.restart(second, true)
			r.erase("u0")
			r.happen(1, r.randomEvents(random, 50, "u")...)
			r.wantModel(forgotten)

			j := r.job(pick(random, 20*time.Minute, 65*time.Minute, 30*time.Hour, 165*time.Hour, 12*day, 60*day))
			if seed < 2 {
				j.Since = r.now().Add(-60 * day)
			} else if random.IntN(3) == 0 {
				j.Until = j.Since.Add(time.Duration(1 + random.Int64N(int64(r.now().Sub(j.Since)))))
				j.Until = time.UnixMilli(max(j.Until.UnixMilli(), 60_000*j.Features.Reach().Oldest(window.Minute(r.ago(-day)))))
			}
			j.PassBuckets, j.DryRun = pick(random, 0, 1, 300), true
			dry := r.recount(j)
			r.wantModel(forgotten)

			j.DryRun = false
			atStep(&j, "sending", func(nth int) {
				if r.happen(2, r.randomEvents(random, 20, "u")...); nth == 1 {
					r.erase("u1")
				}
			})
			report := r.recount(j)
			r.recounted(report)
			r.wantModel(forgotten)
			if dry.Videos < report.Videos || !slices.Equal(dry.Filled, report.Filled) {
				t.Errorf("the dry run said:\n%s\nand the recount:\n%s", dry, report)
			}
			if j.Until.IsZero() {
				r.each(func(head *shard.Head) bool {
					return slices.Max(slices.Collect(maps.Values(head.Features.Since))) <= max(1, window.Minute(report.Since.UnixMilli()))
				})
			} else if report.Filled != nil {
				t.Errorf("a span with an end has filled in %v", report.Filled)
			}

			j.Progress, j.PassBuckets, j.Since = nil, 0, report.Since
			if again := r.recount(j); again.Videos+again.Users+again.Replayed != 0 || again.Filled != nil {
				t.Errorf("a second recount says: %s", again)
			}
			check(t, r.redis.Del(t.Context(), r.redis.Keys(t.Context(), r.redisSettings.Prefix+":*").Val()...).Err())
			r.wait()
			r.wantModel(forgotten)
		})
	}
}

func TestARecountLeavesAloneWhatItCannotCount(t *testing.T) {
	onRealOrVirtual(t, "", func(t *testing.T, base *rig) {
		r := newFeatureRig(base)
		r.setClock(10, 20)
		r.restart(allFeatures("home"), false)
		bots := []*modelEvent{{ts: r.ago(time.Minute), video: "0"}, {ts: r.ago(time.Minute), video: "1"}, {ts: r.ago(20 * day), video: "1"}}
		for _, e := range bots {
			e.user, e.kind, e.page = "bot", "play", "home"
		}
		r.happen(0, append(bots, &modelEvent{ts: r.ago(time.Minute), user: "u", video: "1", kind: "like"})...)
		r.restart(allFeatures("home"), true)
		before, err := r.store.States(t.Context())
		check(t, err)
		want, err := r.stored(window.Minute(r.ago(0)))
		check(t, err)
		expect := func(j recount.Job, leftAlone, gone string, fewer ...string) {
			t.Helper()
			if report := r.recount(j); strings.Join(report.LeftAlone, " ") != leftAlone || report.Filled != nil {
				t.Errorf("the recount says: %s", report)
			}
			maps.DeleteFunc(want, func(name string, _ int64) bool { return regexp.MustCompile(gone).MatchString(name) })
			for _, name := range fewer {
				want[name]--
			}
			if got, err := r.stored(window.Minute(r.ago(0))); err != nil || !maps.Equal(got, want) {
				t.Errorf("the figures are\n%v (%v), want\n%v", got, err, want)
			}
			r.each(func(head *shard.Head) bool { return maps.Equal(head.Features.Since, before[0].Head.Features.Since) })
		}
		one := r.job(60 * day)
		one.Video = "0"
		expect(one, "users", `^(video 0|viewers 0|author a0)`)
		expect(r.recountJob(60*day), "30d all by:surface users viewers", `^(video 1|author a1) (1h|24h|7d) 2`,
			"video 1 30d 2", "video 1 all 2", "author a1 30d 2", "author a1 all 2")
	})
}

func TestARefusalNamesAStartThatFillsInTheLongerHorizons(t *testing.T) {
	onRealOrVirtual(t, "", func(t *testing.T, base *rig) {
		r := newFeatureRig(base)
		r.setClock(10, 20)
		r.restart(video.FeatureSettings{}, false)
		ages := []time.Duration{70 * day, 50 * day, 25 * day, 20*day + time.Hour, 20 * day, 7*day - 2*time.Hour, 5 * day, 3 * day}
		for _, age := range ages {
			record := &kgo.Record{Topic: r.topic, Timestamp: r.now().Add(-age), Value: []byte(r.act(age, "u", "0", "play", ""))}
			check(t, r.producer.ProduceSync(r.patient(), record).FirstErr())
		}
		r.wait()
		r.restart(allFeatures("home"), false)
		for trimTo, want := range []time.Duration{1: 29 * day, 3: 19 * day, 5: 6 * day} {
			if want == 0 {
				continue
			}
			check(t, r.log.Drop(t.Context(), kafka.Partition{Topic: r.topic}, int64(trimTo)))
			j := r.job(100 * day)
			_, err := j.Run(r.patient())
			if !errors.Is(err, recount.ErrNotWhole) {
				t.Fatalf("the recount ended with %v", err)
			}
			j.Since, err = time.Parse(time.RFC3339, regexp.MustCompile(`--since (\S+)`).FindStringSubmatch(err.Error())[1])
			check(t, err)
			if report := r.recount(j); !report.Since.Equal(j.Since) || !j.Since.Equal(r.now().Add(-want).Truncate(day)) {
				t.Errorf("after a trim to %d the refusal named %s, and the recount says: %s", trimTo, j.Since, report)
			}
			e := r.entry("0")
			if got := e.Stats.Totals(e.Head.Clock, e.Head.Counters, r.counters, j.Features).Counts[video.AllTime][video.Play]; got != 6 {
				t.Errorf("after a trim to %d there are %d plays, want the 6 of the last 30 days", trimTo, got)
			}
		}
	})
}

func TestARecountWaitsUntilAggregateHasItsFeatures(t *testing.T) {
	onRealOrVirtual(t, "", func(t *testing.T, base *rig) {
		r := newFeatureRig(base)
		r.setClock(10, 20)
		before, after := allFeatures("home"), allFeatures("home", "search")
		r.restart(before, false)
		r.happen(0, &modelEvent{ts: r.ago(day), user: "u", video: "0", kind: "play", page: "search"})
		j, waited := r.job(2*day), false
		j.Features = after.Features()
		j.Progress = func(step string, _, _ int64) {
			if strings.HasSuffix(step, "without by:surface") && !waited {
				waited = true
				r.restart(after, false)
			}
		}
		report := r.recount(j)
		if !waited || report.Segments != 1 || !slices.Contains(report.Filled, "by:surface") {
			t.Errorf("the recount waited: %t, and says: %s", waited, report)
		}
		r.recounted(report)
		r.wantModel(nil)
	})
}
