package formats_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"freshet/internal/kafka"
	. "freshet/internal/testing/formats" //nolint:staticcheck // these are its own tests
	"freshet/pipelines/jobs/importer"
)

// importLog is an import's destination. Its sample is the receipt, and then the events.
type importLog struct {
	Sample
	// cut makes a write fail after its first event.
	cut bool
}

func (l *importLog) PutEvents(_ context.Context, events []kafka.Event) error {
	for _, e := range events {
		l.Sample = append(l.Sample, []string{string(e.Key), string(e.Line)})
		if l.cut {
			return errors.New("cut off")
		}
	}
	return nil
}

func (l *importLog) Extent(context.Context) (importer.Extent, error) {
	return importer.Extent{ID: "topic", Starts: []int64{0}, Ends: []int64{int64(max(0, len(l.Sample)-1))}}, nil
}

func (l *importLog) ScanEvents(_ context.Context, _ int32, start, end int64, visit func([]byte)) error {
	for _, row := range l.Sample[1:][start:end] {
		visit([]byte(row[1]))
	}
	return nil
}

func (l *importLog) Recall(context.Context, string) (map[string][]byte, error) {
	if l.Sample == nil {
		return nil, nil
	}
	return map[string][]byte{l.Sample[0][0]: []byte(l.Sample[0][1])}, nil
}

func (l *importLog) Remember(_ context.Context, key string, value []byte) error {
	l.Sample = append(Sample{{key, string(value)}}, l.Sample[min(1, len(l.Sample)):]...)
	return nil
}

func (l *importLog) importEvents(t *testing.T) (importer.Summary, error) {
	return importer.Events(t.Context(), l, importer.Options{Path: "testdata/events.jsonl", Now: func() time.Time { return then }})
}

func TestReceipts(t *testing.T) {
	// Its key is the fingerprint of the events, which thus cannot change either. The sample lacks the members that were added for resuming.
	Format{
		Name: "receipt", Version: 1, Later: []Later{JSON("its receipt")}, Varies: true,
		Want: "testdata/events.jsonl: these events were already imported from testdata/events.jsonl at 2022-04-24T15:05:41Z; --again counts them all once more",
		Write: func(t *testing.T) Sample {
			log := &importLog{}
			_, err := log.importEvents(t)
			check(t, err)
			return log.Sample[:1]
		},
		Read: func(t *testing.T, s Sample) (any, error) {
			_, err := (&importLog{Sample: s}).importEvents(t)
			if errors.Is(err, importer.ErrImported) {
				return err.Error(), nil
			}
			return nil, err
		},
	}.Check(t)

	// Resuming depends on the digests of the file and the settings, and on the ids in the events.
	Format{
		Name: "receipt-unfinished", Version: 1, Later: []Later{JSON("its receipt")}, Varies: true,
		Want: []int{1, 2},
		Write: func(t *testing.T) Sample {
			log := &importLog{cut: true}
			if _, err := log.importEvents(t); err == nil {
				t.Fatal("the import was not interrupted")
			}
			return log.Sample
		},
		Read: func(t *testing.T, s Sample) (any, error) {
			log := &importLog{Sample: s}
			summary, err := log.importEvents(t)
			return []int{int(summary.Resumed), len(log.Sample) - 1}, err
		},
	}.Check(t)
}
