package index_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"

	goredis "github.com/redis/go-redis/v9"

	"freshet/internal/health"
	"freshet/internal/kafka"
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	indexworker "freshet/pipelines/index"
	"freshet/sinks/index"
	"freshet/sinks/index/indextest"
	"freshet/sinks/shard"
)

var check = testbed.Check

type bulkFunc = func(context.Context, index.Target, []index.Write) ([]index.Outcome, error)

// tappedIndex lets a test answer the worker's bulk requests.
type tappedIndex struct {
	indexworker.Index
	bulk bulkFunc
	// searches counts the calls of Outdated.
	searches atomic.Int64
}

func (x *tappedIndex) Outdated(ctx context.Context, target index.Target, visit func(string) error) error {
	x.searches.Add(1)
	return x.Index.Outdated(ctx, target, visit)
}

func (x *tappedIndex) Bulk(ctx context.Context, target index.Target, writes []index.Write) ([]index.Outcome, error) {
	return x.bulk(ctx, target, writes)
}

// rig is an index worker with one shard. The test writes that shard itself, in place of the stats worker.
type rig struct {
	t      *testing.T
	log    *kafka.Log
	redis  goredis.UniversalClient
	board  *health.Board
	worker *indexworker.Worker
	engine *tappedIndex
	model  *indextest.Model
	writer *shard.Writer
	head   shard.Head
}

// inVirtualTime runs a test in a synctest bubble. Redis is outside it, so time stands still while a reply is awaited.
func inVirtualTime(t *testing.T, test func(*testing.T, *rig)) {
	redis := testbed.Redis(t)
	synctest.Test(t, func(t *testing.T) {
		client := testbed.Connect(t, redis)
		store := shard.NewStore(client, redis.Prefix, 1)
		r := &rig{
			t: t, redis: client, board: testbed.Board(t), model: indextest.NewModel(),
			writer: store.Writer(0), head: shard.Head{Phase: shard.Ready, Counters: video.BuiltinCounters()},
		}
		r.log, _ = testbed.Log(t, testbed.StartVirtualKafka(t, 1).Settings)
		r.engine = &tappedIndex{Index: r.model}
		r.worker = &indexworker.Worker{
			Settings: indexworker.Defaults(), Log: r.log, Store: store, Index: r.engine, Counters: r.head.Counters, Report: r.board.For(indexworker.Name),
		}
		test(t, r)
	})
}

func (r *rig) start(bulk bulkFunc) {
	r.engine.bulk = bulk
	testbed.Go(r.t, r.worker.Run)
}

// put stores videos and makes them due. With no ids, it only makes the shard ready.
func (r *rig) put(ids ...string) {
	r.t.Helper()
	var b shard.Batch
	for _, id := range ids {
		b.ReplaceRow(id, nil, &video.Row{Video: &video.Video{ID: id, AuthorID: "a", Enabled: true}})
		b.Due(id, shard.Catalog)
	}
	r.head.Offsets.Catalog++
	check(r.t, r.writer.Write(r.t.Context(), r.head, shard.SequenceIDs{}, &b))
}

func (r *rig) putMany(n int) {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = fmt.Sprint(i)
	}
	r.put(ids...)
}

// wait returns once the shard has queues for the serving index, and they are empty.
func (r *rig) wait() {
	r.t.Helper()
	targets, err := r.model.Targets(r.t.Context())
	check(r.t, err)
	testbed.Eventually(r.t, func() error {
		all, err := r.worker.Store.Survey(r.t.Context(), []int{0}, []string{targets[0].ID})
		check(r.t, err)
		if s := all[0]; !slices.Contains(s.Targets, targets[0].ID) || slices.ContainsFunc(s.Backlogs[0][:], func(b shard.Backlog) bool { return b.Due > 0 }) {
			return fmt.Errorf("the shard is at %+v", s)
		}
		return nil
	})
}

// found returns the sorted ids of the videos that a search finds.
func (r *rig) found() (ids []string) {
	result, err := r.model.Search(r.t.Context(), index.Query{Limit: index.MaxLimit})
	check(r.t, err)
	for _, hit := range result.Hits {
		var v video.Video
		check(r.t, json.Unmarshal(hit.Source, &v))
		if v.AuthorID != "a" {
			r.t.Errorf("a search finds %s", hit.Source)
		}
		ids = append(ids, v.ID)
	}
	slices.Sort(ids)
	return ids
}

func (r *rig) wantFound(want ...string) {
	r.t.Helper()
	if got := r.found(); !slices.Equal(got, want) {
		r.t.Fatalf("a search finds %q, want %q", got, want)
	}
}

func (r *rig) pace() indexworker.Pace {
	pace, _ := r.board.Metrics()[indexworker.Name].(indexworker.Pace)
	return pace
}
