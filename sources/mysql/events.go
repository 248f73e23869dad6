package mysql

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/google/uuid"

	"freshet/internal/health"
	"freshet/internal/video"
)

const (
	// preparedBytes bounds the ids that a position keeps for one prepared XA transaction, and maxPrepared the number
	// of such transactions. The commit of a transaction that exceeded either limit causes a reload.
	preparedBytes = 2 << 10
	maxPrepared   = 128
	// mariaPreparedXA is the flag of a MariaDB GTID that starts an XA transaction.
	mariaPreparedXA = 64
)

// eventReader turns events into rows and positions. It does no I/O.
type eventReader struct {
	cursor
	source *Source
	// end is where the server's binlog ended when the stream began.
	end      Position
	charsets map[uint64]string

	// parser skips the optional metadata of table maps, for speed. metadataParser reads it, once for each new layout.
	parser, metadataParser *replication.BinlogParser
	sawFormat              bool
	checksum               int
	payload                payload
	// layouts is keyed by a table map's bytes, and mapped by its table id. Tables outside the catalogue have a nil layout.
	layouts map[string]*layout
	mapped  map[uint64]tableMap
	tx      transaction
	// keys says how each table indexes the video id. It is nil after a statement that may have changed that. needsKeys
	// asks the Stream to refill it. It is set only at a table map, by when the earlier statements have taken effect.
	keys      map[string]idKey
	needsKeys bool
	// plan says which tables to follow, and what their changes do. It is stale after a statement that may have changed that.
	plan  *plan
	stale bool

	// The remaining fields are the batch so far.
	rows []Row
	// lookups are the ids to read from the tables. If the batch wrote an id only once, its value is the video that was written.
	lookups map[string]*video.Video
	traces  traces
	size    int
	written time.Time
	// redefined is set if a statement changed a catalogue table's definition, and heartbeat if the last event was a heartbeat.
	redefined, heartbeat bool
}

// transaction is the group of events being read.
type transaction struct {
	// open is set from the first event. explicit is set if the transaction lasts until a COMMIT or the like, and not for just one statement.
	open, explicit bool
	gtid           replication.Event
	// touched is set once it has changed one of the catalogue's tables.
	touched bool
	// defines is set if it changes such a table's definition, which queries see only after it has ended.
	defines bool
	// reload, if set, is why the tables must be read again once it has ended.
	reload string
	// keys counts the keys that its rows have given for videos to be read again, and lost the values for a search.
	keys, lost int

	xa       bool
	xid      string
	prepared Prepared
	idBytes  int
}

func newEventReader(s *Source, end Position, charsets map[uint64]string, from Position, gtids mysql.GTIDSet) *eventReader {
	e := &eventReader{
		source: s, end: end, charsets: charsets, cursor: cursor{safe: from, gtids: gtids},
		parser: replication.NewBinlogParser(), metadataParser: replication.NewBinlogParser(),
		layouts: map[string]*layout{}, mapped: map[uint64]tableMap{}, lookups: map[string]*video.Video{},
		plan: &plan{patterns: s.patterns}, stale: true,
	}
	e.safe.Server, e.safe.Prepared = end.Server, map[string]Prepared{}
	maps.Copy(e.safe.Prepared, from.Prepared)
	e.parser.SetFlavor(from.Flavor)
	e.metadataParser.SetFlavor(from.Flavor)
	e.parser.SetParseTime(true)
	e.parser.SetRenderJSONAsMySQLText(true)
	e.parser.SetTableMapOptionalMetaDecodeFunc(func([]byte) error { return nil })
	return e
}

func (e *eventReader) unreadable(why error) error {
	return health.Stop("mysql: %w, near %s:%d (%.300v); %s", ErrUnreadable, e.file, e.offset, why, reindexRemedy)
}

// read processes one event from the binlog connection.
func (e *eventReader) read(event []byte) error { return e.decodeEvent(event, true) }

// readCompressed processes the next event of a compressed transaction.
func (e *eventReader) readCompressed() error {
	event, err := e.payload.next(e.checksum)
	if err != nil {
		return e.unreadable(fmt.Errorf("a compressed transaction: %w", err))
	} else if event == nil {
		return nil
	}
	return e.decodeEvent(event, false)
}

func (e *eventReader) decodeEvent(event []byte, inFile bool) (err error) {
	var h replication.EventHeader
	defer func() {
		if r := recover(); r != nil { // go-mysql indexes past the end of a malformed event
			err = fmt.Errorf("%v", r)
		}
		if described, ok := errors.AsType[*replication.EventError](err); ok { // its message would quote the whole event
			text, _, _ := strings.Cut(described.Err, ", data ")
			err = errors.New(text)
		}
		if err != nil {
			err = e.unreadable(fmt.Errorf("%s, type %d: %w", h.EventType, h.EventType, err))
		}
	}()
	if err := h.Decode(event); err != nil {
		return err
	}
	e.size, e.heartbeat = e.size+len(event), false
	switch h.EventType {
	case replication.HEARTBEAT_EVENT, replication.HEARTBEAT_LOG_EVENT_V2:
		e.heartbeat = true
		return nil
	case replication.ROTATE_EVENT:
		return e.rotate(event)
	case replication.FORMAT_DESCRIPTION_EVENT:
		inFile = h.LogPos != 0 // the server also sends a copy, with no offset, to a reader that starts in mid-file
		if inFile {
			e.offset = 4
		}
	}
	if inFile && h.Flags&replication.LOG_EVENT_ARTIFICIAL_F == 0 {
		e.advance(h.LogPos, h.EventSize)
	}
	if err := e.dispatch(&h, event); err != nil {
		return err
	}
	if !e.tx.open {
		e.markSafe()
	}
	return nil
}

func (e *eventReader) rotate(event []byte) error {
	parsed, err := e.parser.Parse(event)
	if err != nil {
		return err
	}
	r := parsed.Event.(*replication.RotateEvent)
	if e.tx.open {
		// Only a crash ends a file in mid-transaction, and its recovery rolls the transaction back.
		if e.tx.touched {
			e.safe.Reload("a transaction was cut short in " + e.file)
		}
		e.tx = transaction{}
	}
	e.file, e.offset = string(r.NextLogName), r.Position
	e.markSafe()
	return nil
}

func (e *eventReader) dispatch(h *replication.EventHeader, event []byte) error {
	body := event[replication.EventHeaderSize : len(event)-e.checksum]
	switch h.EventType {
	case replication.TABLE_MAP_EVENT:
		return e.mapTable(event, body)
	case replication.WRITE_ROWS_EVENTv1, replication.UPDATE_ROWS_EVENTv1, replication.DELETE_ROWS_EVENTv1,
		replication.WRITE_ROWS_EVENTv2, replication.UPDATE_ROWS_EVENTv2, replication.DELETE_ROWS_EVENTv2,
		replication.MARIADB_WRITE_ROWS_COMPRESSED_EVENT_V1, replication.MARIADB_UPDATE_ROWS_COMPRESSED_EVENT_V1,
		replication.MARIADB_DELETE_ROWS_COMPRESSED_EVENT_V1, replication.PARTIAL_UPDATE_ROWS_EVENT:
		return e.readRows(h, event, body)
	case replication.XID_EVENT:
		return e.commit(h)
	case replication.XA_PREPARE_LOG_EVENT:
		if onePhase := body[0] != 0; onePhase {
			e.commitXA(e.tx.prepared)
		} else if len(e.safe.Prepared) < maxPrepared {
			e.safe.Prepared[e.tx.xid] = e.tx.prepared
		}
		return e.commit(h)
	case replication.TRANSACTION_PAYLOAD_EVENT:
		return e.payload.start(body)
	case replication.EXECUTE_LOAD_QUERY_EVENT:
		// This is a query event with 13 more bytes after the 13 that every one starts with.
		var query replication.QueryEvent
		if err := query.Decode(slices.Concat(body[:13], body[26:])); err != nil {
			return err
		}
		return e.query(h, &query)
	case replication.INCIDENT_EVENT:
		return errors.New("the server says that changes are missing from its binlog")
	case replication.STOP_EVENT, replication.INTVAR_EVENT, replication.RAND_EVENT, replication.USER_VAR_EVENT,
		replication.BEGIN_LOAD_QUERY_EVENT, replication.APPEND_BLOCK_EVENT, replication.DELETE_FILE_EVENT,
		replication.IGNORABLE_EVENT, replication.ROWS_QUERY_EVENT, replication.TRANSACTION_CONTEXT_EVENT, replication.VIEW_CHANGE_EVENT,
		replication.MARIADB_ANNOTATE_ROWS_EVENT, replication.MARIADB_BINLOG_CHECKPOINT_EVENT,
		replication.MARIADB_GTID_LIST_EVENT, replication.MARIADB_START_ENCRYPTION_EVENT:
		return nil // none of these changes a row
	}
	parsed, err := e.parser.Parse(event)
	if err != nil {
		return err
	}
	switch p := parsed.Event.(type) {
	case *replication.QueryEvent:
		return e.query(h, p)
	case *replication.GTIDEvent, *replication.GtidTaggedLogEvent:
		e.tx = transaction{open: true, gtid: p}
	case *replication.MariadbGTIDEvent:
		e.tx = transaction{open: true, gtid: p, explicit: !p.IsStandalone(), xa: p.Flags&mariaPreparedXA != 0}
	case *replication.FormatDescriptionEvent:
		e.sawFormat, e.checksum = true, 0
		if p.ChecksumAlgorithm == replication.BINLOG_CHECKSUM_ALG_CRC32 {
			e.checksum = replication.BinlogChecksumLength
		}
		_, err = e.metadataParser.Parse(event)
	case *replication.PreviousGTIDsEvent:
		// GTIDs have been turned on. From the file that was current when this stream began, every transaction has one.
		if e.gtids == nil && e.end.ByGTID && fileNumber(e.file) >= fileNumber(e.end.File) {
			e.gtids, err = mysql.ParseMysqlGTIDSet(p.GTIDSets)
		}
	default:
		if h.Flags&replication.LOG_EVENT_IGNORABLE_F == 0 {
			err = errors.New("this type is unknown")
		}
	}
	return err
}

func (e *eventReader) query(h *replication.EventHeader, q *replication.QueryEvent) error {
	head := string(q.Query[:min(len(q.Query), 512)])
	if xa, ok := strings.CutPrefix(head, "XA "); ok {
		verb, xid, _ := strings.Cut(xa, " ")
		e.tx.xid = xid
		switch verb {
		case "START":
			e.tx.explicit, e.tx.xa = true, true
		case "COMMIT", "ROLLBACK":
			if prepared, known := e.safe.Prepared[xid]; verb == "COMMIT" {
				prepared.All = prepared.All || !known
				e.commitXA(prepared)
			}
			delete(e.safe.Prepared, xid)
			return e.commit(h)
		}
		return nil
	}
	switch {
	case head == "BEGIN":
		e.tx.open, e.tx.explicit = true, true
		return nil
	case strings.HasPrefix(head, "ROLLBACK"):
		// Rows that are rolled back stay in the binlog if the transaction also changed a table that cannot roll back.
		if e.tx.touched {
			e.reload("a transaction rolled back rows that are in the binlog")
		}
	case head != "COMMIT":
		cause, defines := e.plan.patterns.effectOf(string(q.Schema), string(q.Query))
		e.tx.defines = e.tx.defines || defines
		if defines && e.planIsOlder() { // no cascade was missed, so redefining a parent calls only for a new plan
			cause, _ = e.plan.read.effectOf(string(q.Schema), string(q.Query))
		}
		if cause != "" {
			e.reload(cause)
		}
	}
	if !e.tx.explicit || head == "COMMIT" || head == "ROLLBACK" {
		return e.commit(h)
	}
	return nil
}

// planIsOlder reports whether the plan was made before the present event was written, and no prepared transaction depends on it.
func (e *eventReader) planIsOlder() bool {
	here, made := Position{Server: e.safe.Server, File: e.file, Offset: e.offset}, e.plan.made
	return made.File != "" && made.Server == here.Server && !made.Covers(here) && len(e.safe.Prepared) == 0
}

// reload asks for the tables to be read again once the transaction commits. An XA transaction commits in a later
// group of events, so here it is only flagged, and the cause is not kept.
func (e *eventReader) reload(cause string) {
	if e.tx.xa {
		e.tx.prepared = Prepared{All: true}
	} else {
		e.tx.reload = cause
	}
}

// change adds a row to the batch. In an XA transaction it only notes the id, since the transaction may yet roll back.
func (e *eventReader) change(row Row) {
	if !e.tx.xa {
		// Count the rows' bytes too, because a compressed event is much smaller than its rows.
		e.rows, e.size = append(e.rows, row), e.size+len(row.Raw)
		if row.Video != nil {
			e.size += len(row.Video.Attrs)
		}
	} else if row.ID != "" {
		e.lookUp(row.ID)
	} else {
		e.reload("")
	}
}

// lookUp queues a video to be read from the tables. An XA transaction's rows are logged when it is prepared,
// so its ids are kept aside until it commits.
func (e *eventReader) lookUp(id string) {
	tx := &e.tx
	if !tx.xa {
		e.lookups[id] = nil
		return
	}
	tx.idBytes += len(id)
	if tx.idBytes > preparedBytes || tx.prepared.All {
		e.reload("")
	} else {
		tx.prepared.IDs = append(tx.prepared.IDs, id)
	}
}

// commitXA queues the lookups, or the reload, of an XA transaction that has committed.
func (e *eventReader) commitXA(p Prepared) {
	e.tx.xa = false
	if p.All {
		e.reload("an XA transaction committed whose rows are not known")
	}
	for _, id := range p.IDs {
		e.lookUp(id)
	}
	e.traceXA(p.Keys)
}

func (e *eventReader) commit(h *replication.EventHeader) (err error) {
	if e.tx.defines {
		e.redefined, e.keys, e.stale = true, nil, true
	}
	if e.tx.reload != "" {
		e.safe.Reload(e.tx.reload)
	}
	if e.gtids != nil {
		e.gtids, err = withGTID(e.gtids, e.tx.gtid)
		e.end.ByGTID = e.end.ByGTID && e.gtids != nil
	}
	e.tx, e.written = transaction{}, time.Unix(int64(h.Timestamp), 0)
	clear(e.mapped)
	return err
}

// withGTID adds the GTID of the event that begins a transaction to a set. It returns nil if GTIDs have been turned off.
func withGTID(set mysql.GTIDSet, gtid replication.Event) (mysql.GTIDSet, error) {
	if tagged, ok := gtid.(*replication.GtidTaggedLogEvent); ok {
		gtid = &tagged.GTIDEvent
	}
	switch set := set.(type) {
	case *mysql.MariadbGTIDSet:
		return set, set.AddSet(&gtid.(*replication.MariadbGTIDEvent).GTID)
	case *mysql.MysqlGTIDSet:
		if g := gtid.(*replication.GTIDEvent); g.GNO != 0 {
			set.AddGTIDWithTag(uuid.UUID(g.SID), g.Tag, g.GNO)
			return set, nil
		}
	}
	return nil, nil
}
