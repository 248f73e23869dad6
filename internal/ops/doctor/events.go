package doctor

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/internal/video"
	"freshet/sinks/topics/rekeyed"
	"freshet/sources/events"
	"freshet/sources/registry"
)

// Events is one behaviour topic, and how it is read.
type Events struct {
	Log      kafka.Settings
	Registry registry.Settings
	Topic    string
	Mapping  events.Mapping
	Counters video.Counters
	Features video.Features
	// Catalogue, if it has a DSN, is where the events' videos should be.
	Catalogue MySQL
	// OwnRepeats are the limits of Freshet's own topic, where re-keyed events are tallied.
	OwnRepeats events.Repeats
}

func (e Events) own() bool { return e.Topic == e.Log.Topics().Events }

// where says where the topic's settings go, to follow a setting's name in a fix.
func (e Events) where() string {
	if e.own() {
		return " under events"
	}
	return " for " + e.Topic + " under events.topics"
}

// Registry examines the schema registry.
func Registry(s registry.Settings) Exam {
	return Exam{"schema_registry", func(ctx context.Context, rec *recorder) {
		client, err := registry.Open(s)
		if err == nil {
			err = client.Ping(ctx)
		}
		if err != nil {
			rec.add(Error, "reach", "Check schema_registry.url, username, password and tls.", "%v", err)
		} else {
			rec.ok("reach", "the registry answers")
		}
	}}
}

// Sample returns about limit of a topic's newest records, as JSON whatever their encoding, the oldest first.
func Sample(ctx context.Context, log *kafka.Log, reader *registry.Reader, topic string, limit int) ([]Record, error) {
	reader.Topic = topic
	tail, err := log.Tail(ctx, topic, limit)
	if topic == log.Topics.Events {
		// Re-keyed events are binary, and are examined in the topic that they came from.
		tail = slices.DeleteFunc(tail, rekeyed.Is)
	}
	slices.SortStableFunc(tail, func(a, b *kgo.Record) int { return a.Timestamp.Compare(b.Timestamp) })
	records := make([]Record, len(tail))
	for i, record := range tail {
		data, err := reader.JSON(ctx, record.Value)
		if errors.Is(err, registry.ErrUnavailable) {
			return nil, err
		}
		records[i] = Record{JSON: bytes.Clone(data), Err: err, Partition: record.Partition, Key: record.Key, Time: record.Timestamp}
	}
	return records, err
}

// topicExam makes an exam of a topic's records. It finds nothing if Kafka or the topic is missing, which Kafka's exam reports.
func topicExam(subject string, s kafka.Settings, topic string, run func(context.Context, *recorder, *kafka.Log, kafka.Topic)) Exam {
	return Exam{subject, func(ctx context.Context, rec *recorder) {
		_ = WithKafka(ctx, s, func(log *kafka.Log) error {
			topics, err := log.Describe(ctx, topic)
			if err == nil && len(topics) > 0 {
				run(ctx, rec, log, topics[topic])
			}
			return err
		})
	}}
}

// Exam tries the mapping on the topic's newest records.
func (e Events) Exam() Exam {
	return topicExam("events", e.Log, e.Topic, func(ctx context.Context, rec *recorder, log *kafka.Log, topic kafka.Topic) {
		client, err := registry.Open(e.Registry)
		if rec.failed(err, "sample", "make a client of the schema registry") {
			return
		}
		records, err := Sample(ctx, log, &registry.Reader{Client: client, Mapping: e.Mapping}, e.Topic, SampleSize)
		if rec.failed(err, "sample", "read "+e.Topic) || len(records) == 0 && e.own() {
			return
		}
		trial, err := TryEvents(records, e.Mapping, e.Counters)
		if rec.failed(err, "mapping", "use the mapping of "+e.Topic) {
			return
		}
		trial.report(rec, "events of "+e.Topic, e.fix)
		if !e.own() {
			e.checkZone(rec, trial.Evidence) // a wrong zone can have every event refused
		}
		switch {
		case trial.Fails() || trial.Tried == 0:
		case trial.Read() == 0:
			rec.add(Warning, "ignored", "Check ignore_types and drop_if"+e.where()+".", "every sampled event of %s is ignored", e.Topic)
		default:
			if !e.own() { // the own topic has no mapping to get wrong
				e.checkFields(rec, trial.Evidence)
				e.checkLengths(rec, trial.Evidence, e.checkVideoIDs(ctx, rec, trial.Evidence.VideoIDs()))
				e.checkPlayTime(rec, trial.Evidence)
			}
			e.checkDimensions(rec, trial.Events)
			e.checkRepeats(ctx, rec, log, topic.Partitions, trial.Evidence)
		}
	})
}

func (e Events) fix(reason string) string {
	where := e.where()
	switch {
	case e.own():
		return "Have the producer write canonical events, or give it a topic of its own with a mapping. Until then such events are dead-lettered."
	case strings.Contains(reason, "schema_registry.url"):
		return "Set schema_registry.url to the registry that the producers use."
	case strings.Contains(reason, "it looks like"):
		return "Set time_unit" + where + "."
	case strings.Contains(reason, "is unknown; the known types"):
		return "Give the value a type in type_values" + where + ", and list a new type in events.types. If it is about no video, put it in ignore_types."
	case strings.Contains(reason, "ahead of the clock"):
		return "Check the producers' clocks and this machine's, and time_zone" + where + " if the times state no zone."
	case strings.HasSuffix(reason, "is missing"):
		return "Name the right field in fields" + where + ", an array of events in each, or types with no video in ignore_types; freshet init --topic " + e.Topic + " --output - guesses them."
	}
	return "Correct the mapping" + where + ", or the producer. Until then such events are dead-lettered."
}

// checkFields looks for mistakes in a mapping that cause no record to be refused: empty fields and wrong times.
func (e Events) checkFields(rec *recorder, v *Evidence) {
	names, seen, newest, plays := e.Mapping.Names(), map[string]bool{}, int64(0), false
	for _, event := range v.events {
		newest, plays = max(newest, event.TS), plays || event.Counts[video.Play] > 0
		seen["user_id"] = seen["user_id"] || len(event.UserID) > 0
		// If only some types use a length, the sample may lack those types, so it is enough that the field is there.
		seen["position_ms"] = seen["position_ms"] || event.HasPosition || event.fields.Text(names.PositionMS) != "" && len(e.Mapping.PositionTypes) > 0
		seen["play_ms"] = seen["play_ms"] || event.Counts[video.PlayMS] > 0 || event.fields.Number(names.PlayMS) > 0 ||
			event.fields.Text(names.PlayMS) != "" && len(e.Mapping.PlayTimeTypes) > 0
	}
	if !plays {
		delete(seen, "play_ms") // a sample without plays need have no play time
	}
	sources := renamedFields(e.Mapping.Fields)
	for _, key := range slices.Sorted(maps.Keys(seen)) {
		if source := sources[key]; source != "" && !seen[key] {
			rec.add(Warning, "field", "Check fields."+key+" for "+e.Topic+" under events.topics.", "fields.%s is %q, which gives nothing in any sampled event of %s", key, source, e.Topic)
		}
	}
	if at := time.UnixMilli(newest); time.Since(at) > 7*24*time.Hour {
		statistic := "any statistic"
		if !e.Features.Reach().Expired(newest/60_000, time.Now().Unix()/60) {
			statistic = "the statistics of the last 7 days"
		}
		rec.add(Warning, "expired", "Check that fields.ts is the event's own time, and that the producers run.",
			"the newest event of %s is of %s, too old for %s", e.Topic, at.UTC().Format(time.DateOnly), statistic)
	}
}

// checkVideoIDs checks that the events' video ids exist in the catalogue, and returns the durations that it has for them.
func (e Events) checkVideoIDs(ctx context.Context, rec *recorder, ids []string) map[string]int64 {
	if e.Catalogue.Settings.DSN == "" {
		return nil
	}
	durations, asked, err := LookUp(ctx, e.Catalogue, ids)
	held := len(durations)
	const fix = "Set the topic's fields.video_id and videos.fields.id to the same kind of id."
	switch {
	case err != nil: // MySQL's exam reports the error
		rec.add(Note, "video_ids", "", "the videos of %s were not looked up in the catalogue", e.Topic)
	case held == 0 && asked >= 10:
		rec.add(Error, "video_ids", fix, "none of %d videos of %s is in the catalogue, so their counts would never reach the index", asked, e.Topic)
	case 2*held < asked:
		rec.add(Warning, "video_ids", fix, "only %d of %d videos of %s are in the catalogue", held, asked, e.Topic)
	default:
		rec.ok("video_ids", "%d of %d videos of %s are in the catalogue", held, asked, e.Topic)
	}
	return durations
}
