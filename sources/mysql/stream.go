package mysql

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"freshet/internal/health"
)

// These permanent errors mean that the next change cannot be read, and must not be skipped.
var (
	ErrGap        = errors.New("the binlog no longer has the saved position")
	ErrUnreadable = errors.New("a binlog event cannot be understood")
)

const reindexRemedy = "run freshet reindex, which reads the tables again and lets capture go on from the present"

const (
	// A batch ends at either of these limits, or when no event is waiting.
	batchRows  = 2048
	batchBytes = 2 << 20
	// minBatchInterval is the least time between two batches that are not full, so that small transactions share a write to Kafka.
	minBatchInterval = 10 * time.Millisecond
)

// Batch is a run of changes, in order. It may end in the middle of a transaction.
type Batch struct {
	// Rows replace the videos with their ids. A row with no Video is a delete, or a bad row if it has an Err.
	Rows []Row
	// Position is where to resume once these rows and all earlier ones are durable.
	Position Position
	// Written is when the server wrote the last transaction in the batch. It is zero if there was none.
	Written time.Time
	// Read is the file and offset up to which events have been read. Unlike Position, it moves within a transaction.
	Read Position
	// Idle is set if the server has said that it has nothing more to send.
	Idle bool
	// Redefined is set if a statement may have changed a table's definition.
	Redefined bool
	// Traced counts the changed rows that had videos read again.
	Traced int
	// Rereads, if not nil, are further videos that the batch changes. Position is safe only once they are durable too.
	Rereads *Rereads
}

// Stream follows the binlog. It belongs to one goroutine.
type Stream struct {
	source *Source
	binlog *binlogConn
	events *eventReader
	// tables are the catalogue's tables, as they were when events.keys was filled.
	tables []Table
	began  time.Time
	// drained is when a batch last ended for lack of events.
	drained time.Time
	err     error
}

// Follow starts reading the binlog at a position. The stream ends with ctx, and must be closed.
func (s *Source) Follow(ctx context.Context, from Position) (*Stream, error) {
	return s.follow(ctx, from, uint32(s.settings.ServerID))
}

// Probe returns the error that Follow would. It uses a random replica id, so it does not disconnect a running stream.
func (s *Source) Probe(ctx context.Context, from Position) error {
	stream, err := s.follow(ctx, from, 0)
	if err == nil {
		stream.Close()
	}
	return err
}

func (s *Source) follow(ctx context.Context, from Position, serverID uint32) (*Stream, error) {
	sv, err := s.inspect(ctx)
	if err != nil {
		return nil, err
	}
	gtids, err := sv.resume(from)
	if err != nil {
		return nil, gap(from, err)
	}
	charsets, err := s.charsets(ctx, sv)
	if err != nil {
		return nil, err
	}
	st := &Stream{source: s, began: time.Now(), events: newEventReader(s, sv.end, charsets, from, gtids)}
	if st.binlog, err = s.connect(ctx, sv.end.Server, from, gtids, serverID); err == nil {
		// If the server cannot send from this position, its error comes before the format description event.
		for err == nil && !st.events.sawFormat {
			err = st.step(ctx)
		}
		if err != nil {
			st.Close()
		}
	}
	switch code(err) {
	case mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG:
		return nil, gap(from, err)
	case mysql.ER_ACCESS_DENIED_ERROR, mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR:
		return nil, s.remedies([]string{s.grant(ctx)})
	}
	if err != nil {
		s.dropIdle()
		return nil, fmt.Errorf("mysql: follow the binlog: %w", err)
	}
	return st, nil
}

func gap(from Position, why error) error {
	return health.Stop("mysql: %w, %.300s (%.300v); %s", ErrGap, from, why, reindexRemedy)
}

// resume returns the GTID set to resume from, or nil to resume from the file and offset.
func (sv server) resume(from Position) (mysql.GTIDSet, error) {
	byGTID := from.ByGTID && sv.end.ByGTID
	switch {
	case from.Flavor != sv.flavor, !byGTID && from.Server != sv.end.Server:
		return nil, errors.New("this is another server, and no GTIDs relate the two")
	case !sv.end.Covers(from):
		return nil, fmt.Errorf("the server is only at %s: it is a replica that lags, or has lost transactions that were captured", sv.end)
	case byGTID:
		return mysql.ParseGTIDSet(from.Flavor, from.GTIDs)
	}
	return nil, nil
}

// End returns where the binlog ended when the stream began.
func (st *Stream) End() Position { return st.events.end }

// Close ends the stream's connection.
func (st *Stream) Close() {
	st.binlog.close()
	st.events.payload.close()
}

// Next waits for at least one event or heartbeat, and returns the changes in all the events that have arrived.
// The slice of rows is valid until the next call.
func (st *Stream) Next(ctx context.Context) (Batch, error) {
	if st.err != nil {
		return Batch{}, st.err
	}
	e := st.events
	clear(e.rows)
	e.rows, e.size, e.written, e.redefined, e.heartbeat = e.rows[:0], 0, time.Time{}, false, false
	time.Sleep(minBatchInterval - time.Since(st.drained))
	// After an error, return the rows before it now and the error on the next call, so that the position gets as far as it can.
	for st.err = st.step(ctx); st.err == nil; st.err = st.step(ctx) {
		if len(e.rows) >= batchRows || len(e.lookups) >= lookupIDs || e.traces.few.size() >= lookupIDs || e.size >= batchBytes || e.redefined {
			break
		}
		if len(st.binlog.events) == 0 && !e.payload.open {
			st.drained = time.Now()
			break
		}
	}
	if st.err != nil && !health.IsPermanent(st.err) {
		st.err = st.classify(st.err)
		st.source.dropIdle()
	}
	traced := e.traces.rows
	rereads, err := st.readTraced(ctx)
	if err == nil {
		err = st.runLookups(ctx)
	}
	if err != nil {
		st.err = err
		return Batch{}, err
	}
	return Batch{
		Rows: e.rows, Position: e.position(), Written: e.written, Redefined: e.redefined, Traced: traced, Rereads: rereads,
		Read: Position{Server: e.safe.Server, File: e.file, Offset: e.offset},
		// A heartbeat right at the start only says that the server has skipped the transactions already captured.
		Idle: e.heartbeat && time.Since(st.began) > st.source.heartbeat()/2,
	}, nil
}

// step reads one event.
func (st *Stream) step(ctx context.Context) error {
	// Wait with a new plan until a transaction has begun, by when the statement that called for it has most likely taken effect.
	if st.events.stale && st.events.tx.open {
		if err := st.replan(ctx); err != nil {
			return err
		}
	}
	if st.events.needsKeys {
		st.events.needsKeys = false
		if err := st.describe(ctx); err != nil {
			return err
		}
	}
	if st.events.payload.open {
		return st.events.readCompressed()
	}
	event, err := st.binlog.next()
	if err != nil {
		return err
	}
	return st.events.read(event)
}

// classify makes the error permanent if the binlog is damaged. A broken connection can be retried.
func (st *Stream) classify(err error) error {
	replaced := strings.Contains(err.Error(), "same server_uuid/server_id")
	if code(err) == mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG && !replaced || strings.Contains(err.Error(), replication.ErrChecksumMismatch.Error()) {
		return st.events.unreadable(err)
	}
	return fmt.Errorf("mysql: follow the binlog: %w", err)
}
