package doctor

import (
	"context"
	"errors"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/sinks/topics/catalog"
	"freshet/sources/changes"
	"freshet/sources/videos"
)

// Changes tries the videos' mapping on the newest of a topic's change records.
func Changes(where kafka.Settings, topic string, s changes.Settings, m videos.Mapping) Exam {
	return topicExam("changes", where, topic, func(ctx context.Context, rec *recorder, log *kafka.Log, _ kafka.Topic) {
		decoder, err := changes.NewDecoder(s, m)
		if rec.failed(err, "mapping", "use the mapping") {
			return
		}
		records, err := log.Tail(ctx, topic, SampleSize)
		if rec.failed(err, "sample", "read "+topic) {
			return
		}
		var trial Trial
		for _, record := range records {
			change := decoder.Decode(record)
			if change.Err != nil {
				trial.addVideo(nil, change.Err)
				continue
			}
			for _, row := range change.Rows {
				if row.Video != nil {
					trial.addVideo(row.Video, nil)
				}
			}
		}
		if trial.Tried == 0 && len(records) > 0 {
			rec.add(Warning, "tables", "Check changes.tables and changes.format.", "no video is in the last %s of %s", count(len(records), "record"), topic)
			return
		}
		trial.report(rec, "changes in "+topic, func(string) string { return "Correct changes.format, changes.columns or the videos mapping." })
		checkVideos(rec, m, trial.Videos)
		if s.Format == changes.Debezium && trial.Tried > 0 {
			checkNulls(rec, topic, decoder, records)
		}
	})
}

// checkNulls warns if Debezium's converter may send a column's default in place of a NULL, and names the setting that stops
// it.
func checkNulls(rec *recorder, topic string, decoder *changes.Decoder, records []*kgo.Record) {
	const fix = "Set value.converter.replace.null.with.default=false on the connector, unless that is done, and have it send a snapshot."
	if columns, known := decoder.Defaulted(records); len(columns) > 0 {
		rec.add(Warning, "null_defaults", fix, "in %s, a NULL in %s may arrive as the column's default", topic, listSome(columns))
	} else if !known {
		rec.add(Note, "null_defaults", fix, "the records of %s have no schema, so it is not known whether a NULL can arrive as its column's default", topic)
	}
}

// Feeder checks that the given worker, capture or changes, can write the catalogue. Only one of the two may run at a time.
func Feeder(where kafka.Settings, feeder string) Exam {
	return Exam{feeder, func(ctx context.Context, rec *recorder) {
		err := WithKafka(ctx, where, func(log *kafka.Log) error { return catalog.Election(log, feeder).CheckRival(ctx) })
		if errors.Is(err, catalog.ErrTwoFeeders) { // Kafka's exam reports any other error
			what, fix, _ := strings.Cut(err.Error(), ". ")
			rec.add(Error, "one_feeder", fix+".", "%s", what)
		}
	}}
}
