package workers

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/pipelines/jobs/verify"
	"freshet/sinks/index"
	"freshet/sinks/shard"
	"freshet/sinks/topics/deltas"
)

// noDocuments stands for the index where only Redis is compared.
type noDocuments struct{}

func (noDocuments) Scan(context.Context, index.Target, func(index.Stored) error) error { return nil }

func (noDocuments) Fetch(_ context.Context, _ index.Target, keys []index.Key) ([]index.Stored, error) {
	return make([]index.Stored, len(keys)), nil
}

// verifyRedis returns the details of the differences in Redis, by id.
func (r *featureRig) verifyRedis(j verify.Job, run func(*verify.Job, context.Context, index.Target) (verify.Report, error)) map[string]string {
	r.t.Helper()
	targets, err := r.index.Targets(r.t.Context())
	check(r.t, err)
	j.Log, j.LogID, j.Store, j.Index, j.Observer, j.Counters = r.log, r.logID, cmp.Or(j.Store, r.store), noDocuments{}, r.observer(), r.counters
	report, err := run(&j, r.patient(), targets[0])
	check(r.t, err)
	if len(report.AuthorsUnchecked) > 0 {
		r.t.Errorf("verify says: %s", report)
	}
	found := map[string]string{}
	for _, d := range report.Examples {
		if d.Place == verify.InRedis {
			found[d.ID] = string(d.Kind) + ": " + d.Detail
		}
	}
	return found
}

func (r *featureRig) importFeatures(kind video.KeyKind, id, members string) {
	key := deltas.ImportKey(kind, id, r.ago(0), []byte(members))
	check(r.t, r.log.Produce(r.t.Context(), deltas.Command(r.log.Topics.Deltas, video.Shard(id, r.log.Shards()), 0, nil, key)))
}

// crowd returns plays of a video by so many users that its sketches are stored apart.
func (r *featureRig) crowd(id string, first int) (plays []*modelEvent) {
	for user := range 60 {
		plays = append(plays, &modelEvent{ts: r.ago(0), user: fmt.Sprint("c", first+user), video: id, kind: "play"})
	}
	return plays
}

// beforeCalls is a hook that runs before each command or pipeline.
type beforeCalls func()

func (beforeCalls) DialHook(next redis.DialHook) redis.DialHook { return next }

func (b beforeCalls) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		b()
		return next(ctx, cmd)
	}
}

func (b beforeCalls) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		b()
		return next(ctx, cmds)
	}
}

func TestVerifyRaisesNoAlarmOverLiveFeatures(t *testing.T) {
	for seed := range *recountSeeds / 2 {
		onRealOrVirtual(t, fmt.Sprint(seed), func(t *testing.T, base *rig) {
			random, r := rand.New(rand.NewPCG(seed, 16)), newFeatureRig(base)
			r.setClock(random.IntN(24), random.IntN(60))
			r.stats.SnapshotEvery = pick(random, time.Hour, 1000*day)
			settings := allFeatures("home")
			settings.Horizons = [][]string{{"30d", "all"}, {"30d"}, nil}[seed%3]
			r.restart(video.FeatureSettings{}, false)
			r.happen(0, r.randomEvents(random, 100, "u")...)
			r.restart(settings, true)
			change := func() {
				r.put(fmt.Sprint(random.IntN(6)), fmt.Sprint("a", random.IntN(3)))
				r.erase(fmt.Sprint("u", random.IntN(16)))
				r.importFeatures(pick(random, video.ImportedUserKind, video.ImportedVideoKind), pick(random, "u1", "2"), fmt.Sprintf(`{"n":%d}`, random.Int()))
				r.happen(0, slices.Concat(r.randomEvents(random, 30, "u", "heavy"), r.crowd(fmt.Sprint(random.IntN(6)), random.IntN(500)))...)
			}
			// The shards change between any two of verify's reads.
			client, changes := testbed.Connect(t, r.redisSettings), 0
			client.AddHook(beforeCalls(func() {
				if changes > 0 && random.IntN(10) == 0 {
					changes--
					change()
				}
			}))
			for round := range 3 {
				r.ahead.Add(int64(pick(random, time.Minute, time.Hour, 3*day, 20*day)))
				if change(); round == 1 {
					r.recount(r.job(pick(random, time.Hour, 90*day)))
				}
				j := verify.Job{Store: shard.NewStore(client, r.redisSettings.Prefix, r.log.Shards()), SliceBytes: pick[int64](random, 0, 8000)}
				changes = 4
				if found := r.verifyRedis(j, (*verify.Job).Check); len(found) > 0 {
					t.Fatalf("in round %d verify finds %q", round, found)
				}
			}
		})
	}
}

// damage changes or removes a value of the statistics. The hashes keep the sizes that their shard expects, or that would rebuild itself.
func (r *featureRig) damage(n int, key string, change func(old []byte) []byte) {
	prefix := fmt.Sprintf("%s:{s%d}:", r.redisSettings.Prefix, n)
	old, _ := r.redis.HGet(r.t.Context(), prefix+"stats", key).Bytes()
	old = append(old, r.redis.HGet(r.t.Context(), prefix+"closed", key).Val()...)
	check(r.t, r.redis.Eval(r.t.Context(), `
		redis.call('HINCRBY', KEYS[2], 'n:closed', 0 - redis.call('HDEL', KEYS[3], ARGV[1]))
		local grown = ARGV[2] == '' and -redis.call('HDEL', KEYS[1], ARGV[1]) or redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
		return redis.call('HINCRBY', KEYS[2], 'n:stats', grown)`, []string{prefix + "stats", prefix + "meta", prefix + "closed"}, key, change(old)).Err())
}

func TestVerifyFindsAndRepairsDamageToEveryKindOfValue(t *testing.T) {
	for _, sliceBytes := range []int64{0, 6000} {
		onRealOrVirtual(t, fmt.Sprint(sliceBytes), func(t *testing.T, base *rig) {
			r := newFeatureRig(base)
			r.setClock(10, 20)
			happen := func() {
				for id := range 12 {
					r.put(fmt.Sprint(id), fmt.Sprint("a", id/2))
					all := r.crowd(fmt.Sprint(id), 0)
					for age := range 20 {
						all = append(all, &modelEvent{ts: r.ago(time.Duration(3*age) * day), user: fmt.Sprint("u", id), video: fmt.Sprint(id), kind: "click"})
					}
					r.happen(0, all...)
				}
			}
			// Turning on a longer horizon saves a snapshot, so some figures come from that and some from the log.
			settings := allFeatures("home")
			settings.Horizons = nil
			r.restart(settings, false)
			happen()
			r.restart(allFeatures("home"), false)
			happen()
			r.erase("u2")
			r.importFeatures(video.ImportedVideoKind, "10", `{"a":1}`)
			r.importFeatures(video.ImportedUserKind, "u3", `{"a":1}`)
			r.wait()
			j := verify.Job{SliceBytes: sliceBytes}
			if found := r.verifyRedis(j, (*verify.Job).Check); len(found) > 0 {
				t.Fatalf("before any damage verify finds %q", found)
			}

			now, one := r.entry("0").Head.Clock, []int64{0, 1}
			home := func(id string) int { return video.Shard(id, r.log.Shards()) }
			edit := func(change func(*video.Stats)) func([]byte) []byte {
				return func(old []byte) []byte {
					var s video.Stats
					expiry, err := s.Decode(old, len(r.counters))
					check(t, err)
					change(&s)
					s.Trim(now)
					return s.Append(nil, expiry)
				}
			}
			set := func(value []byte) func([]byte) []byte { return func([]byte) []byte { return value } }
			sketchOf := func(id string) (found string) {
				check(t, r.store.Scan(t.Context(), home(id), shard.StatsPart, func(key, _ string) error {
					if strings.HasPrefix(key, video.KeyOf(video.SketchKind, id)) {
						found = key
					}
					return nil
				}))
				return found
			}
			imported, err := video.SetImported(nil, []byte(`{"a":2}`))
			check(t, err)
			sliced := false
			r.each(func(head *shard.Head) bool { sliced = sliced || head.Saved.Bytes > sliceBytes; return true })
			if !sliced {
				t.Fatalf("no snapshot has more than %d bytes", sliceBytes)
			}
			want := map[string]string{}
			for _, c := range []struct {
				id, finding, shardOf, key string
				change                    func([]byte) []byte
			}{
				{"0", "stale: its statistics", "0", "0", edit(func(s *video.Stats) { s.Add(now-20*1440, one) })},
				{"1", "stale: its statistics", "1", "1", edit(func(s *video.Stats) { s.Add(0, one) })},
				{"2", "stale: its statistics", "2", "2", edit(func(s *video.Stats) { s.AddToSegment("surface:home", now, one) })},
				{"3", "stale: its statistics", "3", "3", edit(func(s *video.Stats) { s.Author = "other" })},
				{"4", "stale: its numbers of viewers", "4", "4", edit(func(s *video.Stats) { s.Viewers.Estimates[video.AllTime]++ })},
				{"5", "stale: its numbers of viewers", "5", video.KeyOf(video.ViewersKind, "5"), set(nil)},
				{"6", "unreadable", "6", video.KeyOf(video.ViewersKind, "6"), set([]byte("garbage"))},
				{"7", "stale: its sketches", "7", sketchOf("7"), set(nil)},
				{"8", "extra: it has a sketch", "8", video.KeyOf(video.SketchKind, "8") + "x", set([]byte("stray"))},
				{"9", "stale: the totals", "9", "9", func(old []byte) []byte { // the first totals are 120 plays and 2 clicks
					return []byte(strings.Replace(string(old), "\x06\x02\x78", "\x06\x02\x79", 1))
				}},
				{"10", "stale: its imported", "10", video.KeyOf(video.ImportedVideoKind, "10"), set(imported)},
				{"user u0", "stale", "u0", video.KeyOf(video.UserKind, "u0"), edit(func(s *video.Stats) { s.Taste.Add(now, "5", one) })},
				{"user u1", "stale", "u1", video.KeyOf(video.UserKind, "u1"), set(nil)},
				{"user u2", "stale", "u2", video.KeyOf(video.UserKind, "u2"), edit(func(s *video.Stats) { s.Erased-- })},
				{"user u3", "missing", "u3", video.KeyOf(video.ImportedUserKind, "u3"), set(nil)},
				{"author a0", "stale", "0", video.KeyOf(video.AuthorKind, "a0"), edit(func(s *video.Stats) { s.Add(now-10*1440, one) })},
				{"author a1", "stale", "2", video.KeyOf(video.AuthorKind, "a1"), set(nil)},
				{"author a2", "unreadable", "4", video.KeyOf(video.AuthorKind, "a2"), set([]byte("garbage"))},
				{"author a3", "extra", "a3", video.KeyOf(video.ImportedAuthorKind, "a3"), set(imported)},
				{"author nobody", "stale", "0", video.KeyOf(video.AuthorKind, "nobody"), edit(func(s *video.Stats) { s.Add(now, one) })},
			} {
				r.damage(home(c.shardOf), c.key, c.change)
				want[c.id] = c.finding
			}
			if found := r.verifyRedis(j, (*verify.Job).Repair); !maps.EqualFunc(found, want, strings.HasPrefix) {
				t.Errorf("verify finds %q, want %q", found, want)
			}
			if found := r.verifyRedis(j, (*verify.Job).Check); len(found) > 0 {
				t.Errorf("after the repair verify finds %q", found)
			}
		})
	}
}
