package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"freshet/internal/health"
)

// A transaction reaches the binlog before queries can see it: for a moment as a rule, and for seconds if the server
// waits for a semi-synchronous replica. A video that was read in between would stay as it was before the change.

const (
	// visibleEvery is the pause between two checks of whether a transaction is visible.
	visibleEvery = 2 * time.Millisecond
	// errLockNoWait is MySQL's error for a row that NOWAIT finds locked.
	errLockNoWait = 3572
)

// barrier is a point in the binlog that a connection must see before it reads videos.
type barrier struct {
	// at has the GTIDs up to the point if MySQL has those, and otherwise the file and offset.
	at Position
	// locking and args are a locking read of a row that the last transaction changed. locking may be empty.
	locking string
	args    []any
}

// witness is a row that a transaction changed. It stays locked until the transaction is visible.
type witness struct {
	layout *layout
	row    image
}

// barrier returns the point after the rows that have been traced.
func (e *eventReader) barrier() barrier {
	b := barrier{at: e.traces.at}
	b.at.Flavor = e.safe.Flavor
	if b.at.Flavor == mysql.MariaDBFlavor {
		return b
	}
	gtids := e.gtids
	if gtids != nil && e.tx.gtid != nil { // the batch ends inside a transaction
		gtids, _ = withGTID(gtids.Clone(), e.tx.gtid) // only MariaDB's can fail
	}
	if gtids != nil {
		b.at.ByGTID, b.at.GTIDs = true, gtids.String()
	} else {
		b.locking, b.args = e.traces.last.read(e.plan)
	}
	return b
}

// read returns a statement that fails if the row is locked, or "" if there is no way to find the row.
func (w witness) read(p *plan) (statement string, args []any) {
	l := w.layout
	if l == nil || w.row.values == nil || p.definitions[l.name] == nil {
		return "", nil
	}
	key := l.primary
	if len(key) == 0 { // as in many link tables
		key = l.effects[0].from
	}
	var terms []string
	for _, at := range key {
		var value cell
		c, readable := l.keyColumn(at)
		if !readable {
			return "", nil
		}
		d, exists := p.definitions[l.name].column(c.name)
		if !exists || slices.Contains(w.row.absent, at) || l.stored[at].fill(&value, w.row.values[at]) != nil || value.null {
			return "", nil
		}
		d = comparedAs(d, d)
		arg, _ := d.argument(*c.keyPart(value))
		terms, args = append(terms, QuoteName(d.name)+" = "+d.placeholder()), append(args, arg)
	}
	if len(terms) == 0 {
		return "", nil
	}
	// With * the server reads the row itself, and not only an index that the change may have left alone.
	return "SELECT * FROM " + l.name.Quoted() + " WHERE " + strings.Join(terms, " AND ") + " FOR SHARE NOWAIT", args
}

// session is a connection whose queries are counted.
type session struct {
	*sql.Conn
	source *Source
}

// QueryContext implements Querier.
func (s session) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	s.source.queries.Add(1)
	return s.Conn.QueryContext(ctx, query, args...)
}

// after returns a connection of a pool that sees every transaction up to a barrier. The caller must close it.
func (s *Source) after(ctx context.Context, pool *sql.DB, b barrier) (session, error) {
	conn, err := s.conn(ctx, pool)
	if err != nil {
		return session{}, fmt.Errorf("mysql: connect: %w", s.Explain(err))
	}
	on := session{conn, s}
	for deadline := time.Now().Add(s.config.ReadTimeout); err == nil; {
		var visible bool
		if visible, err = b.passed(ctx, on); visible && err == nil {
			return on, nil
		} else if err == nil && time.Now().After(deadline) {
			err = fmt.Errorf("it has been in the binlog for %v; check the semi-synchronous replicas, and turn GTIDs on if they are off", s.config.ReadTimeout)
		} else if !health.Sleep(ctx, visibleEvery) {
			err = ctx.Err()
		}
	}
	_ = conn.Close() // this fails only if the connection is closed already
	return session{}, fmt.Errorf("mysql: wait until a transaction is visible: %w", s.Explain(err))
}

// passed reports whether a connection sees every transaction up to the barrier.
func (b barrier) passed(ctx context.Context, on Querier) (visible bool, err error) {
	if b.at.ByGTID {
		err = Each(ctx, on, []any{&visible}, func() {}, "SELECT WAIT_FOR_EXECUTED_GTID_SET(?, 1) = 0", b.at.GTIDs)
		return visible, err
	}
	// MariaDB says where the last visible transaction ends. MySQL says how many without a GTID are being committed.
	query := "SELECT @@server_uuid, LOWER(variable_name), variable_value FROM performance_schema.global_status WHERE variable_name = 'Ongoing_anonymous_transaction_count'"
	if b.at.Flavor == mysql.MariaDBFlavor {
		query = "SELECT @@server_id, LOWER(variable_name), variable_value FROM information_schema.session_status WHERE variable_name LIKE 'binlog_snapshot_%'"
	}
	var now Position
	var name, value string
	status := map[string]string{}
	if err := Each(ctx, on, []any{&now.Server, &name, &value}, func() { status[name] = value }, query); err != nil {
		return false, err
	} else if now.Server != b.at.Server {
		return false, fmt.Errorf("mysql.dsn leads both to the server %s and to %s", b.at.Server, now.Server)
	}
	if b.at.Flavor == mysql.MariaDBFlavor {
		now.File = status["binlog_snapshot_file"]
		now.Offset, err = strconv.ParseUint(status["binlog_snapshot_position"], 10, 64)
		return now.Covers(b.at), err
	}
	if quiet := status["ongoing_anonymous_transaction_count"] == "0"; quiet || b.locking == "" {
		return quiet, nil
	}
	// A busy server is never quiet. It makes transactions visible in the binlog's order, so the last one speaks for all.
	err = scan(ctx, on, b.locking, b.args, func(*sql.Rows) (bool, error) { return true, nil })
	if code(err) == errLockNoWait {
		return false, nil
	}
	return err == nil, err
}
