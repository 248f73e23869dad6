// Package content is the worker that turns a content centre's publish, update and take-down
// messages into rows of MySQL. The capture worker then reads those rows from the binlog.
//
// A message is applied before its offset is committed, and applying one twice or out of order
// changes nothing. So crashes, rebalances and paused processes need no further handling.
package content

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/health"
	"freshet/internal/kafka"
	"freshet/sinks/topics/deadletter"
	"freshet/sources/mysql"
	"freshet/sources/videos"
)

// Name is the worker's name, and the last part of its consumer group's name.
const Name = "content"

// batchSize is the most messages in one transaction.
const batchSize = 200

// Settings say where the messages come from and how they are written.
type Settings struct {
	// Topic holds the messages. The worker runs only if it is set.
	Topic string `koanf:"topic"`
	// DSN, if set, is used instead of mysql.dsn, so that the capture worker's MySQL user needs no right to write.
	DSN           string `koanf:"dsn"`
	VersionsTable string `koanf:"versions_table"`
	// DisabledValue is what a take-down writes to the enabled column, if the videos mapping lists enabled_values.
	DisabledValue string `koanf:"disabled_value"`
	// AcceptGaps lets the worker go on past messages that Kafka deleted before they were read.
	AcceptGaps bool `koanf:"accept_gaps"`
}

// Defaults returns the settings that hold unless the user says otherwise.
func Defaults() Settings { return Settings{VersionsTable: "freshet_content_versions"} }

// Worker writes the messages of the partitions that its group gives it.
type Worker struct {
	Settings Settings
	Log      *kafka.Log
	Source   *mysql.Source
	// Mapping names the table's columns. It does not apply to the messages, which use Freshet's own field names.
	Mapping videos.Mapping
	Report  health.Reporter
}

// Run works until ctx ends. It stops early if unread messages were deleted, or if the table cannot hold the videos.
func (w *Worker) Run(ctx context.Context) error {
	parser, err := newParser(w.Mapping)
	if err != nil {
		return err
	}
	return w.Log.ConsumeGroup(ctx, Name, []string{w.Settings.Topic}, w.Report, func(ctx context.Context, claim *kafka.Claim) error {
		// The table's columns are read again after each failure, in case the table was altered.
		t, err := openTable(ctx, w.Source, w.Mapping, w.Settings)
		if err != nil {
			return err
		}
		return (&partition{Worker: w, claim: claim, table: t, parser: parser}).run(ctx)
	})
}

// partition is the worker's state for one partition that it owns.
type partition struct {
	*Worker
	claim  *kafka.Claim
	table  *table
	parser *parser
}

func (p *partition) run(ctx context.Context) error {
	at, err := p.claim.ResumePlain(ctx, p.onGap)
	if err != nil {
		return err
	}
	reader := p.claim.Read(kafka.Positions{p.claim.Partition: at.Offset()})
	defer reader.Close()
	for wait := time.Second; ; wait = time.Minute {
		records, err := reader.Next(ctx, wait)
		if err != nil {
			return err
		}
		for batch := range slices.Chunk(records, batchSize) {
			if err := p.write(ctx, batch); err != nil {
				return err
			}
			if err := p.claim.Current(ctx); err != nil {
				return err
			}
			if err := p.claim.CommitOffset(ctx, batch[len(batch)-1].Offset+1); err != nil {
				return err
			}
			p.claim.Report.Progress()
		}
		p.claim.Report.Report(nil)
	}
}

// onGap stops the worker when unread messages were deleted, unless the operator has accepted the loss.
func (p *partition) onGap(at kafka.Resumption) error {
	if !p.Settings.AcceptGaps {
		return health.Stop("gap in %s: Kafka deleted offsets %d to %d before they were read. Have the content centre send those "+
			"videos again, and run once with content.accept_gaps", p.claim.Partition, at.Saved, at.Start-1)
	}
	p.claim.Report.Log().Warn("going on past deleted messages", "from", at.Saved, "to", at.Start)
	return nil
}

// write upserts the valid messages of a batch, and dead-letters the others.
func (p *partition) write(ctx context.Context, records []*kgo.Record) error {
	var messages []message
	var origins, letters []*kgo.Record
	refuse := func(record *kgo.Record, why error) {
		letters = append(letters, deadletter.Of(Name, record, p.claim.TopicID.String(), why).Record(p.Log.Topics.DeadLetters))
	}
	for _, record := range records {
		if record.Attrs.IsControl() {
			continue
		}
		if m, err := p.parser.parse(record.Value); err != nil {
			refuse(record, err)
		} else {
			messages, origins = append(messages, m), append(origins, record)
		}
	}
	refused, err := p.table.upsert(ctx, messages)
	if err != nil {
		return fmt.Errorf("mysql: write to %s: %w", p.table.videos, p.Source.Explain(err))
	}
	for i, why := range refused {
		if why != nil {
			refuse(origins[i], why)
		}
	}
	return p.Log.Produce(ctx, letters...)
}

// Reached returns a check that passes once all that the topic held at its first call is in MySQL.
func Reached(log *kafka.Log, topic string) func(context.Context) error {
	return log.Goal(Name, kafka.DecodePlain, topic).Reached("messages to write")
}
