// Package dump sends every row of the catalogue's tables to the shards, through the catalog topic,
// while capture keeps following the binlog.
//
// A dump first writes a mark to each shard's partition; that moment is called t1. A shard ignores a dumped
// row if the video has changed since t1. At the end, it removes the videos that were neither dumped nor
// changed since t1. So a dump needs no lock and no consistent snapshot, and can stop and resume at any row.
package dump

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/health"
	"freshet/internal/kafka"
	"freshet/internal/video"
	"freshet/sinks/shard"
	"freshet/sinks/topics/catalog"
	"freshet/sinks/topics/deadletter"
	"freshet/sources/mysql"
)

const (
	// workerName is the worker named in a dump's dead letters.
	workerName = "dump"
	// saveEvery is how often a dump saves its checkpoint, and so how much work it repeats after a crash.
	saveEvery = time.Second
	// lagEvery is how often a paused dump checks whether the shards have caught up.
	lagEvery = 20 * time.Millisecond
)

// Settings say how fast a dump reads.
type Settings struct {
	// Chunk is how many rows one query reads.
	Chunk int `koanf:"chunk"`
	// MaxLag is how many catalog records may wait for the stats worker before the dump pauses. That bounds
	// how long a live change waits behind dumped rows. With 0, the dump never pauses.
	MaxLag int `koanf:"max_lag"`
}

// Defaults returns the settings that hold unless the user says otherwise.
func Defaults() Settings { return Settings{Chunk: 5000, MaxLag: 20_000} }

// Progress is how far a dump has come, earlier runs of it included.
type Progress struct {
	// Rows counts the rows read, and Bad those of them that became dead letters.
	Rows int64 `json:"rows"`
	Bad  int64 `json:"bad"`
	// Estimate is MySQL's estimate of the total number of rows. Job.Progress never sees it below Rows.
	Estimate int64 `json:"-"`
	// Lag is the number of records that the shards have yet to apply while the dump is paused, and otherwise 0.
	Lag int64 `json:"-"`
}

// Job is one dump.
type Job struct {
	Settings Settings
	Source   *mysql.Source
	Log      *kafka.Log
	// Store shows how far the shards have read.
	Store *shard.Store
	// Key is the key in the meta topic under which the job saves its checkpoint.
	Key string
	// Identity must change whenever the rows already sent can no longer be trusted: with new topics, a new
	// mapping or a gap in the binlog. A checkpoint saved under another identity is ignored.
	Identity string
	// Progress, if set, is called after each chunk is read and before it is sent, and during pauses.
	Progress func(Progress)
}

// Run dumps the tables, resuming an unfinished run if there is one, and returns once every row is in
// the catalog topic. After an error it may be called again.
func (j *Job) Run(ctx context.Context) (Progress, error) {
	r := &run{Job: j, ends: make([]int64, j.Log.Shards()), saved: time.Now()}
	if err := r.begin(ctx); err != nil {
		return Progress{}, err
	}
	for {
		// A table may be created while others are being read, so list them again until none is left to read.
		tables, err := j.Source.Tables(ctx)
		if err != nil {
			return r.checkpoint.Progress, err
		}
		r.checkpoint.Estimate = 0
		for _, t := range tables {
			r.checkpoint.Estimate += t.Rows
		}
		tables = slices.DeleteFunc(tables, func(t mysql.Table) bool { return slices.Contains(r.checkpoint.Done, t.String()) })
		if len(tables) == 0 {
			return r.checkpoint.Progress, r.finish(ctx)
		}
		for _, t := range tables {
			if err := r.sendTable(ctx, t); err != nil {
				return r.checkpoint.Progress, err
			}
		}
	}
}

// run is the state of one call of Run or Patch.
type run struct {
	*Job
	// patch is set for a call of Patch.
	patch bool
	// checkpoint already includes the chunk in flight, so it is saved only after Kafka has confirmed that chunk.
	checkpoint checkpoint
	saved      time.Time

	// The next chunk is encoded into spare while Kafka confirms inFlight. Then the two are swapped.
	inFlight, spare catalog.Buffer
	receipt         *kafka.Receipt
	// ends holds the offset after the last row sent to each shard.
	ends []int64
}

// sendTable sends the rest of a table. It reads each chunk while Kafka is confirming the previous one.
func (r *run) sendTable(ctx context.Context, t mysql.Table) error {
	r.checkpoint.enter(t)
	for done := false; !done; {
		chunk, err := r.Source.Chunk(ctx, t, r.checkpoint.After, r.Settings.Chunk)
		if err != nil {
			return err
		}
		if err := r.send(ctx, chunk); err != nil {
			return err
		}
		done = chunk.Done
	}
	r.checkpoint.Done = append(r.checkpoint.Done, t.String())
	return nil
}

// send waits until Kafka has confirmed the previous chunk, and then sends this one.
func (r *run) send(ctx context.Context, chunk mysql.Chunk) error {
	bad := r.encode(chunk.Rows)
	if err := r.awaitSent(ctx); err != nil {
		return err
	}
	r.checkpoint.After = chunk.Next
	r.checkpoint.Rows += int64(len(chunk.Rows))
	r.checkpoint.Bad += bad
	if err := r.pace(ctx); err != nil {
		return err
	}
	r.inFlight, r.spare = r.spare, r.inFlight
	r.receipt = r.Log.Send(ctx, r.inFlight.Records...)
	return nil
}

// encode fills the spare buffer with one record for each row. A row that is not a valid video becomes a dead
// letter. Its id then counts as not dumped, so the shard removes that video at the end of the dump.
// A row that only lost a field gives both a dead letter and its video.
func (r *run) encode(rows []mysql.Row) (bad int64) {
	r.spare.Reset(len(rows), 0)
	for _, row := range rows {
		if fault := row.Fault(); fault != nil {
			letter := deadletter.Letter{Worker: workerName, Origin: row.Origin, Reason: fault.Error(), Value: row.Raw}
			r.spare.Records = append(r.spare.Records, letter.Record(r.Log.Topics.DeadLetters))
		}
		if row.Err != nil {
			bad++
		}
		n, kind := video.Shard(row.ID, len(r.ends)), catalog.Dumped
		if row.Video == nil {
			kind = catalog.Absent
		}
		if row.Video != nil || r.patch {
			r.spare.Add(r.Log, n, catalog.Change{Kind: kind, ID: row.ID, Video: row.Video, At: r.checkpoint.T1[n]})
		}
	}
	return bad
}

// awaitSent waits until Kafka has confirmed the chunk in flight, and saves the checkpoint if one is due.
func (r *run) awaitSent(ctx context.Context) error {
	if r.receipt == nil {
		return nil
	}
	if err := r.receipt.Wait(ctx); err != nil {
		return err
	}
	for _, record := range r.inFlight.Records {
		if record.Topic == r.Log.Topics.Catalog {
			r.ends[record.Partition] = record.Offset + 1
		}
	}
	r.receipt = nil
	if r.patch || time.Since(r.saved) < saveEvery {
		return nil
	}
	return r.save(ctx)
}

// pace reports progress, and pauses the dump while the shards are more than MaxLag records behind it.
func (r *run) pace(ctx context.Context) error {
	for {
		p := r.checkpoint.Progress
		p.Estimate = max(p.Estimate, p.Rows)
		if r.Settings.MaxLag > 0 {
			shards, err := r.Store.Survey(ctx, r.Store.All(), nil)
			if err != nil {
				return fmt.Errorf("measure the catalog topic's lag: %w", err)
			}
			for _, s := range shards {
				p.Lag += max(0, r.ends[s.Shard]-s.Offsets.Catalog)
			}
		}
		if p.Lag <= int64(r.Settings.MaxLag) {
			p.Lag = 0
		}
		if r.Progress != nil {
			r.Progress(p)
		}
		if p.Lag == 0 || !health.Sleep(ctx, lagEvery) {
			return ctx.Err()
		}
	}
}

// finish removes the videos that the tables no longer hold.
func (r *run) finish(ctx context.Context) error {
	if err := r.awaitSent(ctx); err != nil {
		return err
	}
	records := make([]*kgo.Record, len(r.checkpoint.T1))
	for n, t1 := range r.checkpoint.T1 {
		records[n] = (&catalog.Change{Kind: catalog.Prune, At: t1}).RecordFor(r.Log, n)
	}
	if err := r.Log.Produce(ctx, records...); err != nil {
		return err
	}
	return Forget(ctx, r.Log, r.Key)
}
