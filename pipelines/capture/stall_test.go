//go:build servers

package capture_test

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/health"
	"freshet/internal/kafka"
	"freshet/internal/testing/testbed"
	"freshet/pipelines/capture"
	"freshet/pipelines/capture/dump"
	"freshet/pipelines/changes"
	"freshet/pipelines/content"
	"freshet/sinks/shard"
	records "freshet/sources/changes"
	"freshet/sources/mysql"
	"freshet/sources/videos"
)

// inProcess is a log whose workers run in the test's process, each with a board of its own. Nothing reads its catalog topic.
type inProcess struct {
	t     *testing.T
	log   *kafka.Log
	logID string
	store *shard.Store
	dump  dump.Settings
}

func newInProcess(t *testing.T) *inProcess {
	in, redis := &inProcess{t: t, dump: dump.Defaults()}, testbed.Redis(t)
	in.log, in.logID = testbed.Log(t, testbed.Kafka(t))
	in.store = shard.NewStore(testbed.Connect(t, redis), redis.Prefix, in.log.Shards())
	return in
}

func (in *inProcess) start(source *mysql.Source) *health.Board {
	board := testbed.Board(in.t)
	testbed.Go(in.t, (&capture.Worker{
		Source: source, Log: in.log, LogID: in.logID, Dump: in.dump, Store: in.store, Report: board.For(capture.Name),
	}).Run)
	return board
}

func (in *inProcess) awaitCaughtUp(db *testbed.Database) {
	progress := capture.NewProgress(db.Source(videos.Mapping{}), in.log, in.logID)
	defer progress.Close()
	reached := progress.Reached()
	testbed.Eventually(in.t, func() error { return reached(in.t.Context()) })
}

func (in *inProcess) topic(name string) string {
	_, err := in.log.Admin().CreateTopic(in.t.Context(), 1, 1, nil, in.log.Group(name))
	testbed.Check(in.t, err)
	return in.log.Group(name)
}

// TestAFrozenServerIsReportedAndAnIdleOneIsNot runs its cases side by side, since each must outlast health.StallAfter.
func TestAFrozenServerIsReportedAndAnIdleOneIsNot(t *testing.T) {
	t.Parallel()
	// Nothing else writes to this server, so only its heartbeats can show progress.
	quiet, resting := testbed.DatabaseOn(t, testbed.StartMariaDB(t).DSN), newInProcess(t)
	quiet.Exec(insert("", 10))
	quiet.Settings.Heartbeat, resting.dump = time.Minute, dump.Settings{Chunk: 2, MaxLag: 1}
	healthy := []*health.Board{resting.start(quiet.Source(videos.Mapping{})), resting.start(quiet.Source(videos.Mapping{})), testbed.Board(t)}
	fed, s := newInProcess(t), records.Defaults()
	s.Topics = []string{fed.topic("rows")}
	testbed.Go(t, (&changes.Worker{Settings: s, Log: fed.log, LogID: fed.logID, Report: healthy[2].For(changes.Name)}).Run)
	writer := func(board *health.Board, in *inProcess, source *mysql.Source) *content.Worker {
		w := &content.Worker{Settings: content.Defaults(), Log: in.log, Source: source, Report: board.For(content.Name)}
		w.Settings.Topic = in.topic("centre")
		testbed.Go(t, w.Run)
		return w
	}
	writer(healthy[2], fed, quiet.Source(videos.Mapping{}))

	db := testbed.MySQL(t)
	direct, proxy := db.Settings.DSN, testbed.Proxy(t, address.FindString(db.Settings.DSN))
	db.Settings.DSN = address.ReplaceAllString(direct, proxy.Listen)
	usual, patient, writing := newInProcess(t), newInProcess(t), testbed.Board(t)
	silent, w, calls := usual.start(db.Source(videos.Mapping{})), writer(writing, usual, db.Source(videos.Mapping{})), db.Source(videos.Mapping{})
	db.Settings.Heartbeat = time.Minute
	stalled := patient.start(db.Source(videos.Mapping{}))
	db.Settings.DSN = direct
	publish := func(id string) {
		value := fmt.Appendf(nil, `{"action":"publish","version":1,"id":%q,"author_id":"a"}`, id)
		testbed.Check(t, usual.log.Produce(t.Context(), &kgo.Record{Topic: w.Settings.Topic, Value: value}))
	}
	written := func(id string) {
		testbed.Eventually(t, func() error { return db.DB.QueryRow("SELECT 1 FROM videos WHERE id = ?", id).Scan(new(int)) })
	}
	publish("before")
	written("before")
	usual.awaitCaughtUp(db)
	patient.awaitCaughtUp(db)
	tables, err := calls.Tables(t.Context())
	testbed.Check(t, err)
	testbed.Eventually(t, func() error {
		if metrics := fmt.Sprint(healthy[0].Metrics(), healthy[1].Metrics()); !strings.Contains(metrics, "the first start") {
			return fmt.Errorf("no load is under way: %s", metrics)
		}
		return nil
	})

	testbed.Toxic(t, proxy, `{"name": "frozen", "type": "timeout", "attributes": {"timeout": 0}}`)
	publish("after")
	// A call that relied on this context would fail with its error, and not name the server.
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	failures := make(chan error)
	all := []func() error{
		func() error { _, err := calls.Tables(ctx); return err },
		func() error { _, err := calls.Chunk(ctx, tables[0], "", 10); return err },
		func() error { _, err := calls.LookupIn(ctx, tables, []string{"before"}); return err },
		func() error { _, err := calls.Check(ctx); return err },
		func() error {
			_, err := (&dump.Job{Settings: dump.Defaults(), Source: calls, Log: usual.log, Store: usual.store, Key: "dump/test"}).Run(ctx)
			return err
		},
	}
	for _, call := range all {
		go func() { failures <- call() }()
	}
	for range all {
		if err := <-failures; err == nil || !strings.Contains(err.Error(), proxy.Listen) {
			t.Errorf("a call gave %v", err)
		}
	}
	shows := func(board *health.Board, what string, is func(health.Problem) bool) {
		t.Helper()
		testbed.Eventually(t, func() error {
			if problems := board.Problems(); !slices.ContainsFunc(problems, is) {
				return fmt.Errorf("%s is not among %+v", what, problems)
			}
			return nil
		})
	}
	unreachable := func(p health.Problem) bool { return strings.Contains(p.Reason, "up and reachable") }
	shows(silent, "the silent link", unreachable)
	shows(writing, "the failed write", unreachable)
	shows(stalled, "a stall", func(p health.Problem) bool { return p.Stalled })
	// These began before the freeze, so they have been watched for at least as long as the one that stalled.
	for _, board := range healthy {
		if problems := board.Problems(); len(problems) > 0 {
			t.Errorf("an idle worker, a standby or a paused load has %+v", problems)
		}
	}

	testbed.Check(t, proxy.Toxics.RemoveToxic(t.Context(), "frozen"))
	written("after")
	for in, board := range map[*inProcess]*health.Board{usual: silent, patient: stalled} {
		in.awaitCaughtUp(db)
		testbed.Eventually(t, func() error {
			if problems := board.Problems(); len(problems) > 0 {
				return fmt.Errorf("after the thaw: %+v", problems)
			}
			return nil
		})
	}
}

func TestAStartingWorkerReportsAServerThatHasNotAnswered(t *testing.T) {
	t.Parallel()
	mute, err := net.Listen("tcp", "127.0.0.1:0")
	testbed.Check(t, err)
	t.Cleanup(func() { testbed.Check(t, mute.Close()) })
	db := testbed.MySQL(t)
	db.Settings.DSN, db.Settings.Heartbeat = address.ReplaceAllString(db.Settings.DSN, mute.Addr().String()), time.Hour
	board := newInProcess(t).start(db.Source(videos.Mapping{}))
	testbed.Eventually(t, func() error {
		if problems := board.Problems(); len(problems) != 1 || !strings.Contains(problems[0].Reason, "has not answered yet") {
			return fmt.Errorf("the problems are %+v", problems)
		}
		return nil
	})
}
