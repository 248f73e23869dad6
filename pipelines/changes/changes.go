// Package changes is the worker that copies Debezium's or Canal's change records to the catalog topic.
// It is the alternative to the capture worker, which reads MySQL's binlog itself.
//
// One process is elected leader and reads every partition, because a shard accepts changes from only one
// writer. Each term of leadership has a number, its epoch, which its changes carry. The shards ignore changes
// from earlier epochs, so a paused leader that wakes after it was replaced cannot bring back an old row.
package changes

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/health"
	"freshet/internal/kafka"
	"freshet/sinks/topics/catalog"
	"freshet/sinks/topics/deadletter"
	"freshet/sources/changes"
	"freshet/sources/videos"
)

// Name is the worker's name, and the end of its consumer group's.
const Name = catalog.Changes

const (
	// idleCommit is how often offsets are committed when no records arrive. The group does not subscribe to
	// the change topics, so Kafka would otherwise expire their offsets even while it has members.
	idleCommit = time.Minute
	// batchRecords bounds the unsent records, since one well-compressed fetch can expand to very many.
	batchRecords = 2048
)

var errTopicsChanged = errors.New("a topic of changes.topics was created, deleted or given more partitions")

// Worker follows the topics while it leads, and stands by while another does.
type Worker struct {
	Settings changes.Settings
	Mapping  videos.Mapping
	Log      *kafka.Log
	// LogID identifies Freshet's topics. If they are recreated, the change topics are read again from the start.
	LogID  string
	Report health.Reporter
}

// Run works until ctx ends. It fails if Kafka deleted unread records, or at a TRUNCATE whose effect is not known.
func (w *Worker) Run(ctx context.Context) error {
	decoder, err := changes.NewDecoder(w.Settings, w.Mapping)
	if err != nil {
		return err
	}
	cache := &rowCache{}
	return catalog.Election(w.Log, Name, w.Settings.Topics...).Run(ctx, w.Report, func(ctx context.Context, claim *kafka.Claim) error {
		return (&term{Worker: w, claim: claim, decoder: decoder, fingerprint: w.fingerprint(), cache: cache}).run(ctx)
	})
}

// term is one period of leadership, under one epoch.
type term struct {
	*Worker
	claim       *kafka.Claim
	decoder     *changes.Decoder
	fingerprint string
	cache       *rowCache
	// warned is when a warning about a video was last published in the status.
	warned time.Time

	topics map[string]kafka.Topic
	epoch  *catalog.Epoch
	// next holds the next offset to apply in each partition. The changes of all earlier records are in the catalog topic or in unsent.
	next   kafka.Positions
	unsent []*kgo.Record
}

func (t *term) run(ctx context.Context) error {
	if err := t.open(ctx); err != nil {
		return err
	}
	if len(t.next) == 0 { // no topic exists yet; the consumer group reports that, and starts a new term when one appears
		for health.Sleep(ctx, time.Second) {
			t.claim.Report.Progress()
		}
		return nil
	}
	defer t.warn(nil)
	err := t.follow(ctx)
	if errors.Is(err, errNeedsAll) {
		err = t.follow(ctx)
	}
	return err
}

// follow is the worker's main loop: it reads records from t.next on, sends their changes and commits the offsets.
func (t *term) follow(ctx context.Context) error {
	if err := t.restoreRows(ctx); err != nil {
		return err
	}
	reader := t.claim.Read(t.next)
	defer reader.Close()
	for wait := time.Second; ; wait = idleCommit {
		records, err := reader.Next(ctx, wait)
		if err != nil {
			return err
		}
		for _, record := range records {
			if err := t.apply(ctx, record); err != nil {
				return err
			}
		}
		if err := t.flush(ctx); err != nil {
			return err
		}
		t.claim.Report.Report(nil)
		if time.Since(t.warned) > warnFor {
			t.warn(nil)
		}
	}
}

// open finds the offsets to resume from, begins the epoch and fences the shards.
func (t *term) open(ctx context.Context) (err error) {
	if err := t.resume(ctx); err != nil {
		return err
	}
	if t.epoch, err = catalog.BeginEpoch(ctx, t.Log, t.commit); err != nil {
		return err
	}
	t.Report.Log().Info("following change records", "epoch", t.epoch.Number, "partitions", len(t.next))
	return t.epoch.Fence(ctx)
}

// apply turns a record into catalog changes. A row that is not a valid video becomes a dead letter, and its video is deleted.
// A row that only lost a field gives both a dead letter and its video.
func (t *term) apply(ctx context.Context, record *kgo.Record) error {
	p := kafka.Partition{Topic: record.Topic, Number: record.Partition}
	change, err := t.decode(record)
	if err != nil || record.Offset < t.next[p] { // a TRUNCATE that emptied the catalogue has skipped this record
		return err
	}
	if change.Err != nil {
		letter := deadletter.Of(Name, record, t.topics[p.Topic].ID.String(), change.Err)
		t.unsent = append(t.unsent, letter.Record(t.Log.Topics.DeadLetters))
	}
	for _, row := range change.Rows {
		c := t.epoch.Change(row.ID, row.Video)
		t.unsent = append(t.unsent, c.Record(t.Log))
	}
	if change.Truncated != "" {
		if err := t.truncate(ctx, record, change.Truncated); err != nil {
			return err
		}
	}
	t.next[p] = max(t.next[p], record.Offset+1)
	if len(t.unsent) < batchRecords {
		return nil
	}
	return t.send(ctx)
}

func (t *term) send(ctx context.Context) error {
	records := t.unsent
	t.unsent = nil
	return catalog.Write(ctx, t.Log, records...)
}

// flush sends the unsent records, and commits the offsets once Kafka has confirmed them.
func (t *term) flush(ctx context.Context) error {
	if err := t.send(ctx); err != nil {
		return err
	}
	// The reader finds topics by name. If one was recreated, its offsets must not be committed under the old topic's id.
	if now, err := t.Log.Describe(ctx, t.Settings.Topics...); err != nil {
		return err
	} else if !maps.Equal(now, t.topics) {
		return errTopicsChanged
	}
	if err := t.commit(ctx); err != nil {
		return fmt.Errorf("save the offsets: %w", err)
	}
	return nil
}

// truncate handles a TRUNCATE record. With one table in one partition, it deletes every video. Otherwise
// changes.on_truncate decides: records in other partitions cannot be ordered against this one, and the
// shards do not know which table a video came from.
func (t *term) truncate(ctx context.Context, record *kgo.Record, table string) error {
	origin := deadletter.OriginOf(record, "")
	switch {
	case len(t.next) == 1 && t.Settings.IsOnlyTable(record.Topic, table):
	case t.Settings.OnTruncate == changes.Ignore:
		t.Report.Log().Warn("ignoring a TRUNCATE; its videos stay", "table", table, "origin", origin)
		return nil
	case t.Settings.OnTruncate == changes.Clear:
		ends, err := t.Log.Ends(ctx, slices.Collect(maps.Keys(t.topics))...)
		if err != nil {
			return err
		}
		maps.Copy(t.next, ends)
		t.Report.Log().Warn("emptying the catalogue at a TRUNCATE; have the connector send a snapshot now", "table", table, "origin", origin)
	default:
		if err := t.flush(ctx); err != nil {
			return err
		}
		return health.Stop("%s truncates %.200q, but the catalogue comes from several partitions or tables, so it is not known which videos go. "+
			"Run once with changes.on_truncate set to clear, which removes them all, and then have the connector send a snapshot; "+
			"or set it to ignore, which keeps them", origin, table)
	}
	t.unsent = append(t.unsent, t.epoch.DeleteAll()...)
	return nil
}
