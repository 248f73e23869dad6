package cache_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"freshet/internal/serve/cache"
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/sinks/index"
)

const (
	benchTags       = 1000
	videosPerAuthor = 20
)

// document makes up the n-th video: statistics, and three tags of which the low-numbered ones are the most common.
func document(n, videos int) index.Write {
	random := rand.New(rand.NewPCG(uint64(n), 1))
	v := video.Video{
		ID: strconv.Itoa(n), AuthorID: strconv.Itoa(random.IntN(max(1, videos/videosPerAuthor))), Enabled: true,
		Title:       fmt.Sprintf("Night market walk w%d w%d w%d", random.IntN(5000), random.IntN(5000), random.IntN(5000)),
		PublishedAt: time.Unix(1_760_000_000+random.Int64N(365*24*3600), 0), DurationMS: 5000 + random.Int64N(300_000),
	}
	for range 3 {
		v.Tags = append(v.Tags, "t"+strconv.Itoa(random.IntN(1+random.IntN(benchTags))))
	}
	totals := video.NewTotals(video.BuiltinCounters())
	for horizon, counts := range totals.Counts[:video.BuiltinHorizons] {
		exposures := int64(random.ExpFloat64() * 100 * float64(1+10*horizon))
		for i := range counts {
			counts[i] = exposures / int64(1+i*(1+random.IntN(5)))
		}
	}
	return index.Write{ID: v.ID, Routing: v.AuthorID, Version: 1, Body: index.AppendDocument(nil, &v, totals, index.DefaultPriors())}
}

// caller is a minimal HTTP client, so that the client's cost does not hide the difference between two servers.
type caller struct {
	conn net.Conn
	in   *bufio.Reader
}

func dial(b *testing.B, address string) *caller {
	conn, err := net.Dial("tcp", address)
	testbed.Check(b, err)
	b.Cleanup(func() { _ = conn.Close() })
	return &caller{conn, bufio.NewReaderSize(conn, 256<<10)}
}

func requestFor(query string) []byte {
	return []byte("GET /v1/recall?" + query + " HTTP/1.1\r\nHost: localhost\r\n\r\n")
}

// call returns the first letter of the reply's X-Cache, or 0 if it has none.
func (c *caller) call(request []byte) (level byte, size int, err error) {
	if _, err := c.conn.Write(request); err != nil {
		return 0, 0, err
	}
	for {
		line, err := c.in.ReadSlice('\n')
		if err != nil {
			return 0, 0, err
		}
		if value, ok := bytes.CutPrefix(line, []byte("Content-Length: ")); ok {
			size, _ = strconv.Atoi(string(bytes.TrimSpace(value)))
		} else if value, ok := bytes.CutPrefix(line, []byte("X-Cache: ")); ok {
			level = value[0]
		} else if len(line) == len("\r\n") {
			_, err = c.in.Discard(size)
			return level, size, err
		}
	}
}

// drive has each worker call step repeatedly for d, and returns the calls per second.
func drive(b *testing.B, workers int, d time.Duration, step func(worker int) error) float64 {
	var calls atomic.Int64
	var all sync.WaitGroup
	began := time.Now()
	for worker := range workers {
		all.Go(func() {
			for ; time.Since(began) < d; calls.Add(1) {
				if err := step(worker); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	all.Wait()
	return float64(calls.Load()) / time.Since(began).Seconds()
}

type documents struct{}

func (documents) Search(_ context.Context, q index.Query) (result index.Result, _ error) {
	for n := range q.Limit {
		w := document(n, 1_000_000)
		result.Hits = append(result.Hits, index.Hit{ID: w.ID, Source: w.Body})
		if q.Filter != nil {
			result.Hits[n].Availability.Until = video.MaxEpochMS
		}
	}
	return result, nil
}

// BenchmarkFilteredHit compares local hits of a filtered query with those of the same query unfiltered, over loopback,
// in alternating rounds. The filtered answer's videos have an end. Run it with -benchtime 1x.
func BenchmarkFilteredHit(b *testing.B) {
	const connections, rounds, round = 16, 20, 250 * time.Millisecond
	const filter = `attrs.age_rating < 18 && "JP" in attrs.regions && attrs.language in ["ja", "ko"] && !("spoilers" in tags) && exposure_7d < 100`
	for _, limit := range []int{1, 20, 100} {
		b.Run(fmt.Sprint("limit=", limit), func(b *testing.B) {
			server := newRig(b).start(func(p *cache.Parts) { p.Index = documents{} }).server()
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			testbed.Check(b, err)
			testbed.Go(b, func(ctx context.Context) error { return server.Run(ctx, listener) })
			var callers []*caller
			for range connections {
				callers = append(callers, dial(b, listener.Addr().String()))
			}
			query := fmt.Sprint("tag=food&tag=travel&sort=click_7d&limit=", limit)
			requests := [2][]byte{requestFor(query + "&filter=" + url.QueryEscape(filter)), requestFor(query)}
			var want int
			for _, request := range requests {
				_, want, err = callers[0].call(request)
				testbed.Check(b, err)
			}
			var rates [2]float64
			for i := range 2 * rounds {
				side := i % 2
				rates[side] += drive(b, connections, round, func(worker int) error {
					level, size, err := callers[worker].call(requests[side])
					if err == nil && (size != want || level != 'l') {
						err = fmt.Errorf("a reply of %d bytes from level %q", size, level)
					}
					return err
				}) / rounds
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(rates[0], "filtered/s")
			b.ReportMetric(rates[1], "unfiltered/s")
			b.ReportMetric(100*rates[0]/rates[1], "%-of-unfiltered")
		})
	}
}

// BenchmarkLocalHit compares local hits with a bare handler that writes the same bytes, over
// loopback, in alternating rounds. Run it with -benchtime 1x.
func BenchmarkLocalHit(b *testing.B) {
	const connections, rounds, round = 16, 20, 250 * time.Millisecond
	for _, limit := range []int{1, 20, 100} {
		b.Run(fmt.Sprint("limit=", limit), func(b *testing.B) {
			server := newRig(b).start(func(p *cache.Parts) { p.Index = documents{} }).server()
			query := fmt.Sprint("tag=food&tag=travel&sort=click_7d&limit=", limit)
			first := httptest.NewRecorder()
			server.ServeHTTP(first, httptest.NewRequest(http.MethodGet, "/v1/recall?"+query, nil))
			body, length := first.Body.Bytes(), strconv.Itoa(first.Body.Len())
			bare := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", "application/json")
				w.Header().Set("Content-Length", length)
				_, _ = w.Write(body)
			})

			listener, err := net.Listen("tcp", "127.0.0.1:0")
			testbed.Check(b, err)
			testbed.Go(b, func(ctx context.Context) error { return server.Run(ctx, listener) })
			plain := httptest.NewServer(bare)
			b.Cleanup(plain.Close)
			var callers [2][]*caller
			for side, address := range []net.Addr{listener.Addr(), plain.Listener.Addr()} {
				for range connections {
					callers[side] = append(callers[side], dial(b, address.String()))
				}
			}
			request := requestFor(query)
			var rates [2]float64
			for i := range 2 * rounds {
				side := i % 2
				rates[side] += drive(b, connections, round, func(worker int) error {
					level, size, err := callers[side][worker].call(request)
					if err == nil && (size != len(body) || side == 0 && level != 'l') {
						err = fmt.Errorf("a reply of %d bytes from level %q", size, level)
					}
					return err
				}) / rounds
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(len(body)), "bytes")
			b.ReportMetric(rates[0], "hits/s")
			b.ReportMetric(rates[1], "bare/s")
			b.ReportMetric(100*rates[0]/rates[1], "%-of-bare")
		})
	}
}
