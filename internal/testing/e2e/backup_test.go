package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/internal/testing/testbed"
)

// keepFirst leaves the recount with the log's first rows, and moves them to end within the last hour.
func (r *recount) keepFirst(n int) {
	r.log.rows = r.log.rows[:n]
	for _, column := range []*[]int64{&r.video, &r.ms, &r.click, &r.like, &r.say, &r.watch} {
		*column = (*column)[:n]
	}
	hour := time.Hour.Milliseconds()
	r.shift = (time.Now().UnixMilli() - slices.Max(r.ms)) / hour * hour
}

// lines returns some rows of the log as canonical events with ids. A play's position is its play time.
func (m *featureModel) lines(from, to int) (lines []string) {
	for i := from; i < to; i++ {
		for kind, happened := range map[string]int64{"exposure": 1, "click": m.click[i], "play": m.watch[i], "like": m.like[i], "comment": m.say[i]} {
			more := ""
			if kind == "play" {
				more = fmt.Sprintf(`,"play_ms":%d,"position_ms":%[1]d`, m.watch[i])
			}
			if happened > 0 {
				lines = append(lines, fmt.Sprintf(`{"event_id":"r%d","ts":%d,"user_id":%d,"video_id":%d,"type":%q,"attrs":{"surface":"%d"}%s}`,
					i, m.ms[i]+m.shift, m.user[i], m.video[i], kind, m.tab[i], more))
			}
		}
	}
	return lines
}

// histories returns the rows that an export of watch history must have, in order.
func (m *featureModel) histories() (rows []string) {
	for user, all := range m.byUser {
		latest := map[int64][2]int64{}
		for _, i := range all {
			if old, now := latest[m.video[i]], [2]int64{m.ms[i] + m.shift, m.watch[i]}; m.watch[i] > 0 && slices.Compare(now[:], old[:]) > 0 {
				latest[m.video[i]] = now
			}
		}
		for id, at := range latest {
			rows = append(rows, fmt.Sprintf(`"%s","%d",%d,%d`, user, id, at[1], at[0]))
		}
	}
	slices.Sort(rows)
	return rows
}

func must(t *testing.T, d *testbed.Deployment, method, path, body string) string {
	t.Helper()
	code, reply := d.Do(method, path, body)
	if code != http.StatusOK {
		t.Fatalf("%s %s: %d %s", method, path, code, reply)
	}
	return reply
}

func refused(t *testing.T, d *testbed.Deployment, cause string, args ...string) {
	t.Helper()
	if _, err := d.Try(args...); err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("freshet %v gave %v, want an error with %q", args, err, cause)
	}
}

func writeFile(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// The sender cannot know which of its requests the backup has, so afterwards it repeats all that may be missing, as an SDK would.
func TestABackupUnderTrafficMovesAnEmbeddedDeploymentTo64Shards(t *testing.T) {
	const rows, early, perPost = 24_000, 12_000, 50
	r := newRecount(t)
	r.keepFirst(rows)
	m := newFeatureModel(t, r)
	settings := maps.Clone(everyFeature)
	maps.Copy(settings, map[string]string{"index.min_rate": "20000", "events.repeats.max_ids": "4000", "stats.snapshot_every": "0s"})
	old := testbed.Embedded(t, settings)
	old.Heavy = true
	running := old.Start()
	old.Run(importArgs("videos", testbed.Data(t, "kuairand/videos.csv"))...)
	old.Post("/v1/events", m.lines(0, early)...)
	imported := writeFile(t, "events.jsonl", event(time.Now(), "not in the catalogue", "like"))
	old.Run("import", "events", imported)
	old.Run("import", "features", "author", writeFile(t, "authors.csv", "id,fans\n"+m.author[r.ids[0]]+",12\n"))
	old.Wait()

	users := slices.SortedFunc(maps.Keys(m.byUser), func(a, b string) int { return len(m.byUser[b]) - len(m.byUser[a]) })
	erasedBefore, erasedAfter := users[0], users[1]
	must(t, old, http.MethodDelete, "/v1/users/"+erasedBefore, "")
	must(t, old, http.MethodPut, "/v1/users/viewer/history/deleted", `{"position_ms":5}`)
	must(t, old, http.MethodDelete, "/v1/users/viewer/history/deleted", "")
	var top struct{ Items []struct{ ID string } }
	old.Get("/v1/users/viewer/feed", &top)
	must(t, old, http.MethodPut, "/v1/users/viewer/hidden/"+top.Items[0].ID, "")

	var sent atomic.Int64
	var traffic sync.WaitGroup
	var stop atomic.Bool
	traffic.Go(func() {
		for from := early; from < rows && !stop.Load(); from += perPost {
			old.Do(http.MethodPost, "/v1/events", strings.Join(m.lines(from, from+perPost), "\n"))
			sent.Store(int64(from + perPost))
			time.Sleep(50 * time.Millisecond)
		}
	})
	time.Sleep(time.Second)
	acknowledged, dir := int(sent.Load()), filepath.Join(t.TempDir(), "backup")
	t.Log(old.Run("backup", dir))
	stop.Store(true)
	if traffic.Wait(); int(sent.Load()) == acknowledged {
		t.Fatal("nothing was posted during the backup")
	}
	must(t, old, http.MethodDelete, "/v1/users/"+erasedAfter, "")
	erasures := filepath.Join(t.TempDir(), "erasures.jsonl")
	old.Run("history", "export", "--erasures", "-o", erasures)
	check(t, running.Stop())

	settings["kafka.shards"], settings["kafka.event_partitions"] = "64", "2"
	d := testbed.Deploy(t, settings)
	d.Heavy = true
	restore := []string{"restore", dir, "--erasures", erasures}
	for _, after := range []time.Duration{0, 300 * time.Millisecond, 600 * time.Millisecond} {
		doomed := d.Spawn(restore...)
		for !strings.Contains(doomed.Output(), "restoring") && doomed.Alive() == nil {
			time.Sleep(time.Millisecond)
		}
		time.Sleep(after)
		if doomed.Kill(); after == 0 {
			refused(t, d, "restore into this deployment has not finished", "run")
		}
	}
	t.Log(d.Run(restore...))
	d.Start()
	d.Wait()
	refused(t, d, "new deployment", restore...)
	refused(t, d, "already imported", "import", "events", imported)
	refused(t, d, "restored from a backup", "backfill", "--recount", "--since", "2d")

	d.Post("/v1/events", m.lines(acknowledged-200, rows)...)
	must(t, d, http.MethodPut, "/v1/users/viewer/history/deleted", fmt.Sprintf(`{"position_ms":5,"ts":%d}`, time.Now().Add(-time.Hour).UnixMilli()))
	if s := d.Wait(); s.Events.Repeats == 0 || s.Stats.Shards != 64 {
		t.Errorf("the status has %+v and %+v", s.Events, s.Stats)
	}
	m.byUser[erasedBefore], m.byUser[erasedAfter] = nil, nil
	m.compare(t, d, 10)
	m.compareUser(t, d, erasedBefore)
	m.compareUser(t, d, erasedAfter)
	got := strings.Fields(d.Run("history", "export", "--format", "csv"))[1:]
	if slices.Sort(got); !slices.Equal(got, m.histories()) {
		t.Errorf("the export has %d entries, and differs from the %d of the recount", len(got), len(m.histories()))
	}
	if reply := must(t, d, http.MethodGet, "/v1/authors/"+m.author[r.ids[0]], ""); !strings.Contains(reply, `"fans":12`) {
		t.Errorf("the imported features are lost: %s", reply)
	}
	if reply := must(t, d, http.MethodGet, "/v1/users/viewer/feed?limit=300", ""); strings.Contains(reply, `{"id":"`+top.Items[0].ID+`"`) {
		t.Errorf("the hidden video %s is in the feed", top.Items[0].ID)
	}
	d.Run("verify")
}

// onKafka returns deployments that share their brokers.
func onKafka(t *testing.T, n int, settings map[string]string) (all []*testbed.Deployment) {
	var brokers []string
	if !testbed.Real {
		brokers = testbed.Kafka(t).Brokers
	}
	for range n {
		d := testbed.Deploy(t, settings)
		if d.Heavy = true; !testbed.Real {
			d.Settings["kafka.brokers"], d.Settings["kafka.prefix"] = brokers[0], testbed.Name()
		}
		all = append(all, d)
	}
	return all
}

func TestARestoreGoesOnInTheUsersTopic(t *testing.T) {
	for name, keyed := range map[string]bool{"keyed by user": true, "re-keyed": false} {
		t.Run(name, func(t *testing.T) {
			r := newRecount(t)
			r.keepFirst(40_000)
			both := onKafka(t, 2, map[string]string{"index.min_rate": "20000", "window.max_panes": "2000"})
			s, d := newSDKTopic(t, both[0], keyed), both[1]
			s.Run(importArgs("videos", testbed.Data(t, "kuairand/videos.csv"))...)
			uploads := withRetries(rand.New(rand.NewPCG(1, 2)), r.uploads(t))
			workers := s.work("aggregate", "stats", "index", "history")
			check(t, s.send(uploads[:len(uploads)/3]...))
			s.Wait()

			saved, next := make(chan error), len(uploads)/3
			dir := filepath.Join(t.TempDir(), "backup")
			go func() {
				time.Sleep(500 * time.Millisecond)
				_, err := s.Try("backup", dir)
				saved <- err
			}()
			for done := false; !done; {
				select {
				case err := <-saved:
					check(t, err)
					done = true
				case <-time.After(5 * time.Millisecond):
					check(t, s.send(uploads[next:min(next+2, len(uploads))]...))
					next = min(next+2, len(uploads))
				}
			}
			workers.Kill()
			check(t, s.send(uploads[next:]...))

			d.Settings["config"], d.Settings["kafka.shards"] = s.Settings["config"], "7"
			if out := d.Run("restore", dir); !strings.Contains(out, "go on from the backup's positions in "+s.name) {
				t.Errorf("the restore said %s", out)
			}
			d.Start()
			got, want := d.Wait().Events, tallyOf(uploads, time.Now())
			if got.Read != want.Read || got.Repeats != want.Repeats || got.Counted+got.Expired != want.Counted+want.Expired || got.Gaps != 0 {
				t.Errorf("the status has %+v, want %+v", got.Tally, want)
			}
			r.compare(t, d)
			d.Run("verify")
			var recounted struct{ Records, Videos int }
			check(t, json.Unmarshal([]byte(d.Run("backfill", "--recount", "--since", "6d", "--dry-run", "--json")), &recounted))
			if recounted.Records < len(uploads) || recounted.Videos != 0 {
				t.Errorf("a recount finds %+v", recounted)
			}
		})
	}
}

func TestARestoreOntoAnotherKafka(t *testing.T) {
	topic, written := testbed.Name(), time.Now().Add(-time.Minute)
	settings := map[string]string{"events.topics": topic}
	// fill creates the topic, and gives it plays that were written so many seconds after a minute ago.
	fill := func(d *testbed.Deployment, seconds ...int) {
		s := kafka.Defaults()
		s.Brokers = testbed.Kafka(t).Brokers
		d.Settings["kafka.brokers"], d.Settings["kafka.prefix"] = s.Brokers[0], testbed.Name()
		log, err := kafka.Open(s)
		check(t, err)
		defer log.Close()
		if topics, _ := log.Describe(t.Context(), topic); len(topics) > 0 { // the real brokers are the same each time
			testbed.DeleteTopic(t, log, topic)
		}
		testbed.Eventually(t, func() error { _, err := log.Admin().CreateTopic(t.Context(), 1, 1, nil, topic); return err })
		for _, n := range seconds {
			at := written.Add(time.Duration(n) * time.Second)
			check(t, log.Produce(t.Context(), &kgo.Record{Topic: topic, Timestamp: at, Value: []byte(event(at, "7", "play"))}))
		}
	}
	old, dir := testbed.Embedded(t, settings), filepath.Join(t.TempDir(), "backup")
	fill(old, 1, 2, 3)
	running := old.Start()
	old.Post("/v1/videos", `{"id":7,"author_id":1}`)
	old.Wait()
	old.Run("backup", dir)
	check(t, running.Stop())

	for name, c := range map[string]struct {
		seconds []int
		said    string
	}{"a new topic": {[]int{4, 5}, "read from their start"}, "a copy": {[]int{1, 2, 3, 4, 5}, "go on from"}} {
		d := testbed.Embedded(t, settings)
		fill(d, c.seconds...)
		if out := d.Run("restore", dir); !strings.Contains(out, c.said) {
			t.Errorf("%s: the restore said %s", name, out)
		}
		running := d.Start()
		if d.Wait(); plays(d, "7") != 5 {
			t.Errorf("%s: %d plays, want 5", name, plays(d, "7"))
		}
		check(t, running.Stop())
	}
	d := testbed.Embedded(t, settings)
	fill(d, 3, 4) // a copy with other offsets
	refused(t, d, "would count twice", "restore", dir)

	// A deployment that has stopped reading the topic still knows that it has counts from it, and so does its own backup.
	for range 2 {
		d = testbed.Embedded(t, nil)
		d.Run("restore", dir)
		running := d.Start()
		if d.Wait(); plays(d, "7") != 3 {
			t.Errorf("without the topic there are %d plays, want 3", plays(d, "7"))
		}
		refused(t, d, "events were counted from "+topic, "backfill", "--recount", "--since", "1h")
		dir = filepath.Join(t.TempDir(), "backup")
		d.Run("backup", dir)
		check(t, running.Stop())
	}
}

func TestARestoreRefusesBeforeItWrites(t *testing.T) {
	old, dir := testbed.Deploy(t, nil), filepath.Join(t.TempDir(), "backup")
	running := old.Start()
	old.Post("/v1/videos", `{"id":7,"author_id":1}`)
	old.Post("/v1/events", event(time.Now(), "7", "play"))
	must(t, old, http.MethodPut, "/v1/users/u/history/7", `{"position_ms":5}`)
	old.Wait()
	old.Run("backup", dir)
	refused(t, old, "not empty", "backup", dir)
	refused(t, old, "has had records", "restore", dir)
	check(t, running.Stop())

	d := testbed.Embedded(t, map[string]string{"data_dir": filepath.Join(t.TempDir(), "new")})
	files, err := os.ReadDir(dir)
	if check(t, err); len(files) != 6 {
		t.Errorf("the backup has %v", files)
	}
	for _, file := range files {
		path := filepath.Join(dir, file.Name())
		whole, err := os.ReadFile(path)
		check(t, err)
		flipped := slices.Clone(whole)
		flipped[len(whole)/2] ^= 1
		for _, damaged := range [][]byte{flipped, whole[:len(whole)/2]} {
			check(t, os.WriteFile(path, damaged, 0o600))
			refused(t, d, "damaged", "restore", dir)
		}
		check(t, os.Remove(path))
		refused(t, d, file.Name(), "restore", dir)
		check(t, os.WriteFile(path, whole, 0o600))
	}
	refused(t, d, "line 2", "restore", dir, "--erasures", writeFile(t, "erased.csv", "user_id,ts\nu,soon\n"))
	if _, err := os.Stat(d.Settings["data_dir"]); err == nil {
		t.Error("a refused restore has made a data directory")
	}

	// Each backend of the old deployment in turn makes a new one not empty.
	shared := map[string][]string{"redis.prefix": {"redis.addrs"}, "cassandra.keyspace": {"cassandra.hosts", "cassandra.keyspace"},
		"elasticsearch.alias": {"elasticsearch.addresses", "elasticsearch.alias"}}
	for setting, keys := range shared {
		if d := testbed.Embedded(t, nil); testbed.Real {
			for _, key := range keys {
				d.Settings[key] = old.Settings[key]
			}
			refused(t, d, setting, "restore", dir)
		}
	}
}
