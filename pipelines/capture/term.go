package capture

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"freshet/internal/health"
	"freshet/internal/kafka"
	"freshet/internal/video"
	"freshet/pipelines/capture/dump"
	"freshet/sinks/topics/catalog"
	"freshet/sinks/topics/deadletter"
	"freshet/sources/mysql"
)

const (
	// saveEvery is the least time between two checkpoints, and so about how much work is repeated after a crash.
	saveEvery = 500 * time.Millisecond
	// finalSaveWithin is how long a leader whose term has ended keeps trying to save its checkpoint.
	finalSaveWithin = 2 * time.Second
	// maxInFlight is how many batches may be waiting for Kafka's confirmation.
	maxInFlight = 256
	// dumpKey is the key in the meta topic under which a reload of the tables saves its own checkpoint.
	dumpKey = "dump/capture"
)

// Metrics are what the leader publishes in the status.
type Metrics struct {
	Epoch    int64  `json:"epoch"`
	Position string `json:"position"`
	// Changes counts the rows sent in this epoch.
	Changes int64 `json:"changes"`
	// LagSeconds is the age of the last transaction sent, or 0 if the server has nothing newer.
	LagSeconds int64 `json:"lag_seconds"`
	// Loading is the reason for the running reload of the tables, or empty if there is none.
	Loading string `json:"loading,omitempty"`
	// RowsChanged counts the rows that had videos read again in this epoch, and Queries the queries that this took.
	RowsChanged int64 `json:"rows_changed,omitempty"`
	Queries     int64 `json:"queries,omitempty"`
	// Rereading is set while the videos of a large change or a cascade are being read.
	Rereading bool `json:"rereading,omitempty"`
}

// term is one period of leadership, under one epoch.
type term struct {
	*Worker
	claim       *kafka.Claim
	checkpoints *checkpointStore

	// Once the term is open, only the goroutine in send calls epoch's methods.
	epoch *catalog.Epoch
	// Only the goroutine in track touches checkpoint, backlog and advanced. The last is set once this term
	// has read further than the process's earlier terms did.
	checkpoint checkpoint
	backlog    backlog
	advanced   bool
	// room bounds the keys in the backlog.
	room *semaphore.Weighted
	// nextSearch is the earliest time for the next search for a cascade's videos. Only one runs at a time.
	nextSearch time.Time
	// redefined tells audit that a table's definition may have changed.
	redefined atomic.Bool
	// streamed tells a reread that the stream has sent rows.
	streamed atomic.Bool
}

// inFlight is a batch that Kafka has yet to confirm, or else the error that ended the stream.
type inFlight struct {
	// Batch has had its Rows removed, and changes is how many there were.
	mysql.Batch
	changes int
	receipt *kafka.Receipt
	err     error
}

// run is the worker's main loop: send copies batches from the binlog to Kafka, and track saves checkpoints
// as Kafka confirms them. The term ends at the first error, or when someone saves a later epoch.
func (t *term) run(parent context.Context) error {
	parent, cancel := context.WithCancel(parent)
	defer cancel()
	group, ctx := errgroup.WithContext(parent)
	from, err := t.resumePosition(ctx)
	if err != nil {
		return err
	}
	stream, err := t.Source.Follow(ctx, from)
	if err != nil {
		return err
	}
	defer stream.Close()
	if err := t.open(ctx, from); err != nil {
		return err
	}
	defer t.Report.Publish(nil)
	if from.Covers(stream.End()) {
		t.claim.Report.Progress()
	}
	if !t.checkpoint.Stuck {
		t.claim.Report.Report(nil)
	}
	t.Report.Log().Info("following the binlog", "epoch", t.epoch.Number, "from", from.String())
	batches := make(chan inFlight, maxInFlight)
	group.Go(func() error { return t.send(ctx, stream, batches) })
	group.Go(func() error { return t.track(ctx, group, batches) })
	group.Go(func() error { return t.checkpoints.watch(ctx, t.epoch.Number) })
	group.Go(func() error { return t.audit(ctx) })
	return group.Wait()
}

// resumePosition checks the server, and returns the position from which to follow its binlog.
func (t *term) resumePosition(ctx context.Context) (from mysql.Position, err error) {
	if err := t.check(ctx); err != nil {
		return from, err
	}
	if err := t.checkpoints.catchUp(ctx); err != nil {
		return from, err
	}
	saved := t.checkpoints.latest
	from = saved.Position
	if saved.Epoch == 0 {
		from, err = t.Source.Current(ctx)
		from.Reload("the first start")
	} else if saved.Fingerprint != t.Source.Fingerprint() {
		from.Reload("a change to mysql.tables, mysql.query or the mapping")
	}
	return from, err
}

// open begins the epoch. It saves the starting position under that epoch before it fences the shards. After the
// fence, a paused leader that wakes has its changes ignored but still saves positions past them, and those must never be used.
func (t *term) open(ctx context.Context, from mysql.Position) (err error) {
	t.epoch, err = catalog.BeginEpoch(ctx, t.Log, func(ctx context.Context) error {
		return t.claim.Commit(ctx, map[kafka.Partition]kafka.Commit{t.claim.Partition: {Offset: t.checkpoints.next}})
	})
	if err != nil {
		return err
	}
	latest := t.checkpoints.latest
	latest.Fingerprint = t.Source.Fingerprint()
	if t.checkpoint, err = t.checkpoints.begin(ctx, t.epoch.Number, latest, from); err != nil {
		return err
	}
	return t.epoch.Fence(ctx)
}

// send produces the stream's changes. It waits for room in the producer's buffer, but not for confirmations.
func (t *term) send(ctx context.Context, stream *mysql.Stream, batches chan<- inFlight) error {
	for {
		batch, err := stream.Next(ctx)
		next := inFlight{batch, len(batch.Rows), t.Log.Send(ctx, t.encode(batch.Rows)...), err}
		next.Rows = nil
		if next.changes > 0 {
			t.streamed.Store(true)
		}
		if r := batch.Rereads; r != nil {
			if err := t.room.Acquire(ctx, weightOf((*mysql.Rereads).Keys, r)+weightOf((*mysql.Rereads).Lost, r)); err != nil {
				return err
			}
		}
		select {
		case batches <- next:
		case <-ctx.Done():
			return ctx.Err()
		}
		if err != nil {
			return nil // track returns the error, after it has saved the position of the earlier batches
		}
	}
}

// encode makes the records of a batch. A row that is not a valid video becomes a dead letter, and its video is deleted.
func (t *term) encode(rows []mysql.Row) []*kgo.Record {
	var buffer catalog.Buffer
	buffer.Reset(len(rows), maxEncodedSize(rows))
	for _, row := range rows {
		if fault := row.Fault(); fault != nil {
			letter := deadletter.Letter{Worker: Name, Origin: row.Origin, Reason: fault.Error(), Value: row.Raw}
			buffer.Records = append(buffer.Records, letter.Record(t.Log.Topics.DeadLetters))
		}
		if row.ID != "" {
			buffer.Add(t.Log, video.Shard(row.ID, t.Log.Shards()), t.epoch.Change(row.ID, row.Video))
		}
	}
	return buffer.Records
}

// maxEncodedSize is an upper bound on the bytes of the rows' records. If their shared buffer had to grow,
// the earlier records would keep each outgrown copy of it in memory.
func maxEncodedSize(rows []mysql.Row) (bytes int) {
	const numbers = 64
	for _, row := range rows {
		bytes += len(row.ID) + numbers
		if row.Video != nil {
			bytes += row.Video.Size()
		}
	}
	return bytes
}

// track advances the checkpoint as Kafka confirms each batch, and saves it. It also starts the work that runs
// beside the stream: a reload of the tables, the reread of a large change, and the search for a cascade's videos.
func (t *term) track(ctx context.Context, group *errgroup.Group, batches <-chan inFlight) (err error) {
	metrics, saved := Metrics{Epoch: t.epoch.Number}, t.checkpoint
	reloaded, read, searched := make(chan int64, 1), make(chan error, 1), make(chan error, 1)
	queries := t.Source.Queries()
	var nextSave <-chan time.Time // nil when a save is allowed
	for err == nil {
		if position, moved := t.backlog.release(); moved {
			t.checkpoint.moveTo(position)
		}
		if nextSave == nil && !reflect.DeepEqual(saved, t.checkpoint) {
			if err := t.checkpoints.save(ctx, t.checkpoint); err != nil {
				return err
			}
			saved, nextSave = t.checkpoint, time.After(saveEvery)
		}
		// Reload only once the position that asks for it is saved. Otherwise a restart could send
		// older changes again, and those would overwrite the reloaded rows.
		if due := saved; metrics.Loading == "" && t.checkpoint.ReloadsDone < due.Position.Reloads {
			metrics.Loading = due.Position.Cause
			group.Go(func() error { return t.reload(ctx, due, reloaded) })
		}
		if all := t.backlog.startReading(); all != nil {
			group.Go(func() error { read <- t.reread(ctx, all); return nil })
		}
		if all := t.backlog.startSearching(t.checkpoint.ReloadsDone); all != nil {
			group.Go(func() error { searched <- t.search(ctx, all); return nil })
		}
		metrics.Position, metrics.Queries, metrics.Rereading = saved.Position.String(), t.Source.Queries()-queries, len(t.backlog.entries) > 0
		t.Report.Publish(metrics)
		select {
		case batch := <-batches:
			if err = t.advance(ctx, batch); err == nil {
				metrics.Changes += int64(batch.changes)
				metrics.RowsChanged += int64(batch.Traced)
				if !batch.Written.IsZero() {
					metrics.LagSeconds = max(0, int64(time.Since(batch.Written).Seconds()))
				} else if batch.changes == 0 && len(batches) == 0 {
					metrics.LagSeconds = 0
				}
			}
		case t.checkpoint.ReloadsDone = <-reloaded:
			metrics.Loading = ""
		case err = <-read:
			t.backlog.finishReading()
		case err = <-searched:
			t.backlog.finishSearching()
		case <-nextSave:
			nextSave = nil
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	t.checkpoint.Stuck = t.checkpoint.Stuck || errors.Is(err, mysql.ErrUnreadable)
	leaving, cancel := health.Grace(ctx, finalSaveWithin)
	defer cancel()
	return errors.Join(err, t.checkpoints.save(leaving, t.checkpoint))
}

// advance waits until Kafka has confirmed a batch, and then passes it to the backlog, which moves the checkpoint past it.
func (t *term) advance(ctx context.Context, batch inFlight) error {
	if batch.err != nil {
		return batch.err
	}
	ctx, cancel := context.WithTimeout(ctx, catalog.WriteTimeout)
	defer cancel()
	if err := batch.receipt.Wait(ctx); err != nil {
		return err
	}
	if t.checkpoint.Stuck && !batch.Written.IsZero() {
		t.checkpoint.Stuck = false
		t.claim.Report.Report(nil)
	}
	t.backlog.add(t.checkpoint.Position, batch.Position, batch.Rereads)
	if batch.Redefined {
		t.redefined.Store(true)
	}
	further := !t.furthest.Covers(batch.Read)
	if further {
		t.furthest, t.advanced = batch.Read, true
	}
	// A compressed transaction yields many batches at one binlog offset, so new rows alone also count as progress.
	if further || batch.Idle || t.advanced && batch.changes > 0 {
		t.claim.Report.Progress()
	}
	return nil
}

// reload dumps the tables, resuming an earlier leader's dump of the same generation if there is one.
// When it has finished, it sends the new value of ReloadsDone.
func (t *term) reload(ctx context.Context, due checkpoint, reloaded chan<- int64) error {
	log := t.Report.Log()
	log.Info("loading the tables", "cause", due.Position.Cause)
	report, logged := t.Report.About("load"), time.Now()
	job := dump.Job{Settings: t.Dump, Source: t.Source, Log: t.Log, Store: t.Store, Key: dumpKey, Identity: t.LogID + "/" + due.Generation}
	defer report.Watch()()
	job.Progress = func(p dump.Progress) { // also called while the dump waits for the stats worker, so that wait is not a stall
		report.Report(nil)
		report.Progress()
		if time.Since(logged) >= 10*time.Second {
			logged = time.Now()
			log.Info("loading the tables", "rows", p.Rows, "estimate", p.Estimate, "waiting_for_stats", p.Lag > 0)
		}
	}
	done := retryUntilFixed(ctx, report, func(ctx context.Context) error {
		p, err := job.Run(ctx)
		if err != nil {
			return fmt.Errorf("load the tables: %w", err)
		}
		log.Info("loaded the tables", "rows", p.Rows, "dead_lettered", p.Bad)
		return nil
	})
	if done {
		reloaded <- due.Position.Reloads
	}
	return ctx.Err()
}
