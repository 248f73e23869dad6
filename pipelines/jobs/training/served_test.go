package training

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/configs"
	"freshet/internal/features"
	"freshet/internal/kafka"
	"freshet/internal/ops/status"
	"freshet/internal/serve"
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/pipelines/aggregate"
	"freshet/pipelines/jobs/importer"
	"freshet/pipelines/stats"
	"freshet/sinks/shard"
	"freshet/sinks/topics/catalog"
	"freshet/sinks/topics/deltas"
	"freshet/window"
)

// live is a deployment whose workers and API run in the test's process, by a clock that the test sets.
type live struct {
	Deployment
	t     *testing.T
	clock atomic.Int64
	api   http.ServeMux
	// flush stops the stats worker and empties Redis.
	flush func()
	fleet status.Fleet
}

// deploy creates the behaviour topics that the settings list, under the log's prefix, and starts the workers.
func deploy(t *testing.T, config *configs.Config, now int64) *live {
	d, logID := &live{t: t}, ""
	config.Kafka = testbed.Kafka(t)
	d.Log, logID = testbed.Log(t, config.Kafka)
	testbed.DeleteTopic(t, d.Log, d.Log.Topics.Clock) // the brokers' clock cannot be set, so the workers must do without it
	for i := range config.Events.Topics {
		name := &config.Events.Topics[i].Name
		*name = config.Kafka.Prefix + "." + *name
		_, err := d.Log.Admin().CreateTopic(t.Context(), 2, 1, nil, *name)
		check(t, err)
	}
	where := testbed.Redis(t)
	redis := testbed.Connect(t, where)
	d.Store, d.Topics = shard.NewStore(redis, where.Prefix, config.Kafka.Shards), config.EventTopics()
	d.clock.Store(now)
	d.Now = func() time.Time { return time.UnixMilli(d.clock.Load()) }
	d.fleet = status.NewFleet(redis, where.Prefix)
	config.Window.FlushEvery = 50 * time.Millisecond
	board := testbed.Board(t)
	testbed.Go(t, (&aggregate.Worker{
		Settings: config.Window, Log: d.Log, Topics: d.Topics, Counters: config.Counters(), Features: config.Stats.Features(), Report: board.For(aggregate.Name), Now: d.Now,
	}).Run)
	stop := testbed.Go(t, (&stats.Worker{Settings: config.Stats, Log: d.Log, Store: d.Store, LogID: logID, Report: board.For(stats.Name), Now: d.Now}).Run)
	d.flush = func() {
		_ = stop()
		check(t, redis.FlushAll(t.Context()).Err())
	}
	(&serve.Features{Reader: config.Features(d.Store), Priors: config.Index.Priors, Now: d.Now}).Register(&d.api)
	return d
}

func (d *live) PutVideos(ctx context.Context, videos []video.Video) error {
	return catalog.PutVideos(ctx, d.Log, videos)
}

// settle waits until the shards have all that was sent.
func (d *live) settle() {
	ctx, cancel := context.WithTimeout(d.t.Context(), testbed.Patience)
	defer cancel()
	observer := status.Observer{Log: d.Log, Fleet: d.fleet}
	for name := range d.Topics {
		observer.EventTopics = append(observer.EventTopics, name)
	}
	check(d.t, observer.WaitCounted(ctx, nil))
	ends, err := d.Log.Ends(ctx, d.Log.Topics.Catalog, d.Log.Topics.Deltas)
	check(d.t, err)
	testbed.Eventually(d.t, func() error {
		states, err := d.Store.States(ctx)
		for n, state := range states {
			end := func(topic string) int64 { return ends[kafka.Partition{Topic: topic, Number: int32(n)}] }
			head := state.Head
			if head.Phase != shard.Ready || head.Clock < window.Minute(d.clock.Load()) ||
				head.Offsets.Catalog < end(d.Log.Topics.Catalog) || head.Offsets.Deltas < end(d.Log.Topics.Deltas) {
				return fmt.Errorf("shard %d is behind: %+v", n, head)
			}
		}
		return err
	})
}

// subject is a video, an author or a user in the answer of POST /v1/features.
type subject struct {
	AuthorID     string `json:"author_id"`
	Stats, Rates map[string]map[string]float64
	By           map[string]map[string]map[string]map[string]float64
	Tags         json.RawMessage
	Authors      []features.Weighted
}

// served returns the columns that a client would make of the API's answer for a row's exposure, or nil if the API has no such video.
func (d *live) served(r row) row {
	request := row{"videos": []any{r["video_id"]}, "user_id": r["user_id"]}
	if r["author_id"] != nil {
		request["authors"] = []any{r["author_id"]}
	}
	reply := httptest.NewRecorder()
	d.api.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, "/v1/features", strings.NewReader(jsonLines(request))))
	var answer struct {
		Videos, Authors map[string]*subject
		User            *subject
	}
	if err := json.Unmarshal(reply.Body.Bytes(), &answer); err != nil || reply.Code != http.StatusOK {
		d.t.Fatalf("POST /v1/features: %d %s: %v", reply.Code, reply.Body, err)
	}
	v := answer.Videos[r.text("video_id")]
	if v == nil {
		return nil
	}
	flat := row{"author_id": v.AuthorID}
	flatten := func(prefix string, horizons map[string]map[string]float64) {
		for horizon, figures := range horizons {
			for name, figure := range figures {
				flat[prefix+name+"_"+horizon] = figure
			}
		}
	}
	flatten("", v.Stats)
	flatten("", v.Rates)
	flatten("surface_", v.By["surface"][r.text("surface")])
	flatten("author_", answer.Authors[v.AuthorID].Stats)
	if u := answer.User; u != nil {
		flatten("user_", u.Stats)
		var tags []string
		var profile []features.Weighted
		check(d.t, json.Unmarshal([]byte(cmp.Or(string(v.Tags), "null")), &tags))
		check(d.t, json.Unmarshal(u.Tags, &profile))
		flat["user_tag_weight"], flat["user_author_weight"] = weightOf(profile, tags...), weightOf(u.Authors, v.AuthorID)
	}
	return flat
}

// differs returns how a row's features differ from what is served, if they do.
func (d *live) differs(r row) error {
	served := d.served(r)
	if served == nil && r["author_id"] == nil {
		return nil
	}
	for name := range served {
		if _, ok := r[name]; !ok {
			return fmt.Errorf("the API serves %s, which is no column", name)
		}
	}
	for name, value := range r {
		if !isLabel(name) && !slices.Contains([]string{"ts", "user_id", "video_id", "surface"}, name) && served[name] != value {
			return fmt.Errorf("the exposure of %v to %v at %d has %s %v, and the API serves %v", r["video_id"], r["user_id"], r.ts(), name, value, served[name])
		}
	}
	return nil
}

// compareWithAPI exports a job's files. It then feeds them to the workers up to some of the rows' minutes, and asks the API for each row of those.
func compareWithAPI(t *testing.T, config *configs.Config, j Job, stops int) {
	rows, _ := exported(t, j)
	d := deploy(t, config, rows[0].ts())
	files := j.File
	files.Counters, files.Path = config.Counters(), j.Videos
	_, err := importer.Videos(t.Context(), d, files)
	check(t, err)
	files.Path = j.File.Path
	var pending []kafka.Event
	_, err = importer.ReadEvents(t.Context(), files, func(batch []kafka.Event) error {
		pending = append(pending, batch...)
		return nil
	})
	check(t, err)

	compared, above := 0, map[string]bool{}
	for stop := 1; stop <= stops; stop++ {
		// The busiest minute of this part of the rows is the sample.
		byMinute, now := map[int64][]row{}, int64(0)
		for _, r := range rows[(stop-1)*len(rows)/stops : stop*len(rows)/stops] {
			start := r.ts() / minute * minute
			byMinute[start] = append(byMinute[start], r)
			if len(byMinute[start]) >= len(byMinute[now]) {
				now = start
			}
		}
		d.clock.Store(now)
		var due []kafka.Event
		pending = slices.DeleteFunc(pending, func(e kafka.Event) bool {
			var line struct{ TS int64 }
			check(t, json.Unmarshal(e.Line, &line))
			if line.TS < now {
				due = append(due, e)
			}
			return line.TS < now
		})
		check(t, d.Log.PutKeyedEvents(t.Context(), due))
		d.settle()
		for _, r := range byMinute[now] {
			testbed.Eventually(t, func() error { return d.differs(r) }) // the viewers follow the clock a moment later
			for name, value := range r {
				number, _ := value.(float64)
				above[name] = above[name] || number > 0 && r["author_id"] != nil
			}
			compared++
		}
	}
	for _, name := range []string{"click_24h", "viewers_7d", "surface_play_30d", "author_click_24h", "user_click_all", "user_tag_weight"} {
		if !above[name] {
			t.Errorf("no row that was compared has %s above 0", name)
		}
	}
	t.Logf("compared %d rows of %d, in %d columns", compared, len(rows), len(rows[0]))
}

func TestRowsEqualWhatTheAPIServes(t *testing.T) {
	t.Parallel()
	config := settings(t, everything)
	compareWithAPI(t, config, jobOf(t, config, jsonLines(shuffled(7, generate(7, 70))...), jsonLines(catalogue...)), 5)
}

// kuairand returns the job that exports the data set's rows of the users who were active in one minute in so many.
// Those minutes are then the busiest, and their users have all their history.
func kuairand(t testing.TB, config *configs.Config, oneIn int64) Job {
	file, err := os.Open(testbed.Data(t, "kuairand/log.csv.gz"))
	check(t, err)
	defer file.Close() //nolint:errcheck // it is only read
	unzipped, err := gzip.NewReader(file)
	check(t, err)
	data, err := io.ReadAll(unzipped)
	check(t, err)
	header, body, _ := strings.Cut(string(data), "\n")
	timeColumn, active := slices.Index(strings.Split(header, ","), "time_ms"), map[string]bool{}
	for line := range strings.Lines(body) {
		cells := strings.SplitN(line, ",", timeColumn+2)
		ts, err := strconv.ParseInt(cells[timeColumn], 10, 64)
		check(t, err)
		active[cells[0]] = active[cells[0]] || ts/minute%oneIn == 0
	}
	log := bytes.NewBufferString(header + "\n")
	for line := range strings.Lines(body) {
		if user, _, _ := strings.Cut(line, ","); active[user] {
			log.WriteString(line)
		}
	}
	j := jobOf(t, config, log.String(), "")
	j.Videos = testbed.Data(t, "kuairand/videos.csv")
	j.File.Videos, j.File.Events, err = configs.LoadMapping(filepath.Join(testbed.Root(), "configs/kuairand.yaml"))
	check(t, err)
	return j
}

var kuairandSettings = strings.NewReplacer("[home, search]", `["0", "1", "2", "4"]`, "types: [share]", "").Replace(everything)

func TestKuaiRandRowsEqualWhatTheAPIServes(t *testing.T) {
	t.Parallel()
	config := settings(t, kuairandSettings)
	compareWithAPI(t, config, kuairand(t, config, 2000), 4)
}

func BenchmarkKuaiRand(b *testing.B) {
	for _, c := range [][2]string{{"plain", ""}, {"everything", kuairandSettings}} {
		b.Run(c[0], func(b *testing.B) {
			j := kuairand(b, settings(b, c[1]), 1)
			j.Output += ".parquet"
			for b.Loop() {
				report, err := j.Run(b.Context())
				check(b, err)
				b.ReportMetric(float64(report.Rows), "rows")
			}
		})
	}
}

func TestFromTheTopics(t *testing.T) {
	t.Parallel()
	config := settings(t, `
events:
  fields: {event_id: event_id}
  drop_if: 'user_id == "bot"'
  topics: [{name: plain, type_values: {shown: exposure, click: click}}, {name: spread, repeats: {rekey: true}}]
stats: {of: [author, user]}`)
	d := deploy(t, config, began+hour)
	d.Archive = testbed.Archive(t)
	check(t, d.PutVideos(t.Context(), catalogue))
	send := func(topic string, partition int32, list ...event) {
		for _, e := range list {
			check(t, d.Log.Produce(t.Context(), &kgo.Record{Topic: topic, Partition: partition, Value: []byte(jsonLines(e))}))
		}
	}
	plain, spread := config.Events.Topics[0].Name, config.Events.Topics[1].Name
	click := at(1000, "u", "v1", "click").withID("c")
	send(plain, 0, at(10*minute, "u", "v1", "shown"), click, click, at(0, "bot", "v1", "shown"), at(0, "u", "v1", "unheard of"))
	send(spread, 0, at(0, "u", "v1", "exposure").withID("e"), at(2000, "u", "v1", "like"))
	send(spread, 1, at(0, "u", "v1", "exposure").withID("e"))
	for _, user := range []string{"gone", "left"} {
		send(d.Log.Topics.Events, 0, at(2*minute, user, "v4", "exposure"), at(3*minute, user, "v4", "click"), at(40*minute, user, "v4", "exposure"))
	}
	// Only the shards know of one erasure, and only the archive of the other.
	check(t, d.Log.Produce(t.Context(), deltas.Erasure(d.Log.Topics.Deltas, d.Log.Shards(), "gone", began+3*minute)))
	check(t, d.Archive.Erase(t.Context(), "left", began+3*minute))
	d.settle()

	j := jobOf(t, config, "", "")
	j.File.Path, j.Deployment = "", &d.Deployment
	rows, report := exported(t, j)
	wantRows(t, rows, "user_id video_id exposure_1h click_1h author_click_1h user_click_1h label_click label_like labels_complete",
		"u v1 0 0 0 0 1 1 1", "u v1 1 1 3 1 0 0 1", "gone v4 2 2 3 0 0 0 0", "left v4 2 2 3 0 0 0 0")
	if report.Repeats != 2 || report.Ignored != 1 || report.Rejected != 1 || report.Erased != 2 || !strings.Contains(report.String(), "unheard of") {
		t.Fatal(report)
	}

	j.Videos = writeTemp(t, "videos.csv", "id,author_id\nv1,someone\n")
	rows, _ = exported(t, j)
	wantRows(t, rows, "author_id", "someone", "someone", "<nil>", "<nil>")

	// Without the shards, the export could not tell who was erased.
	d.flush()
	for _, j.Videos = range []string{j.Videos, ""} {
		if _, err := j.Run(t.Context()); !errors.Is(err, shard.ErrNotReady) {
			t.Fatalf("with an empty Redis, the error is %v", err)
		}
	}
}
