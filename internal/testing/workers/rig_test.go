package workers

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/embedded/search"
	"freshet/internal/health"
	"freshet/internal/kafka"
	"freshet/internal/ops/status"
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/pipelines/aggregate"
	indexworker "freshet/pipelines/index"
	"freshet/pipelines/stats"
	"freshet/sinks/elastic"
	"freshet/sinks/index"
	"freshet/sinks/redisconn"
	"freshet/sinks/shard"
	"freshet/sinks/topics/catalog"
	"freshet/sinks/topics/deadletter"
	"freshet/sources/events"
	"freshet/window"
)

var check = testbed.Check

type engine interface {
	indexworker.Index
	status.Index
	Search(context.Context, index.Query) (index.Result, error)
}

// rig is one deployment whose workers run in the test's process.
type rig struct {
	t             *testing.T
	kafka         kafka.Settings
	dial          dialer
	log           *kafka.Log
	logID         string
	redisSettings redisconn.Settings
	redis         redis.UniversalClient
	store         *shard.Store
	index         engine
	elastic       elastic.Settings
	board         *health.Board
	producer      *kgo.Client
	// cluster is the broker of a virtual rig.
	cluster *kfake.Cluster

	// topic is the user's behaviour topic, of four partitions.
	topic    string
	mapping  events.Mapping
	counters video.Counters
	window   aggregate.Settings
	stats    stats.Settings
	indexing indexworker.Settings
	ahead    timeShift
}

// timeShift is how far a test has moved the workers' clock, in nanoseconds.
type timeShift struct {
	by atomic.Int64
	// begin deletes the clock topic. The brokers' clock cannot move too, so the workers must do without it.
	begin func()
}

func (s *timeShift) Store(by int64) {
	s.begin()
	s.by.Store(by)
}

func (s *timeShift) Add(by int64) { s.Store(s.Load() + by) }
func (s *timeShift) Load() int64  { return s.by.Load() }

// newRig runs on the testbed's backends: real servers under the tag.
func newRig(t *testing.T) *rig {
	t.Parallel()
	return newSerialRig(t)
}

// newTransactionalRig is newRig on a log that has transactions.
func newTransactionalRig(t *testing.T) *rig {
	t.Parallel()
	return rigOn(t, testbed.TransactionalKafka(t))
}

// newSerialRig is newRig for a test that has several.
func newSerialRig(t *testing.T) *rig { return rigOn(t, testbed.Kafka(t)) }

func rigOn(t *testing.T, s kafka.Settings) *rig {
	r := baseRig(t, s, dialTCP, testbed.Redis(t))
	schema := index.Schema{Counters: append(video.BuiltinCounters(), "share"), LogID: r.logID}
	if testbed.Real {
		r.elastic = elastic.Defaults()
		r.elastic.Addresses, r.elastic.Alias = []string{testbed.Env(t, "FRESHET_TEST_ELASTICSEARCH")}, r.kafka.Prefix
		r.elastic.Shards, r.elastic.Replicas = 2, 0
		t.Cleanup(func() { testbed.DropIndices(r.elastic.Addresses[0], r.elastic.Alias) })
		x, err := elastic.New(r.elastic, schema)
		check(t, err)
		r.index = x
		return r
	}
	x, err := search.Open(t.TempDir(), schema)
	check(t, err)
	t.Cleanup(func() { check(t, x.Close()) })
	r.index = x
	return r
}

// newVirtualRig runs inside a synctest bubble, on a virtual network. Redis lives outside it:
// virtual time stands still while a reply is awaited.
func newVirtualRig(t *testing.T, redisSettings redisconn.Settings, shards int) (*rig, *modelIndex) {
	broker := testbed.StartVirtualKafka(t, shards)
	r := baseRig(t, broker.Settings, broker.Dial, redisSettings)
	model := newModelIndex()
	r.index, r.cluster = model, broker.Cluster
	return r, model
}

// onRealOrVirtual runs a subtest on the real servers, or without them in virtual time on a broker that it can control.
func onRealOrVirtual(t *testing.T, name string, test func(*testing.T, *rig)) {
	t.Run(name, func(t *testing.T) {
		if testbed.Real {
			test(t, newRig(t))
			return
		}
		t.Parallel()
		settings := testbed.Redis(t)
		synctest.Test(t, func(t *testing.T) {
			r, _ := newVirtualRig(t, settings, 4)
			test(t, r)
		})
	})
}

func baseRig(t *testing.T, s kafka.Settings, dial dialer, redisSettings redisconn.Settings) *rig {
	s.Options = []kgo.Opt{kgo.Dialer(dial)}
	r := &rig{
		t: t, kafka: s, dial: dial, redisSettings: redisSettings, board: testbed.Board(t), topic: s.Prefix + ".behaviour",
		counters: video.BuiltinCounters(), window: aggregate.Defaults(), stats: stats.Defaults(), indexing: indexworker.Defaults(),
	}
	r.window.FlushEvery = 100 * time.Millisecond
	r.log, r.logID = testbed.Log(t, s)
	r.redis = testbed.Connect(t, r.redisSettings)
	r.store = shard.NewStore(r.redis, r.redisSettings.Prefix, s.Shards)
	r.ahead.begin = sync.OnceFunc(func() {
		testbed.DeleteTopic(t, r.log, r.log.Topics.Clock)
	})
	r.createTopic()
	return r
}

// createTopic makes the behaviour topic, and a producer that knows no earlier one.
func (r *rig) createTopic() {
	testbed.Eventually(r.t, func() error {
		_, err := r.log.Admin().CreateTopic(r.t.Context(), 4, 1, nil, r.topic)
		return err
	})
	r.producer = r.client()
}

func (r *rig) client(options ...kgo.Opt) *kgo.Client {
	client, err := r.log.NewClient(append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.UnknownTopicRetries(50))...)
	check(r.t, err)
	r.t.Cleanup(client.Close)
	return client
}

func (r *rig) now() time.Time { return time.Now().Add(time.Duration(r.ahead.Load())) }

// setClock moves the workers' clock forward, to the next time that it shows the given hour and minute.
func (r *rig) setClock(hour, minute int) time.Time {
	at := r.now().UTC().Truncate(24 * time.Hour).Add(time.Duration(hour)*time.Hour + time.Duration(minute)*time.Minute)
	if at.Before(r.now()) {
		at = at.Add(24 * time.Hour)
	}
	r.ahead.Store(int64(time.Until(at)))
	return at
}

func (r *rig) aggregator(log *kafka.Log) *aggregate.Worker {
	return &aggregate.Worker{
		Settings: r.window, Log: log, Topics: map[string]events.Mapping{r.topic: r.mapping}, Counters: r.counters,
		Report: r.board.For(aggregate.Name), Now: r.now,
	}
}

func (r *rig) statsWorker(log *kafka.Log, store *shard.Store) *stats.Worker {
	return &stats.Worker{Settings: r.stats, Log: log, Store: store, LogID: r.logID, Report: r.board.For(stats.Name), Now: r.now, LargeMove: r.indexing.LargeMove}
}

func (r *rig) indexWorker(log *kafka.Log, store *shard.Store, x indexworker.Index) *indexworker.Worker {
	return &indexworker.Worker{Settings: r.indexing, Log: log, Store: store, Index: x, Counters: r.counters, Report: r.board.For(indexworker.Name)}
}

func (r *rig) startAggregate() func() error { return testbed.Go(r.t, r.aggregator(r.log).Run) }
func (r *rig) startStats() func() error     { return testbed.Go(r.t, r.statsWorker(r.log, r.store).Run) }
func (r *rig) startIndex() func() error {
	return testbed.Go(r.t, r.indexWorker(r.log, r.store, r.index).Run)
}

func (r *rig) startAll() {
	r.startAggregate()
	r.startStats()
	r.startIndex()
}

func (r *rig) observer() *status.Observer {
	return &status.Observer{Log: r.log, Store: r.store, Index: r.index, Fleet: status.NewFleet(r.redis, r.redisSettings.Prefix), EventTopics: []string{r.topic}}
}

func (r *rig) patient() context.Context {
	ctx, cancel := context.WithTimeout(r.t.Context(), testbed.Patience)
	r.t.Cleanup(cancel)
	return ctx
}

// wait is `status --wait`.
func (r *rig) wait() {
	r.t.Helper()
	check(r.t, testbed.Settle(r.patient(), r.observer()))
}

// tally checks the account of the records read, and that none is left.
func (r *rig) tally(counted, expired, dead, gaps int64) status.Events {
	r.t.Helper()
	var e status.Events
	testbed.Eventually(r.t, func() error {
		e = r.observer().Collect(r.t.Context()).Events
		if e.Read != counted+expired+dead || e.Counted != counted || e.Expired != expired || e.DeadLettered != dead || e.Gaps != gaps || e.Lag != 0 {
			return fmt.Errorf("events: %+v, want %d counted, %d expired, %d dead, %d gaps", e, counted, expired, dead, gaps)
		}
		return nil
	})
	return e
}

func event(at time.Time, id, kind string) string {
	return fmt.Sprintf(`{"ts":%d,"video_id":%q,"type":%q}`, at.UnixMilli(), id, kind)
}

func (r *rig) plays(n int, id string) []string {
	return slices.Repeat([]string{event(r.now(), id, "play")}, n)
}

func (r *rig) records(partition int32, lines ...string) (records []*kgo.Record) {
	for _, line := range lines {
		records = append(records, &kgo.Record{Topic: r.topic, Partition: partition, Value: []byte(line)})
	}
	return records
}

func (r *rig) send(partition int32, lines ...string) {
	r.t.Helper()
	check(r.t, r.producer.ProduceSync(r.patient(), r.records(partition, lines...)...).FirstErr())
}

func (r *rig) put(id, author string) {
	r.t.Helper()
	check(r.t, catalog.PutVideos(r.t.Context(), r.log, []video.Video{{ID: id, AuthorID: author, Enabled: true}}))
}

func (r *rig) entry(id string) *shard.Entry {
	r.t.Helper()
	var entries []shard.Entry
	testbed.Eventually(r.t, func() (err error) {
		entries, err = r.store.Read(r.t.Context(), id)
		return err
	})
	return &entries[0]
}

func (r *rig) totals(id string) video.Totals {
	e := r.entry(id)
	return e.Stats.Totals(window.Minute(r.now().UnixMilli()), e.Head.Counters, r.counters, video.Features{})
}

// wantPlays checks a video's plays over 7 days in Redis.
func (r *rig) wantPlays(id string, want int64) {
	r.t.Helper()
	if got := r.totals(id).Counts[video.LastWeek][video.Play]; got != want {
		r.t.Fatalf("video %s has %d plays in Redis, want %d", id, got, want)
	}
}

// wantFound checks what a search finds, given as id/author/plays in order of id.
func (r *rig) wantFound(want ...string) {
	r.t.Helper()
	if got := r.found(); !slices.Equal(got, want) {
		r.t.Fatalf("a search finds %q, want %q", got, want)
	}
}

func (r *rig) found(authors ...string) (found []string) {
	r.t.Helper()
	result, err := r.index.Search(r.t.Context(), index.Query{Authors: authors, Limit: index.MaxLimit})
	check(r.t, err)
	for _, hit := range result.Hits {
		doc := parseDocument(hit.Source)
		found = append(found, fmt.Sprintf("%s/%s/%d", doc.ID, doc.AuthorID, doc.Stats.Counts[video.LastWeek][video.Play]))
	}
	slices.Sort(found)
	return found
}

// letters returns the dead letters' reasons, by origin.
func (r *rig) letters() map[string]deadletter.Letter {
	letters := map[string]deadletter.Letter{}
	check(r.t, r.log.Scan(r.t.Context(), kafka.Partition{Topic: r.log.Topics.DeadLetters}, func(record *kgo.Record) error {
		letter, err := deadletter.Decode(record)
		origin, _, _ := strings.Cut(strings.TrimPrefix(letter.Origin, r.topic+"/"), "@")
		letters[origin] = letter
		return err
	}))
	return letters
}

// problem waits until the board has a problem that mentions text.
func (r *rig) problem(text string) {
	r.t.Helper()
	testbed.Eventually(r.t, func() error {
		problems := r.board.Problems()
		if !slices.ContainsFunc(problems, func(p health.Problem) bool { return strings.Contains(p.Reason, text) }) {
			return fmt.Errorf("no problem mentions %q: %+v", text, problems)
		}
		return nil
	})
}

// warned returns the text of a warning on the board that mentions text, or "".
func (r *rig) warned(text string) string {
	for _, w := range r.board.Warnings() {
		if strings.Contains(w.Reason, text) {
			return w.Reason
		}
	}
	return ""
}

// warning waits until the board has a warning that mentions text, and returns all of it.
func (r *rig) warning(text string) (found string) {
	r.t.Helper()
	testbed.Eventually(r.t, func() error {
		if found = r.warned(text); found == "" {
			return fmt.Errorf("no warning mentions %q: %+v", text, r.board.Warnings())
		}
		return nil
	})
	return found
}

// noWarning waits until no warning mentions text.
func (r *rig) noWarning(text string) {
	r.t.Helper()
	testbed.Eventually(r.t, func() error {
		if found := r.warned(text); found != "" {
			return fmt.Errorf("there is still the warning %q", found)
		}
		return nil
	})
}
