package backupdir

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/wire"
	"freshet/sinks/archive"
	"freshet/sinks/shard"
)

// The files of a backup.
const (
	catalogueFile  = "catalogue.zst"
	statisticsFile = "statistics.zst"
	historyFile    = "history.zst"
	eventsFile     = "events.zst"
	manifestFile   = "manifest.json"
	sumsFile       = "SHA256SUMS"
)

var recordFiles = []string{catalogueFile, statisticsFile, historyFile, eventsFile}

const (
	// maxRecordBytes is several times the largest record that Kafka is asked to take.
	maxRecordBytes = 16 << 20
	// windowBytes is how far back the compression looks. It bounds the memory of a reader too.
	windowBytes = 1 << 20
)

func fileOf(part shard.Part) string {
	if part == shard.RowsPart {
		return catalogueFile
	}
	return statisticsFile
}

// AddValue adds a video's row or a value of the statistics, in the form that a snapshot has.
func (w *Writer) AddValue(part shard.Part, key string, value []byte) error {
	if part == shard.RowsPart {
		w.sizes.Rows++
	} else {
		w.sizes.Values++
	}
	return w.add(fileOf(part), append(wire.AppendBytes(w.record[:0], key), value...))
}

// Values visits the rows or the statistics. A value is valid during the call.
func (r *Reader) Values(part shard.Part, visit func(key string, value []byte) error) error {
	return r.each(fileOf(part), func(record *wire.Reader) error {
		key, value := record.Text(), record.Rest()
		if err := record.Close(); err != nil {
			return err
		}
		return visit(key, value)
	})
}

// AddEntry adds what a scan of the archive gives: an entry of watch history, or an erasure.
func (w *Writer) AddEntry(e archive.Entry) error {
	if e.IsErasure() {
		w.sizes.Erasures++
	} else {
		w.sizes.Entries++
	}
	return w.add(historyFile, append(wire.AppendBytes(wire.AppendBytes(w.record[:0], e.User), e.VideoID), archive.Cell(e.Watch)...))
}

// Entries visits what AddEntry was given.
func (r *Reader) Entries(visit func(archive.Entry) error) error {
	return r.each(historyFile, func(record *wire.Reader) error {
		user, key, cell := record.Text(), record.Text(), record.Rest()
		if err := record.Close(); err != nil {
			return err
		}
		w, err := archive.ParseCell(key, cell)
		if err != nil {
			return err
		}
		return visit(archive.Entry{User: user, Watch: w})
	})
}

// AddEvent adds a record of Freshet's own behaviour topic. Those of a partition must come in order.
func (w *Writer) AddEvent(e *kgo.Record) error {
	w.sizes.Events++
	b := wire.AppendBytes(wire.AppendUint(wire.AppendUint(w.record[:0], e.Partition), e.Timestamp.UnixMilli()), e.Key)
	b = wire.AppendUint(b, len(e.Headers))
	for _, h := range e.Headers {
		b = wire.AppendBytes(wire.AppendBytes(b, h.Key), h.Value)
	}
	return w.add(eventsFile, append(b, e.Value...))
}

// Events visits what AddEvent was given, without its topic and offset. The caller may keep a record.
func (r *Reader) Events(visit func(*kgo.Record) error) error {
	kept := func(b []byte) []byte { return append([]byte(nil), b...) }
	return r.each(eventsFile, func(record *wire.Reader) error {
		e := &kgo.Record{Partition: int32(record.Uint()), Timestamp: time.UnixMilli(record.Uint()), Key: kept(record.Bytes())}
		for range record.Len() {
			e.Headers = append(e.Headers, kgo.RecordHeader{Key: record.Text(), Value: kept(record.Bytes())})
		}
		e.Value = kept(record.Rest())
		if e.Partition < 0 || int(e.Partition) >= len(r.Manifest.Events) {
			record.Fail()
		}
		if err := record.Close(); err != nil {
			return err
		}
		return visit(e)
	})
}
