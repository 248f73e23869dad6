//go:build servers && chaos

package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/ops/status"
)

const (
	videos = 5000
	// users have a watch history, and the audience only statistics.
	users, audience = 300, 4000
)

var (
	eventTypes = []string{"exposure", "exposure", "exposure", "click", "play", "play", "like", "comment"}
	// The settings list only some of the surfaces.
	surfaces = []string{"home", "home", "search", "push", ""}
)

// load is the platform's traffic. It records every write that is acknowledged.
type load struct {
	*cluster
	truth    *acknowledged
	producer *kgo.Client
	// changed is when the latest statement that surely changed a video began, in epoch nanoseconds.
	changed atomic.Int64
	// transactions is how many the catalogue's writers made. It is set when they end.
	transactions int
}

func newLoad(c *cluster, truth *acknowledged) *load {
	// It retries for ever and is idempotent, so each record lands once.
	producer := c.kafkaClient(kgo.DefaultProduceTopic(c.topic), kgo.MaxBufferedRecords(2_000_000), kgo.UnknownTopicRetries(-1), kgo.ProducerLinger(50*time.Millisecond))
	return &load{cluster: c, truth: truth, producer: producer}
}

func (l *load) produce(value []byte) {
	l.producer.Produce(l.t.Context(), &kgo.Record{Value: value}, l.acknowledged)
}

// retry sends a second copy of an event, unless it is nil.
func (l *load) retry(record *kgo.Record) {
	if record != nil {
		l.truth.tally(&l.truth.repeats)
		l.producer.Produce(l.t.Context(), record, l.acknowledged)
	}
}

func (l *load) acknowledged(_ *kgo.Record, err error) {
	if err != nil {
		l.t.Errorf("an event's fate is unknown: %v", err)
	}
}

func (l *load) events(ctx context.Context) {
	r := rand.New(rand.NewPCG(*seed, 1))
	popular := rand.NewZipf(r, 1.1, 20, videos-1)
	// A retry waits here until a later one takes its place, which takes from no time to minutes.
	retries := make([]*kgo.Record, max(1, *rate/10))
	for began, sent := time.Now(), 0; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		now := time.Now()
		for ; sent < int(now.Sub(began).Seconds()*float64(*rate)); sent++ {
			id, kind, ts, playMS := strconv.FormatUint(popular.Uint64(), 10), eventTypes[r.IntN(len(eventTypes))], now.UnixMilli()-r.Int64N(5000), r.Int64N(60_000)
			var user, more string
			switch n := r.IntN(100_000); {
			case n == 0:
				l.truth.tally(&l.truth.malformed)
				l.produce([]byte(`{"ts":`))
				continue
			case n < 50:
				ts -= (8 * day).Milliseconds() + r.Int64N((20 * day).Milliseconds())
			case n < 100:
				ts -= (32 * day).Milliseconds() + r.Int64N((400 * day).Milliseconds())
			case n < 1000:
				ts -= r.Int64N(72 * time.Hour.Milliseconds())
			case n < 1500:
				user = fmt.Sprint("u", r.IntN(users))
				more = fmt.Sprintf(`,"position_ms":%d`, playMS)
				l.truth.watch(user, id, position{playMS, ts})
			}
			if kind != "play" {
				playMS = 0
			}
			if user == "" && r.IntN(20) == 0 {
				user = fmt.Sprint("a", r.IntN(audience))
			}
			if user != "" {
				more += fmt.Sprintf(`,"user_id":%q`, user)
			}
			surface := surfaces[r.IntN(len(surfaces))]
			if surface != "" {
				more += fmt.Sprintf(`,"attrs":{"surface":%q}`, surface)
			}
			l.truth.count(event{id, user, surface, kind, ts, playMS})
			// A fifth of the events have ids. Half of those go to Freshet's own topic with a key, and the others must be re-keyed.
			record, hasID := &kgo.Record{}, r.IntN(5) == 0
			if hasID {
				more += fmt.Sprintf(`,"event_id":"e%d"`, sent)
			}
			if hasID && r.IntN(2) == 0 {
				record.Topic, record.Key = l.prefix+".events", fmt.Append(nil, "e", sent)
			}
			record.Value = fmt.Appendf(nil, `{"ts":%d,"video_id":%s,"type":"%s","play_ms":%d%s}`, ts, id, kind, playMS, more)
			if hasID && r.IntN(20) == 0 {
				slot := r.IntN(len(retries))
				l.retry(retries[slot])
				retries[slot] = new(*record)
			}
			l.producer.Produce(l.t.Context(), record, l.acknowledged)
		}
	}
	for _, record := range retries {
		l.retry(record)
	}
	l.acknowledged(nil, l.producer.Flush(l.t.Context()))
}

// history writes over HTTP. A delete that timed out may still arrive at any time, so a deleted entry is not written again.
func (l *load) history(ctx context.Context) {
	r := rand.New(rand.NewPCG(*seed, 3))
	deleted := map[string]bool{}
	for ; ctx.Err() == nil; time.Sleep(30 * time.Millisecond) {
		user, id := fmt.Sprint("u", r.IntN(users)), fmt.Sprint("h", r.IntN(20))
		path := "/v1/users/" + user + "/history"
		switch entry, n := path+"/"+id, r.IntN(20); {
		case n < 6 || deleted[entry]:
			_, _ = l.call(http.MethodGet, path+"?limit=5", "", nil) // it loads the user, so that writes race with hydration
		case n == 6:
			l.request(http.MethodDelete, entry, "", nil)
			l.truth.forget(user, id)
			deleted[entry] = true
		default:
			p := position{r.Int64N(60_000), time.Now().UnixMilli() - r.Int64N(600_000)}
			if code := l.request(http.MethodPut, entry, fmt.Sprintf(`{"position_ms":%d,"ts":%d}`, p.PositionMS, p.TS), nil); code != http.StatusOK {
				l.t.Errorf("PUT %s gave %d", entry, code)
			}
			l.truth.watch(user, id, p)
		}
	}
}

// reader checks that whatever the index answers, during a rebuild too, is complete.
func (l *load) reader(ctx context.Context) {
	for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
		var got struct{ Items []document }
		if code, err := l.call(http.MethodGet, "/v1/recall?fields=id&author_id="+steadyAuthor, "", &got); err == nil && len(got.Items) != steady {
			l.t.Errorf("recall gave %d, with %d of the %d videos that must always be there", code, len(got.Items), steady)
		}
	}
}

// probe is one row change and one event, and when both could be found.
type probe struct{ began, seen time.Time }

// probe sends one after another, and a last one once ctx has ended.
func (l *load) probe(ctx context.Context) (probes []probe) {
	for last := false; !last; {
		last = ctx.Err() != nil
		began, n := time.Now(), int64(len(probes)+1)
		l.truth.count(event{video: "probe", kind: "like", ts: began.UnixMilli()})
		l.produce(fmt.Appendf(nil, `{"ts":%d,"video_id":"probe","type":"like"}`, began.UnixMilli()))
		l.retitle("probe", n)
		told := began
		l.insist(func() error {
			if time.Since(told) > 30*time.Second {
				var s status.Status
				_, err := l.call(http.MethodGet, "/v1/status", "", &s)
				l.t.Logf("probe %d waits for %v: lag %d, %+v, due %v, %.300s %v", n, time.Since(began).Round(time.Second), s.Events.Lag, s.Stats, s.Index.Due, fmt.Sprint(s.Problems), err)
				told = time.Now()
			}
			var got struct{ Items []document }
			if _, err := l.call(http.MethodGet, "/v1/recall?author_id="+probeAuthor, "", &got); err != nil {
				return err
			}
			if len(got.Items) != 1 || got.Items[0].Title != fmt.Sprint(n) || got.Items[0].Stats["7d"]["like"] != n {
				return fmt.Errorf("probe %d finds %+v", n, got.Items)
			}
			return nil
		})
		probes = append(probes, probe{began, time.Now()})
	}
	return probes
}
