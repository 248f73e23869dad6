package mysql

import (
	"math"
	"reflect"
	"slices"
	"time"

	"freshet/sources/mysql/joins"
)

// transactionKeys is the most keys that one transaction may give. With more than its caller has room for, the stream would wait
// inside the transaction. The server drops a reader that waits long, and the next one would start on the same transaction again.
const transactionKeys = 1_000_000

// traces is what the rows of a batch have given for videos to be read again.
type traces struct {
	// few has the keys of small transactions, and many the rest.
	few, many keySet
	lost      lostVideos
	// rows counts the rows that had an effect. If there is any, last is the latest of them and at is its place in the binlog.
	rows int
	last witness
	at   Position
}

// boundEffect is an effect with the positions that its columns have in one layout.
type boundEffect struct {
	joins.Effect
	updated, from []int
	columns       []*column
	// cells is a reused buffer for the values of from.
	cells []cell
}

// bind gives a layout its table's effects. One whose columns cannot be read there becomes a reload.
func (l *layout) bind(effects []joins.Effect) {
	for _, effect := range effects {
		b := boundEffect{Effect: effect, cells: make([]cell, len(effect.From))}
		for _, name := range effect.Updated {
			if at := find(l.all, name); at >= 0 {
				b.updated = append(b.updated, at)
			}
		}
		for _, name := range effect.From {
			at := find(l.all, name)
			c, ok := l.keyColumn(at)
			if !ok {
				b.Cause = "a change to " + l.name.String() + ", whose column " + name + " could not be read"
			}
			b.from, b.columns = append(b.from, at), append(b.columns, c)
		}
		l.effects = append(l.effects, b)
	}
}

// keyColumn returns the column at a position, ready to give keys.
func (l *layout) keyColumn(at int) (_ *column, ok bool) {
	if at < 0 {
		return nil, false
	}
	c := l.all[at]
	c.decode, ok = decoderOf(c.charset)
	return &c, ok && c.kind != unreadableKind && c.kind != jsonKind && c.kind != documentKind
}

// happens reports whether a changed row has the effect.
func (b *boundEffect) happens(before, after image) bool {
	switch {
	case before.values == nil:
		return b.Insert
	case after.values == nil:
		return b.Delete
	case b.Delete && endsPeriod(before, after):
		return true
	}
	// A minimal image leaves out the unchanged columns after the change, and all but the key before it.
	return slices.ContainsFunc(b.updated, func(at int) bool {
		return !slices.Contains(after.absent, at) && (slices.Contains(before.absent, at) || !reflect.DeepEqual(before.values[at], after.values[at]))
	})
}

// endsPeriod reports whether an update may be a delete from a system-versioned table. MariaDB logs that as a change
// to the end of the row's period, which until then is the last instant that a TIMESTAMP can hold.
func endsPeriod(before, after image) bool {
	for i, value := range before.values {
		if end, ok := value.(time.Time); ok && end.Nanosecond() == 999_999_000 && (end.Unix() == math.MaxInt32 || end.Unix() == math.MaxUint32) {
			if now, ok := after.values[i].(time.Time); ok && !now.Equal(end) {
				return true
			}
		}
	}
	return false
}

// trace notes the keys by which a changed row leads to videos.
func (e *eventReader) trace(l *layout, before, after image) {
	happened := false
	for i := range l.effects {
		b := &l.effects[i]
		if !b.happens(before, after) {
			continue
		}
		happened = true
		if b.Cause != "" {
			e.reload(b.Cause)
			continue
		}
		if before.values != nil {
			e.traceImage(l, i, before, false)
		}
		if after.values != nil && b.Field == "" {
			e.traceImage(l, i, after, before.values != nil)
		}
	}
	if happened && !e.tx.xa {
		// An update locks the row under its old key too.
		e.noteTraced(witness{l, before})
		if before.values == nil {
			e.traces.last.row = after
		}
	}
}

func (e *eventReader) noteTraced(w witness) {
	e.traces.rows++
	e.traces.last, e.traces.at = w, Position{Server: e.safe.Server, File: e.file, Offset: e.offset}
}

// traceImage notes the key of one image for one effect. If overlays is set, the cells already hold the row before the change.
func (e *eventReader) traceImage(l *layout, effect int, row image, overlays bool) {
	b := &l.effects[effect]
	for i, at := range b.from {
		absent := slices.Contains(row.absent, at)
		if absent && !overlays || !absent && l.stored[at].fill(&b.cells[i], row.values[at]) != nil {
			e.reload("a minimal row image of " + l.name.String() + " left out " + b.From[i])
			return
		}
	}
	var key string
	if b.Field == "" {
		key = keyAt(b.Node, b.columns, b.cells)
	} else if !b.cells[0].null {
		key = b.columns[0].id(b.cells[0])
		if key == "" || !isASCII(key) {
			e.reload("a cascade from a row of " + l.name.String() + " whose key is not plain ASCII")
			return
		}
	}
	switch tx := &e.tx; {
	case key == "":
	case tx.xa:
		e.keepForXA(PreparedKey{l.name, effect, key})
	case tx.keys+tx.lost >= transactionKeys:
		e.reload("a transaction that changed over a million rows")
	case b.Field != "":
		e.traces.lost.add(b.Field, key)
		tx.lost++
	case tx.keys >= lookupIDs:
		if e.traces.many.add(b.Node, key) {
			tx.keys++
		}
	case e.traces.few.add(b.Node, key):
		tx.keys++
	}
}

// keepForXA keeps a key aside until its XA transaction commits.
func (e *eventReader) keepForXA(key PreparedKey) {
	const framing = 64
	tx := &e.tx
	if slices.Contains(tx.prepared.Keys, key) {
		return
	}
	tx.idBytes += framing + len(key.Key)
	if tx.idBytes > preparedBytes || tx.prepared.All {
		e.reload("")
	} else {
		tx.prepared.Keys = append(tx.prepared.Keys, key)
	}
}

// traceXA notes the keys of an XA transaction that has committed. MariaDB reports such a commit a moment before
// it is visible, so the keys go with the large changes, which are read only after a pause.
func (e *eventReader) traceXA(keys []PreparedKey) {
	for _, key := range keys {
		effects := e.plan.effects[key.Table]
		if key.Effect >= len(effects) {
			continue
		}
		if effect := effects[key.Effect]; effect.Field != "" {
			e.traces.lost.add(effect.Field, key.Key)
		} else if effect.Node != nil {
			e.traces.many.add(effect.Node, key.Key)
		}
		e.noteTraced(witness{})
	}
}
