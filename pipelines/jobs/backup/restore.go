package backup

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/internal/shardstate"
	"freshet/internal/video"
	"freshet/internal/wire"
	"freshet/pipelines/capture"
	"freshet/pipelines/changes"
	"freshet/sinks/archive"
	"freshet/sinks/backupdir"
	"freshet/sinks/index"
	"freshet/sinks/shard"
	"freshet/sinks/topics/checkpoints"
)

// Open returns a backup that a restore can read to its end: its checksums are right, and this build decodes every record.
func Open(ctx context.Context, dir string, progress Progress) (*backupdir.Reader, error) {
	const step = "checking the backup"
	progress(step, 0, 0)
	from, err := backupdir.Open(dir)
	if err != nil {
		return nil, err
	}
	m, done := &from.Manifest, int64(0)
	checked := func(err error) error {
		done++
		if done%reportEvery == 0 && err == nil {
			progress(step, done, m.Sizes.Total())
			return ctx.Err()
		}
		return err
	}
	if err := checkPositions(m); err != nil {
		return nil, fmt.Errorf("the backup in %s: %w", dir, err)
	}
	var e shard.Entry
	head := headOf(m)
	for _, part := range []shard.Part{shard.RowsPart, shard.StatsPart} {
		err := from.Values(part, func(key string, value []byte) error {
			_, err := shardstate.Decode(&e, &head, part, key, value)
			return checked(err)
		})
		if err != nil {
			return nil, err
		}
	}
	if err := from.Entries(func(e archive.Entry) error { return checked(checkEntry(e)) }); err != nil {
		return nil, err
	}
	if err := from.Events(func(*kgo.Record) error { return checked(nil) }); err != nil {
		return nil, err
	}
	if done != m.Sizes.Total() {
		return nil, fmt.Errorf("the backup in %s is damaged: it has %d records, and its manifest says %d", dir, done, m.Sizes.Total())
	}
	return from, nil
}

func checkEntry(e archive.Entry) error {
	if e.IsErasure() {
		return archive.CheckErasure(e.User, e.TS)
	}
	return archive.CheckEntries([]archive.Entry{e})
}

func checkPositions(m *backupdir.Manifest) error {
	var all []string
	for _, topic := range m.Topics {
		for _, at := range topic.Positions {
			if at.Worker == checkpoints.Worker {
				all = append(all, at.Metadata)
			}
		}
	}
	for _, partition := range m.Events {
		all = append(all, partition.Checkpoint)
	}
	for _, metadata := range all {
		if _, ok, err := checkpoints.Parse(metadata); err != nil {
			return err
		} else if !ok {
			return fmt.Errorf("a checkpoint of aggregate: %w", wire.ErrMalformed)
		}
	}
	if m.Binlog == nil {
		return nil
	}
	return capture.CheckPosition(m.Binlog)
}

// Restore loads a backup into a deployment that has never run.
type Restore struct {
	// From is what Open returned.
	From *backupdir.Reader
	// Erasures, if set, yields further erasures to apply.
	Erasures func(visit func(archive.Entry) error) error
	// Log need not have Freshet's topics yet. It must create the behaviour topic with as many partitions as the backup has.
	Log     *kafka.Log
	Store   *shard.Store
	Index   index.Engine
	Archive archive.Archive
	// Changes has the settings of that worker, and Features are those that the deployment will run with.
	Changes  *changes.Worker
	Features video.Features
	Now      func() time.Time
	Progress Progress
}

// Report says what a restore has done.
type Report struct {
	// Began is the time of the backup.
	Began  time.Time       `json:"began"`
	Shards int             `json:"shards"`
	Sizes  backupdir.Sizes `json:"sizes"`
	// Erased counts the further erasures.
	Erased int64 `json:"erased"`
	// Continued are the user's topics in which the workers go on from the backup's positions. FromStart are those that are lost or new.
	Continued []string `json:"continued"`
	FromStart []string `json:"from_start"`
	// Binlog is set if capture goes on from the backup's position.
	Binlog bool `json:"binlog"`
}

// restoring is the state of one restore.
type restoring struct {
	Restore
	manifest *backupdir.Manifest
	logID    string
	// topics has, by its id in the backup, the present id of each topic that the workers can go on in.
	topics map[string]kafka.TopicID
	done   int64
	report Report
}

// Run restores the backup. If it fails or is killed, it can be run again, and until then nothing else uses the deployment.
func (job Restore) Run(ctx context.Context) (Report, error) {
	m := &job.From.Manifest
	r := &restoring{Restore: job, manifest: m, report: Report{
		Began: m.Began, Shards: job.Log.Shards(), Sizes: m.Sizes, Continued: []string{}, FromStart: []string{}, Binlog: m.Binlog != nil,
	}}
	earlier, err := r.checkTarget(ctx)
	if err == nil {
		err = r.findTopics(ctx)
	}
	if err == nil {
		r.logID, err = r.Log.Prepare(ctx)
	}
	if err != nil {
		return r.report, err
	}
	var steps []step
	if !earlier.Loaded { // otherwise other commands may have written since, and only the erasures can be missing
		steps = []step{
			r.mark(false, false), r.restoreShards, r.restoreHistory, r.restoreLatestErasures, r.restoreOwnEvents,
			r.restoreOwnPositions, r.restorePositions, r.restoreBinlogPosition,
		}
	}
	for _, step := range append(steps, r.mark(true, false), r.applyErasures, r.mark(true, true)) {
		if err := step(ctx); err != nil {
			return r.report, fmt.Errorf("the restore is unfinished, so run it again: %w", err)
		}
	}
	return r.report, nil
}

// advance counts one record of the backup as restored.
func (r *restoring) advance() {
	if r.done%reportEvery == 0 {
		r.Progress("restoring", r.done, r.manifest.Sizes.Total())
	}
	r.done++
}

func (r *restoring) restoreBinlogPosition(ctx context.Context) error {
	if r.manifest.Binlog == nil {
		return nil
	}
	return capture.RestorePosition(ctx, r.Log, r.logID, r.manifest.Binlog)
}
