package cache_test

import (
	"compress/gzip"
	"container/list"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"freshet/internal/serve/cache"
	"freshet/internal/testing/testbed"
	"freshet/sinks/index"
)

func TestEachLevelAnswersInTurn(t *testing.T) {
	r := newRig(t)
	one, two := r.start(), r.start()
	one.expect("x", "miss a b c")
	one.expect("x", "local a b c")
	two.expect("x", "redis a b c")
	two.expect("x", "local a b c")
	r.wantSearches(1)

	r.index.contains("d")
	if got := describe(one.Reload(t.Context(), one.query("x"))); got != "miss d" {
		t.Fatalf("reloading gave %q", got)
	}
	one.expect("x", "local d")
	r.index.contains()
	r.advanceClock(r.settings.TTL)
	two.expect("x", "miss")
	one.expect("x", "redis")
	if got := fmt.Sprint(one.Metrics().Answers); got != "map[local:2 miss:2 redis:1 stale:0]" {
		t.Errorf("the metrics are %s", got)
	}
}

func TestOnlyEquivalentQueriesShareAKey(t *testing.T) {
	noon := time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)
	classes := [][]index.Query{
		{{}, {Sort: "published_at"}, {Text: "  "}, {Fields: index.FieldNames()}, {At: noon}},
		{{Tags: []string{"a", "b"}}, {Tags: []string{"b", "a", "b"}}},
		{{Tags: []string{"ab"}}}, {{Tags: []string{"a,b"}}}, {{Tags: []string{"A", "b"}}},
		{{Authors: []string{"a", "b"}}}, {{Tags: []string{"a"}, Authors: []string{"b"}}},
		{{Text: "a b"}, {Text: " B  a b"}},
		{{Fields: []string{"title"}}, {Fields: []string{"title", "id"}}},
		{{PublishedAfter: noon}, {PublishedAfter: noon.In(time.FixedZone("", 8*3600))}},
		{{PublishedAfter: time.UnixMilli(0)}}, {{Sort: "click_7d"}}, {{Limit: 1}},
		{{Filter: parse(t, `season == 1 && "a" in tags`)}, {Filter: parse(t, `tags in ['a'] and 1.0 == season`)}},
		{{Filter: parse(t, `season == 1 || "a" in tags`)}}, {{Filter: parse(t, `tags in ["a", "b"]`)}}, {{Filter: parse(t, `tags in ['a", "b']`)}},
		{{Exclude: []string{"a", "b"}}, {Exclude: []string{"b", "a", "b"}}}, {{Cursor: index.StartCursor}},
		{{Text: "a b", Sort: index.Relevance}},
	}
	c := cache.New(cache.Parts{Settings: cache.Defaults(), Schema: schema})
	owners := map[string]int{}
	for class, queries := range classes {
		for i, search := range queries {
			search.Limit += 10
			q, err := c.Prepare(search)
			testbed.Check(t, err)
			if owner, known := owners[c.RedisKey(q)]; known != (i > 0) || known && owner != class {
				t.Errorf("%+v has the wrong key", search)
			}
			owners[c.RedisKey(q)] = class
		}
	}
}

func TestAHotEntryIsRefreshedOnceBeforeItExpires(t *testing.T) {
	r := newRig(t)
	one, two := r.start(), r.start()
	one.expect("x", "miss a b c")
	two.expect("x", "redis a b c")
	r.index.contains("d")
	release := r.index.hold(t)
	for one.Metrics().Refreshes == 0 {
		r.advanceClock(r.settings.TTL / 50)
		one.expect("x", "local a b c")
	}
	two.expect("x", "local a b c")
	release()
	one.await("x", "local d")
	two.await("x", "local d")
	r.wantSearches(2)
}

func TestEntriesOfOneMomentExpireAtDifferentTimes(t *testing.T) {
	r := newRig(t)
	n := r.start()
	for i := range 60 {
		n.expect(strconv.Itoa(i), "miss a b c")
	}
	r.advanceClock(r.settings.TTL * 9 / 10)
	expired := 0
	for i := range 60 {
		if n.ask(strconv.Itoa(i)) == "miss a b c" {
			expired++
		}
	}
	if expired < 5 || expired > 55 {
		t.Fatalf("%d of 60 had expired halfway through the jitter", expired)
	}
}

func TestACallerWhoGivesUpFailsNobodyElse(t *testing.T) {
	r := newRig(t)
	one, two := r.start(), r.start()
	release := r.index.hold(t)
	ctx, giveUp := context.WithCancel(t.Context())
	first := make(chan error)
	go func() { _, err := one.Get(ctx, one.query("x")); first <- err }()
	r.awaitSearches(1)
	var others sync.WaitGroup
	for i := range 100 {
		others.Go(func() {
			if got := []*node{one, two}[i%2].ask("x"); !strings.HasSuffix(got, " a b c") {
				t.Errorf("another caller got %q", got)
			}
		})
	}
	giveUp()
	if err := <-first; !errors.Is(err, context.Canceled) {
		t.Errorf("the first caller got %v", err)
	}
	release()
	others.Wait()
	r.wantSearches(1)
}

// pipelineCounter counts a cache's attempts to read an entry from Redis, each of which is one pipeline.
type pipelineCounter struct {
	redis.UniversalClient
	count atomic.Int64
}

func (c *pipelineCounter) Pipeline() redis.Pipeliner {
	c.count.Add(1)
	return c.UniversalClient.Pipeline()
}

func TestAnotherProcessSearchesWhenTheLockHolderFailsOrDies(t *testing.T) {
	r := newRig(t)
	polls := &pipelineCounter{UniversalClient: r.redis}
	one, two := r.start(), r.start(func(p *cache.Parts) { p.Redis = polls })
	r.index.fails(errors.New("no index"))
	one.expect("x", "error no index")
	lock := two.RedisKey(two.query("x")) + ":lock"
	if r.redis.Exists(t.Context(), lock).Val() != 0 {
		t.Fatal("a failed search kept its lock")
	}

	// A holder that dies leaves a lock that nobody renews.
	release := r.index.hold(t)
	go one.ask("x")
	r.awaitSearches(2)
	if left := r.redis.PTTL(t.Context(), lock).Val(); left <= 0 || left > 3*time.Second {
		t.Fatalf("the lock lasts %v", left)
	}
	r.index.fails(nil)
	waited, before := make(chan string), polls.count.Load()
	go func() { waited <- two.ask("x") }()
	await(t, "the second process to find the lock taken several times", func() bool { return polls.count.Load() >= before+5 })
	r.wantSearches(2)
	testbed.Check(t, r.redis.Del(t.Context(), lock).Err()) // the embedded Redis's clock stands still in tests
	if got := <-waited; got != "miss a b c" {
		t.Fatalf("the waiter got %q", got)
	}
	release()
}

func TestAnAdvanceMakesEveryEntryStaleAtOnce(t *testing.T) {
	r := newRig(t)
	one, two := r.start(), r.start()
	one.expect("x", "miss a b c")
	one.expect("y", "miss a b c")
	release := r.index.hold(t)
	early := make(chan string)
	go func() { early <- one.ask("z") }()
	r.awaitSearches(3)

	r.index.contains("d")
	r.index.fails(nil)
	r.advanceGeneration("first")
	two.expect("x", "miss d")
	one.expect("x", "redis d")
	release()
	<-early
	one.expect("z", "miss d") // a search that began under the old generation is not served as fresh

	r.advanceGeneration("first")
	one.expect("x", "local d")
	r.index.fails(errors.New("no index"))
	one.expect("y", "stale a b c")
}

func TestAFlushOfRedisNeitherRevivesNorExpiresEntries(t *testing.T) {
	r := newRig(t)
	old := r.start()
	old.expect("x", "miss a b c")
	testbed.Check(t, old.stop())

	r.index.contains("d")
	r.advanceGeneration("first")
	testbed.Check(t, r.redis.FlushAll(t.Context()).Err())
	n := r.start(withFile(old.File))
	n.expect("x", "miss d")
	testbed.Check(t, r.redis.FlushAll(t.Context()).Err())
	await(t, "the generation to be put back", func() bool { return r.redis.DBSize(t.Context()).Val() == 1 })
	n.expect("x", "local d")
}

func TestWhatIsNotAnEntryInRedisIsReplaced(t *testing.T) {
	r := newRig(t)
	n := r.start()
	testbed.Check(t, r.redis.Set(t.Context(), n.RedisKey(n.query("x")), "\xff\xff\xff\xff\x07junk", 0).Err())
	n.expect("x", "miss a b c")
	r.start().expect("x", "redis a b c")
}

func TestBothCachesAreBoundedInBytes(t *testing.T) {
	r := newRig(t)
	r.settings.LocalBytes, r.settings.RedisBytes = 50_000, 50_000
	n := r.start()
	for i := range 100 {
		var ids []string
		for range 50 {
			ids = append(ids, rand.Text())
		}
		r.index.contains(ids...)
		n.expect(strconv.Itoa(i), "miss "+strings.Join(ids, " "))
	}
	n.Evict()
	var inRedis int64
	for _, key := range r.redis.Keys(t.Context(), "*").Val() {
		inRedis += r.redis.StrLen(t.Context(), key).Val()
	}
	if f := n.Metrics(); f.Bytes > 50_000 || f.Entries < 5 || f.Entries > 12 || inRedis > 50_000 || inRedis < 10_000 || f.Unshared == 0 {
		t.Fatalf("%d bytes are in Redis, and the metrics are %+v", inRedis, f)
	}
}

func TestTheLocalCacheBeatsAnLRUOnTheWebTrace(t *testing.T) {
	t.Parallel()
	f, err := os.Open(testbed.Data(t, "web-trace/keys.txt.gz"))
	testbed.Check(t, err)
	defer f.Close() //nolint:errcheck // it is only read
	z, err := gzip.NewReader(f)
	testbed.Check(t, err)
	text, err := io.ReadAll(z)
	testbed.Check(t, err)
	trace := strings.Fields(string(text))

	const size = 1000
	order, elements, lru := list.New(), map[string]*list.Element{}, 0
	for _, key := range trace {
		if element, ok := elements[key]; ok {
			order.MoveToFront(element)
			lru++
			continue
		}
		elements[key] = order.PushFront(key)
		if order.Len() > size {
			delete(elements, order.Remove(order.Back()).(string))
		}
	}
	ours := cache.LocalHits(trace, size)
	t.Logf("of %d requests, the cache hits %.1f%% and an LRU %.1f%%", len(trace), 100*float64(ours)/float64(len(trace)), 100*float64(lru)/float64(len(trace)))
	if ours <= lru {
		t.Fail()
	}
}
