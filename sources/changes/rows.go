package changes

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"unique"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/video"
	"freshet/internal/wire"
)

// LookBack is how many of the latest videos Rows keeps when it need not keep them all.
const LookBack = 20_000

// Rows remembers the rows that the records have shown, so as to turn changes of rows into changes of videos.
//
// One id can have several rows: under a key such as (id, published_at), or in several tables. Their
// records may be in different partitions, and so arrive in any order. A video exists while any of its
// rows does, and there is no table to ask. Rows is made from the records alone, and is never stored.
type Rows struct {
	// recent holds each id's rows. Unless all is set, a full one becomes older, which is then forgotten.
	recent, older map[string][]known
	all           bool
	// truncated has the last TRUNCATE of each table.
	truncated map[string]moment
	// deleted has the key of each partition's last record, if that was a delete.
	deleted map[partition][]byte
}

type partition struct {
	topic  string
	number int32
}

// moment is where and when a record was written, in milliseconds.
type moment struct {
	partition unique.Handle[partition]
	at        int64
}

// follows reports whether m was written after a record that is being read. Within a partition that cannot be.
func (m moment) follows(reading moment) bool {
	return m.partition != reading.partition && m.at > reading.at
}

// shape is what many rows have in common.
type shape struct {
	table, columns string
	guessed        bool
}

// known is the last that was seen of one row.
type known struct {
	shape  unique.Handle[shape]
	values string
	// video is encoded, and nil if the row is deleted or bad. Such a row is kept so that an older record cannot revive it.
	video   []byte
	written moment
	// inserted is when the row was inserted, or 0 if that was not seen.
	inserted int64
}

func (k *known) table() string { return k.shape.Value().table }

func (k *known) key() rowKey {
	return rowKey{k.shape.Value().columns, k.values, k.shape.Value().guessed}
}

// NewRows returns an empty memory, of all the rows or only of the latest.
func NewRows(all bool) *Rows {
	return &Rows{recent: map[string][]known{}, all: all, truncated: map[string]moment{}, deleted: map[partition][]byte{}}
}

// NeedsAll reports whether a record shows that an id can have several rows, so that all rows must be remembered.
func (s Settings) NeedsAll(record *kgo.Record, c Change) bool {
	return slices.ContainsFunc(c.Rows, func(row Row) bool {
		return row.key.exact() || row.op != tombstone && !s.IsOnlyTable(record.Topic, row.table)
	})
}

// Apply notes a record, and returns the new states of the videos that it is about. The warning is of a
// video that stays although its row was deleted, where the records cannot prove that this is right.
func (m *Rows) Apply(record *kgo.Record, c Change) (states []Row, warning error) {
	p := partition{record.Topic, record.Partition}
	now := moment{unique.Make(p), record.Timestamp.UnixMilli()}
	deleted := m.deleted[p]
	delete(m.deleted, p)
	if c.Truncated != "" {
		m.truncate(c.Truncated, now)
	}
	for _, row := range c.Rows {
		if row.op == remove {
			m.deleted[p] = bytes.Clone(record.Key)
		}
		if row.op == tombstone && bytes.Equal(deleted, record.Key) {
			continue // it only repeats the delete
		}
		if emptied, ok := m.truncated[row.table]; ok && emptied.follows(now) { // changes.on_truncate says what happens to such a row
			states = append(states, Row{ID: row.ID, Video: row.Video})
			continue
		}
		rows := m.get(row.ID)
		var inserted int64
		if row.op == tombstone {
			bury(rows, row.key, now)
		} else {
			rows, inserted = note(rows, row, now)
		}
		m.recent[row.ID] = rows
		if left := shown(rows); left != nil {
			r := wire.Open("a remembered row", left.video, 1)
			states = append(states, Row{ID: row.ID, Video: video.ReadVideo(&r, row.ID)})
			if row.op == remove {
				warning = cmp.Or(warning, doubt(row, inserted, left))
			}
		} else if !row.awaits(rows) {
			states = append(states, Row{ID: row.ID})
		}
	}
	return states, warning
}

func (m *Rows) get(id string) []known {
	if rows, ok := m.recent[id]; ok {
		return rows
	}
	rows := m.older[id]
	delete(m.older, id)
	if !m.all && len(m.recent) >= LookBack {
		m.recent, m.older = map[string][]known{}, m.recent
	}
	return rows
}

// note applies a change to an id's rows. It also returns when the changed row was inserted, if that is known.
func note(rows []known, row Row, now moment) (_ []known, inserted int64) {
	i := slices.IndexFunc(rows, func(k known) bool { return k.table() == row.table && k.key() == row.was && k.video != nil })
	switch {
	case row.op == insert:
		inserted = now.at
	case i >= 0:
		inserted = rows[i].inserted
	}
	if row.key.guessed {
		// A guessed key may differ between two records of one row, so a row that is not the one named
		// counts as another only on evidence: the named one is known too, or one of them was seen inserted.
		rows = slices.DeleteFunc(rows, func(k known) bool {
			another := row.op == insert || row.op != read && row.was.columns == row.key.columns && (i >= 0 || k.inserted != 0)
			if another && row.op == remove {
				another = k.outlives(i >= 0, inserted, now)
			}
			return k.table() == row.table && !k.written.follows(now) && (k.video == nil || !another)
		})
	}
	if row.op == update && row.was != row.key && row.was.columns == row.key.columns {
		rows = set(rows, row.table, row.was, known{written: now})
	}
	next := known{written: now, inserted: inserted}
	if row.Video != nil {
		var buffer [512]byte
		next.video = bytes.Clone(video.AppendVideo(wire.AppendHeader(buffer[:0], 1), row.Video))
	}
	return set(rows, row.table, row.key, next), inserted
}

// moveWithin is how long, in milliseconds, the insert and the delete of one move are taken to be apart at most.
const moveWithin = 60_000

// outlives reports whether a row with a guessed key is still there after the delete of another, which
// was seen if named is set. Where the id is in fact the whole key, k is only an earlier state of the
// deleted row, from before a TRUNCATE or a cascade that had no record. So it takes signs of a move to keep it.
func (k *known) outlives(named bool, inserted int64, now moment) bool {
	recent := func(at int64) bool { return at != 0 && now.at-at < moveWithin }
	return recent(k.inserted) || named && (recent(inserted) || k.inserted > inserted)
}

// set replaces a row, unless a later record has. One that was keyed by other columns counts as the
// same row, from before the primary key was altered.
func set(rows []known, table string, key rowKey, next known) []known {
	next.shape, next.values = unique.Make(shape{table, key.columns, key.guessed}), key.values
	same := func(k known) bool { return k.table() == table && (k.shape != next.shape || k.values == next.values) }
	if slices.ContainsFunc(rows, func(k known) bool { return same(k) && k.written.follows(next.written) }) {
		return rows
	}
	return append(slices.DeleteFunc(rows, same), next)
}

// bury applies a tombstone whose delete was compacted away. It names no table, and perhaps only the id.
func bury(rows []known, key rowKey, now moment) {
	for i := range rows {
		k := &rows[i]
		sameTopic := k.written.partition.Value().topic == now.partition.Value().topic
		if sameTopic && !k.written.follows(now) && (!key.exact() || k.key().columns != key.columns || k.values == key.values) {
			k.video, k.written = nil, now
		}
	}
}

func (m *Rows) truncate(table string, now moment) {
	m.truncated[table] = now
	for _, ids := range []map[string][]known{m.recent, m.older} {
		for id, rows := range ids {
			ids[id] = slices.DeleteFunc(rows, func(k known) bool { return k.table() == table && !k.written.follows(now) })
		}
	}
}

// shown returns the row that stands for a video, or nil if it has none. That is the last by primary
// key, as under capture, in the table that was written last.
func shown(rows []known) (best *known) {
	for i := range rows {
		if k := &rows[i]; k.video != nil && (best == nil || !best.written.follows(k.written)) {
			best = k
		}
	}
	for i := range rows {
		if k := &rows[i]; k.video != nil && k.shape == best.shape && k.key().exact() && k.values > best.values {
			best = k
		}
	}
	return best
}

// awaits reports whether a delete is half of a change of key whose other half is still to be read.
// The video then stays meanwhile.
func (row Row) awaits(rows []known) bool {
	return row.moved != nil && !slices.ContainsFunc(rows, func(k known) bool { return k.key() == *row.moved })
}

// doubt says why it may be wrong that a video stays, after the delete of a row that was inserted at the given time.
func doubt(deleted Row, inserted int64, left *known) error {
	switch {
	case left.table() == deleted.table && deleted.key.guessed:
		return fmt.Errorf("video %.64q stays after a delete, since %.200s seems to have a second row with its id. The records' key has only the id, "+
			"so such rows cannot always be told apart; have the connector key them by the primary key, by removing message.key.columns", deleted.ID, deleted.table)
	case left.table() != deleted.table && left.written.at <= inserted:
		return fmt.Errorf("video %.64q stays after its delete from %.200s, since no record has removed its older row in %.200s; "+
			"if that table was dropped or renamed, leave it out of changes.tables", deleted.ID, deleted.table, left.table())
	}
	return nil
}
