package formats_test

import (
	"errors"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	. "freshet/internal/testing/formats" //nolint:staticcheck // these are its own tests
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	historystore "freshet/sinks/history"
	"freshet/sinks/redisconn"
	"freshet/sinks/shard"
)

// server is an in-process Redis. Its samples are the commands that fill it.
type server struct {
	*miniredis.Miniredis
	client redis.UniversalClient
}

func redisWith(t testing.TB, s Sample) server {
	m := miniredis.RunT(t)
	r := server{m, testbed.Connect(t, redisconn.Settings{Addrs: []string{m.Addr()}})}
	r.fill(t, s)
	return r
}

func (r server) fill(t testing.TB, s Sample) {
	for _, row := range s {
		var args []any
		for _, field := range row {
			args = append(args, field)
		}
		check(t, r.client.Do(t.Context(), args...).Err())
	}
}

func (r server) sample(t *testing.T) (s Sample) {
	for _, key := range r.Keys() {
		switch r.Type(key) {
		case "string":
			s = append(s, []string{"SET", key, r.client.Get(t.Context(), key).Val()})
		case "hash":
			fields, _ := r.HKeys(key)
			for _, field := range fields {
				s = append(s, []string{"HSET", key, field, r.HGet(key, field)})
			}
		case "zset":
			for _, z := range r.client.ZRangeWithScores(t.Context(), key, 0, -1).Val() {
				s = append(s, []string{"ZADD", key, strconv.FormatFloat(z.Score, 'f', -1, 64), z.Member.(string)})
			}
		default:
			t.Fatalf("%s is a %s", key, r.Type(key))
		}
	}
	return s
}

func (r server) shards() *shard.Store { return shard.NewStore(r.client, "freshet", 1) }

func (r server) watches() *historystore.Store {
	return historystore.NewStore(historystore.Defaults(), r.client, r.client, "freshet")
}

// load puts the user 712 in Redis.
func (r server) load(t *testing.T) {
	_, err := r.watches().Load(t.Context(), "712", video.Positions, func() (int64, []video.Watch, error) { return millis - 3, watched, nil })
	check(t, err)
}

// noReign is that of a server without replication.
const noReign = "-"

// oldStatistics have three plays in each hour of a week but the last two, and two in each of 70 minutes.
func oldStatistics() *video.Stats {
	var s video.Stats
	_, _ = s.Decode(nil, len(counters))
	for age := int64(2); age < 168; age++ {
		s.Add(minute-60*age, []int64{video.Play: 3})
	}
	for age := range int64(70) {
		s.Add(minute-age, []int64{video.Play: 2})
	}
	s.Trim(minute)
	return &s
}

// oldPlays returns the plays in each horizon, if the stored totals, the closed buckets' totals and the buckets themselves agree on them.
func oldPlays(stored string, kept *video.Kept) (any, error) {
	var closed, open video.Stats
	summed := video.NewTotals(counters)
	_, closedErr := closed.DecodeAt([]byte(stored), len(counters), minute, kept)
	_, openErr := open.Decode([]byte(stored), len(counters))
	if err := errors.Join(closedErr, openErr, summed.AddStored([]byte(stored), minute, counters, kept, new(video.Stats))); err != nil {
		return nil, err
	}
	c := summed.Counts
	if want := fmt.Sprint(c[video.LastHour], c[video.LastDay], c[video.LastWeek]); totalsOf(&closed) != want || totalsOf(&open) != want {
		return nil, fmt.Errorf("the totals are %s, %s and %s", want, totalsOf(&closed), totalsOf(&open))
	}
	return []int64{c[video.LastHour][video.Play], c[video.LastDay][video.Play], c[video.LastWeek][video.Play]}, nil
}

var redisFormats = []Format{{
	Name: "shard", Version: 1, Varies: true, Later: []Later{JSON("a shard in Redis"), Binary("a show's episode list")},
	Want: []any{
		head, sequenceIDs, row, totals, []string{"5239"},
		[][]video.Episode{{{ID: "5239", Season: 0, Number: 3, Published: millis / 1000, DurationMS: 49866, Enabled: true}}},
	},
	Write: func(t *testing.T) Sample {
		r := redisWith(t, nil)
		var b shard.Batch
		b.PutRow("5239", row.Append(nil))
		b.PutStats("5239", statistics())
		b.SetNextExpiry("5239", minute+60)
		b.Relist(nil, market)
		w := r.shards().Writer(0)
		check(t, errors.Join(w.Reset(t.Context()), w.Write(t.Context(), head, sequenceIDs, &b)))
		return r.sample(t)
	},
	Read: func(t *testing.T, s Sample) (any, error) {
		ctx, store := t.Context(), redisWith(t, s).shards()
		h, l, headErr := store.Writer(0).Load(ctx)
		waking, wakeErr := store.Writer(0).Expiring(ctx, minute+60, 10)
		episodes, showErr := store.Episodes(ctx, "s1")
		entries, err := store.Read(ctx, "5239")
		if err = errors.Join(headErr, wakeErr, showErr, err); err != nil {
			return nil, err
		}
		return []any{h, l, entries[0].Row, totalsOf(&entries[0].Stats), waking, episodes}, nil
	},
}, {
	Name: "shard-with-closed-buckets", Version: 1, Varies: true, Want: []int64{60 * 2, 22*3 + 70*2, 166*3 + 70*2},
	Later: []Later{{Old: `"format":3`, New: `"format":99`, Called: "a shard in Redis"}, {Old: "\xf5\x03", New: "\xf5\x63", Called: "a video's statistics"}},
	Write: func(t *testing.T) Sample {
		stats := oldStatistics()
		hours, err := stats.Close()
		r, b, closes := redisWith(t, nil), new(shard.Batch), head
		b.PutStats("5239", stats.Append(nil, stats.NextChange(minute)))
		b.PutClosedHours("5239", hours)
		closes.Closes = true
		w := r.shards().Writer(0)
		check(t, errors.Join(err, w.Reset(t.Context()), w.Write(t.Context(), closes, sequenceIDs, b)))
		return r.sample(t)
	},
	Read: func(t *testing.T, s Sample) (any, error) {
		found, err := redisWith(t, s).shards().Fetch(t.Context(), []shard.Lookup{{Keys: []string{"5239"}}})
		if err != nil {
			return nil, err
		}
		return oldPlays(found[0].Stats[0], &found[0].Head.Features)
	},
}, {
	Name: "episodes-with-availability", Version: 1, Varies: true, Later: []Later{{Old: "\xf5\x02", New: "\xf5\x63", Called: "a show's episode list"}},
	Want: [][]video.Episode{{
		{ID: "1", Season: 1, Number: 1, Published: millis / 1000, Enabled: true},
		{ID: "2", Season: 1, Number: 2, Published: millis / 1000, Enabled: true, Availability: video.Availability{From: millis}},
		{ID: "3", Season: 1, Number: 3, Published: millis / 1000, Availability: video.Availability{From: -5, Until: millis}},
	}},
	Write: func(t *testing.T) Sample {
		r, at := redisWith(t, nil), time.UnixMilli(millis)
		var b shard.Batch
		for i, v := range []video.Video{{ID: "1", Enabled: true}, {ID: "2", Enabled: true, AvailableFrom: at}, {ID: "3", AvailableFrom: time.UnixMilli(-5), AvailableUntil: at}} {
			v.ShowID, v.Episode, v.PublishedAt = "s1", new(int32(i+1)), at
			b.Relist(nil, &v)
		}
		w := r.shards().Writer(0)
		check(t, errors.Join(w.Reset(t.Context()), w.Write(t.Context(), head, sequenceIDs, &b)))
		return r.sample(t)
	},
	Read: func(t *testing.T, s Sample) (any, error) { return redisWith(t, s).shards().Episodes(t.Context(), "s1") },
}, {
	Name: "history", Version: 1, Varies: true, Want: []video.Viewing{{Watch: watched[0]}, {Watch: watched[2]}},
	Later: []Later{{Old: "1 " + noReign + " ", New: "99 ", Called: "a history in Redis"}},
	Write: func(t *testing.T) Sample {
		r := redisWith(t, nil)
		r.load(t)
		return r.sample(t)
	},
	Read: func(t *testing.T, s Sample) (any, error) {
		store, all := redisWith(t, s).watches(), historystore.Query{Limit: 10}
		if _, err := store.ReadMaster(t.Context(), "712", all, noReign); err != nil {
			return nil, err
		}
		// The stored marker and erasure must hold against a replay.
		_, err := store.Merge(t.Context(), map[string][]video.Watch{"712": {{VideoID: "gone", TS: millis - 1}, {VideoID: "erased", TS: millis - 3}}})
		check(t, err)
		return store.ReadMaster(t.Context(), "712", all, noReign)
	},
}}
