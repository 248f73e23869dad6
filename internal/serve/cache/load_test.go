//go:build servers

package cache_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/sinks/elastic"
	"freshet/sinks/index"
)

func number(b *testing.B, variable, otherwise string) float64 {
	n, err := strconv.ParseFloat(cmp.Or(os.Getenv(variable), otherwise), 64)
	testbed.Check(b, err)
	return n
}

func open(b *testing.B, s elastic.Settings) *elastic.Index {
	x, err := elastic.New(s, index.Schema{Counters: video.BuiltinCounters(), LogID: "benchmark"})
	testbed.Check(b, err)
	b.Cleanup(func() { _ = x.Close() })
	return x
}

// bigIndex returns an index of FRESHET_BENCH_VIDEOS videos. It is left in place for the next run.
func bigIndex(b *testing.B) (s elastic.Settings, videos int) {
	s, videos = elastic.Defaults(), int(number(b, "FRESHET_BENCH_VIDEOS", "1000000"))
	address, ctx := testbed.Env(b, "FRESHET_TEST_ELASTICSEARCH"), b.Context()
	s.Addresses, s.Alias, s.Replicas, s.RefreshInterval = []string{address}, fmt.Sprint("freshet-bench-", videos), 0, time.Minute
	x := open(b, s)
	testbed.Check(b, x.Install(ctx))
	var held struct{ Count int }
	_, body := testbed.Request(b, http.MethodGet, address+"/"+s.Alias+"/_count", "")
	if testbed.Check(b, json.Unmarshal([]byte(body), &held)); held.Count == videos {
		return s, videos
	}
	targets, err := x.Targets(ctx)
	testbed.Check(b, err)
	target, err := index.Serving(targets)
	testbed.Check(b, err)
	const batch = 5000
	for first := 0; first < videos; first += batch {
		var writes []index.Write
		for n := first; n < min(first+batch, videos); n++ {
			writes = append(writes, document(n, videos))
		}
		outcomes, err := x.Bulk(ctx, target, writes)
		testbed.Check(b, err)
		if i := slices.IndexFunc(outcomes, func(o index.Outcome) bool { return o.Verdict > index.Superseded }); i >= 0 {
			b.Fatal(outcomes[i].Reason)
		}
	}
	testbed.Check(b, x.Refresh(ctx, target))
	return s, videos
}

// BenchmarkSkewedLoad sends a real process as many queries as it will take, drawn from
// FRESHET_BENCH_KEYS by Zipf's law, for one TTL to warm it and two to measure. Run it with -benchtime 1x.
func BenchmarkSkewedLoad(b *testing.B) {
	const connections = 16
	s, videos := bigIndex(b)
	keys, skew := int(number(b, "FRESHET_BENCH_KEYS", "2000")), number(b, "FRESHET_BENCH_SKEW", "1")
	ttl := time.Duration(number(b, "FRESHET_BENCH_TTL_SECONDS", "30")) * time.Second
	d := testbed.Deploy(b, map[string]string{"elasticsearch.alias": s.Alias, "recall.ttl": ttl.String()})
	d.Start("stats", "serve")

	// Every other query is an author's newest videos; the rest are a tag's best by some measure.
	sorts := index.SortKeys(video.BuiltinCounters(), video.Features{})
	requests, below, total := make([][]byte, keys), make([]float64, keys), 0.0
	for rank := range keys {
		n := rank / 2
		query := fmt.Sprintf("author_id=%d&limit=20", n%max(1, videos/videosPerAuthor))
		if rank%2 == 0 {
			query = fmt.Sprintf("tag=t%d&sort=%s&limit=20", n%benchTags, sorts[(n%benchTags+n/benchTags)%len(sorts)])
		}
		total += math.Pow(float64(rank+1), -skew)
		requests[rank], below[rank] = requestFor(query), total
	}
	var callers []*caller
	for range connections {
		callers = append(callers, dial(b, d.Settings["listen"]))
	}
	var levels [256]atomic.Int64
	step := func(worker int) error {
		rank, _ := slices.BinarySearch(below, total*rand.Float64())
		level, _, err := callers[worker].call(requests[rank])
		levels[level].Add(1)
		return err
	}
	searches := func() int64 {
		time.Sleep(2500 * time.Millisecond) // the metrics take up to two seconds to reach the status
		return recallMetrics(b, d)[0].Searches
	}
	drive(b, connections, ttl, step)
	before := searches()
	clear(levels[:])
	rate := drive(b, connections, 2*ttl, step)
	var all int64
	for i := range levels {
		all += levels[i].Load()
	}
	if levels[0].Load() == all {
		b.Fatal("every request failed")
	}
	percent := func(n int64) float64 { return 100 * float64(n) / float64(all) }
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(rate, "requests/s")
	b.ReportMetric(percent(levels['l'].Load()+levels['r'].Load()), "%-cached")
	b.ReportMetric(percent(levels['s'].Load()), "%-stale")
	b.ReportMetric(percent(levels[0].Load()), "%-failed")
	b.ReportMetric(percent(searches()-before), "searches/100-requests")
}

// saving is an HTTP transport that can strip routing or response filtering from searches. It counts the bytes of the
// replies.
type saving struct {
	unrouted, unfiltered bool
	replies, bytes       atomic.Int64
}

var pool = &http.Transport{MaxIdleConnsPerHost: 64, DisableCompression: true}

func (s *saving) RoundTrip(r *http.Request) (*http.Response, error) {
	var body map[string]json.RawMessage
	if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
		return nil, err
	}
	query := r.URL.Query()
	if s.unrouted {
		query.Del("routing")
	}
	if s.unfiltered {
		query.Del("filter_path")
		delete(body, "_source")
	}
	data, _ := json.Marshal(body) // it was JSON a moment ago
	r = r.Clone(r.Context())
	r.URL.RawQuery, r.Body, r.GetBody, r.ContentLength = query.Encode(), io.NopCloser(bytes.NewReader(data)), nil, int64(len(data))
	resp, err := pool.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close() //nolint:errcheck // it is only read
	data, err = io.ReadAll(resp.Body)
	s.replies.Add(1)
	s.bytes.Add(int64(len(data)))
	answered := *resp
	answered.Body = io.NopCloser(bytes.NewReader(data))
	return &answered, err
}

// BenchmarkSavings measures the index without the caches: routing and filtering, each on and off
// in alternating rounds. Run it with -benchtime 1x.
func BenchmarkSavings(b *testing.B) {
	const workers, rounds, round = 8, 6, time.Second
	s, videos := bigIndex(b)
	byAuthor := func() index.Query {
		return index.Query{Authors: []string{strconv.Itoa(rand.IntN(max(1, videos/videosPerAuthor)))}, Limit: 20}
	}
	byTag := func() index.Query {
		return index.Query{Tags: []string{"t" + strconv.Itoa(rand.IntN(benchTags))}, Sort: "click_7d", Limit: 100}
	}
	for _, c := range []struct {
		name, fields string
		query        func() index.Query
		off          *saving
	}{
		{"routing", "", byAuthor, &saving{unrouted: true}},
		{"filtering=author_id,title,tags", "author_id title tags", byTag, &saving{unfiltered: true}},
		{"filtering=id", "id", byTag, &saving{unfiltered: true}},
	} {
		b.Run(c.name, func(b *testing.B) {
			sides := []*saving{{}, c.off}
			var rates, sizes [2]float64
			for i := -4; i < 2*rounds; i++ { // the first rounds warm the server
				side := i & 1
				s.Transport = sides[side]
				x := open(b, s)
				rate := drive(b, workers, round, func(int) error {
					q := c.query()
					q.Fields = strings.Fields(c.fields)
					_, err := x.Search(b.Context(), q)
					return err
				})
				if i >= 0 {
					rates[side] += rate / rounds
				}
				sizes[side] = float64(sides[side].bytes.Load()) / float64(sides[side].replies.Load())
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(rates[0], "on/s")
			b.ReportMetric(rates[1], "off/s")
			b.ReportMetric(rates[0]/rates[1], "times")
			b.ReportMetric(sizes[0], "on-bytes")
			b.ReportMetric(sizes[1], "off-bytes")
			b.ReportMetric(100*(1-sizes[0]/sizes[1]), "%-less-payload")
		})
	}
}
