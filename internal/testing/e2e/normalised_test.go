//go:build servers

package e2e

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"freshet/internal/health"
	"freshet/internal/testing/normalised"
	"freshet/internal/testing/testbed"
)

var (
	writerSeed  = flag.Uint64("writer-seed", 1, "the first seed of TestRandomWritersOnSixTables")
	writerSeeds = flag.Uint64("writer-seeds", 0, "how many seeds it runs, each on both servers in every form; with 0, one seed in two of those cases")
	writeFor    = flag.Duration("write-for", 2*time.Second, "the least time for which it writes in each phase")
)

// Each phase ends with a comparison of its own, because a reindex or a reload would repair what an earlier phase lost.
func TestRandomWritersOnSixTables(t *testing.T) {
	t.Parallel()
	servers := map[string]func(testing.TB) *testbed.Database{"MySQL": testbed.MySQL, "MariaDB": testbed.MariaDB}
	for seed := *writerSeed; seed < *writerSeed+max(1, *writerSeeds); seed++ {
		for server, open := range servers {
			for _, form := range []normalised.Form{normalised.Query, normalised.View, normalised.Table} {
				name := fmt.Sprint(server, "-", form)
				if *writerSeeds == 0 && name != "MySQL-query" && name != "MariaDB-view" {
					continue
				}
				t.Run(fmt.Sprint(name, "-seed-", seed), func(t *testing.T) {
					t.Parallel()
					s := newSixTables(t, open(t), form, seed)
					s.phase("with a reindex", false, s.reindex)
					s.phase("with cascades that cause reloads", true, nil)
					s.phase("with kills alone", false, nil)
					s.interruptBan()
					s.d.Run("verify")
					s.wantUnloggedChangesFound()
				})
			}
		}
	}
}

// sixTables is a deployment on a normalised catalogue, with capture in a process of its own.
type sixTables struct {
	*normalised.Catalogue
	t    *testing.T
	d    *testbed.Deployment
	db   *testbed.Database
	form normalised.Form
	// random gives the seed of each phase.
	random *rand.Rand

	captureAddr string
	capture     *testbed.Process
}

func newSixTables(t *testing.T, db *testbed.Database, form normalised.Form, seed uint64) *sixTables {
	s := &sixTables{
		Catalogue: normalised.Create(t, db, form, normalised.Size{Videos: 1500, Prolific: 2500}, seed),
		t:         t, db: db, form: form, random: rand.New(rand.NewPCG(seed, 0)), captureAddr: testbed.FreeAddr(t),
		// Small chunks let changes land between those of a dump.
		d: testbed.Deploy(t, map[string]string{"mysql.dsn": db.Settings.DSN, "dump.chunk": "500", "elasticsearch.shards": "2"}),
	}
	s.d.Heavy = true
	maps.Copy(s.d.Settings, s.Settings)
	s.d.Start("aggregate", "stats", "index")
	s.startCapture()
	s.wantEqual("after the first load")
	return s
}

// startCapture uses the same address each time, so the new process takes the lead at once.
func (s *sixTables) startCapture() {
	s.capture = s.d.Spawn("run", "capture", "--listen", s.captureAddr)
}

// phase runs the writers and a job, if there is one, while it kills capture again and again. The last kill follows the last write.
func (s *sixTables) phase(name string, reloads bool, job func() error) {
	plan := normalised.Plan{
		Seed: s.random.Uint64(), Writers: 3, Pause: 20 * time.Millisecond, WidePause: 400 * time.Millisecond, SlowAfter: *writeFor, Reloads: reloads,
	}
	ctx, cancel := context.WithTimeout(s.t.Context(), *writeFor+3*testbed.Patience)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	writing, written := context.WithCancel(ctx)
	stop, began := make(chan struct{}), time.Now()
	var tally normalised.Tally
	group.Go(func() (err error) {
		defer written()
		tally, err = s.Write(ctx, plan, stop)
		return err
	})
	group.Go(func() (err error) {
		defer close(stop)
		if job != nil {
			err = job()
		}
		health.Sleep(ctx, max(*writeFor-time.Since(began), *writeFor/2)) // the job cannot repair what is lost after it
		return err
	})

	earlier, log, kills := len(s.capture.Output()), "", 0
	for ; kills < 2 || writing.Err() == nil; kills++ {
		testbed.Eventually(s.t, func() error {
			check(s.t, s.capture.Alive())
			if !strings.Contains(s.capture.Output(), "following the binlog") {
				return fmt.Errorf("capture has not begun:\n%s", s.capture.Output())
			}
			return nil
		})
		// A process saves its position twice a second. Lives get longer, so that a slow machine gets its work done too.
		health.Sleep(writing, time.Duration(s.random.Int64N(int64(time.Second+time.Since(began)/5))))
		s.capture.Kill()
		log += s.capture.Output()
		s.startCapture()
	}
	<-writing.Done()
	check(s.t, context.Cause(ctx))
	check(s.t, group.Wait())
	s.wantEqual(name)

	causes := regexp.MustCompile(`loading the tables.*cause.*`).FindAllString((log + s.capture.Output())[earlier:], -1)
	if want := reloads && s.form != normalised.Table; want != (len(causes) > 0) {
		s.t.Fatalf("%s: a reload is expected only after a deleted tag or show, and capture logged %q", name, causes)
	}
	s.t.Logf("%s: %d transactions of %d kinds and %d kills, in %v", name, tally.Total(), len(tally), kills, time.Since(began).Round(time.Second/10))
}

// interruptBan kills capture just after the author with many videos is banned or restored. With the comparison
// before it, that author is checked in both states.
func (s *sixTables) interruptBan() {
	s.db.Exec(normalised.ToggleBan)
	time.Sleep(time.Duration(s.random.Int64N(int64(200 * time.Millisecond))))
	s.capture.Kill()
	s.startCapture()
	s.wantEqual("after an interrupted ban")
}

// reindex fails if the job's own check had to repair anything, since that would hide a fault.
func (s *sixTables) reindex() error {
	out, err := s.d.Try("reindex", "--json", "--timeout", (2 * testbed.Patience).String())
	if err != nil {
		return err
	}
	var result struct {
		Serving, Built string
		Verified       *struct{ Differences int }
	}
	if err := json.Unmarshal([]byte(out), &result); err != nil || result.Serving != result.Built || result.Verified == nil || result.Verified.Differences > 0 {
		return fmt.Errorf("reindex reported %s (%v)", out, err)
	}
	return nil
}

func (s *sixTables) documents() []normalised.Document {
	documents, err := normalised.Documents(s.t.Context(), s.d.Settings["elasticsearch.addresses"], s.d.Settings["elasticsearch.alias"])
	check(s.t, err)
	return documents
}

// differences compares documents with what the query gives now.
func (s *sixTables) differences(documents []normalised.Document) []string {
	videos, err := s.Videos(s.t.Context())
	check(s.t, err)
	return normalised.Differences(videos, documents)
}

// wantEqual waits until the deployment is at rest, and compares the index with the query.
func (s *sixTables) wantEqual(when string) {
	if n := s.d.Wait().DeadLetters; n > 0 {
		s.t.Fatalf("%s: every row is valid, and there are %d dead letters:\n%.2000s", when, n, s.d.Run("deadletters", "list"))
	}
	documents := s.documents()
	if lines := s.differences(documents); len(lines) > 0 || len(documents) < 500 {
		s.t.Fatalf("%s: %d differences in %d documents:\n%s", when, len(lines), len(documents), strings.Join(lines[:min(20, len(lines))], "\n"))
	}
}

// wantUnloggedChangesFound shows that the comparison can fail, with changes that the binlog leaves out.
func (s *sixTables) wantUnloggedChangesFound() {
	documents := s.documents()
	moved, tagged := documents[0].ID, documents[1].ID
	s.db.Session(fmt.Sprintf(`SET sql_log_bin = 0;
		UPDATE video SET public_id = 'unlogged' WHERE public_id = '%s';
		INSERT INTO tag VALUES (%[3]d, 'unlogged');
		INSERT INTO video_tag SELECT id, %[3]d FROM video WHERE public_id = '%[2]s'`, moved, tagged, normalised.Reserved))
	want := []string{fmt.Sprintf("video %q has a document, and no row", moved), `video "unlogged" has no document`}
	if s.form != normalised.Table {
		want = append(want, fmt.Sprintf("video %q has tags", tagged))
	}
	slices.Sort(want)
	if got := s.differences(documents); !slices.EqualFunc(got, want, strings.HasPrefix) {
		s.t.Errorf("the comparison found %q, want %q", got, want)
	}
}
