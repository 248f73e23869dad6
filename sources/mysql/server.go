package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
	mysqldriver "github.com/go-sql-driver/mysql"

	"freshet/internal/health"
)

// server is the server's settings and binlog status at one moment.
type server struct {
	flavor    string
	variables map[string]string
	// end is the end of its binlog.
	end Position
	// only and never are the databases in binlog-do-db and binlog-ignore-db.
	only, never []string
	// unlogged is set for a replica that leaves what it applies out of its binlog.
	unlogged bool
}

func (s *Source) variables(ctx context.Context) (server, error) {
	// This is the first query of every attempt to connect, so give up on a silent server as soon as the binlog connection would.
	ctx, cancel := context.WithTimeout(ctx, max(s.config.Timeout, missedHeartbeats*s.settings.Heartbeat))
	defer cancel()
	sv := server{flavor: mysql.MySQLFlavor, variables: map[string]string{}}
	var name, value string
	err := s.each(ctx, []any{&name, &value}, func() { sv.variables[name] = value }, `SHOW GLOBAL VARIABLES WHERE Variable_name IN (
		'version', 'server_id', 'server_uuid', 'gtid_mode', 'log_bin', 'binlog_format', 'binlog_row_image', 'binlog_row_metadata',
		'read_only', 'log_slave_updates', 'log_replica_updates', 'wsrep_on', 'binlog_order_commits')`)
	if code(err) == mysql.ER_DBACCESS_DENIED_ERROR {
		return sv, health.Stop("mysql: %w; run GRANT SELECT ON %s.* TO that user", err, QuoteName(s.config.DBName))
	} else if err != nil {
		return sv, fmt.Errorf("mysql: read the server's settings: %w", err)
	}
	if strings.Contains(sv.variables["version"], "MariaDB") {
		sv.flavor = mysql.MariaDBFlavor
	}
	return sv, nil
}

// Current returns the end of the binlog. Everything that was committed before the call is before that position.
func (s *Source) Current(ctx context.Context) (Position, error) {
	sv, err := s.inspect(ctx)
	return sv.end, err
}

func (s *Source) inspect(ctx context.Context) (server, error) {
	sv, err := s.variables(ctx)
	if err != nil {
		return sv, err
	}
	if sv.unlogged, err = s.unlogged(ctx, sv); err != nil {
		return sv, err
	}
	if sv.unlogged {
		return sv, health.Stop("mysql: %w, so %s cannot be followed%s", ErrUnlogged, s.config.Addr, asAdministrator(sv.misconfigured()))
	}
	if sv.variables["log_bin"] != "ON" {
		return sv, s.remedies(sv.misconfigured())
	}
	if err := s.readEnd(ctx, &sv); code(err) == mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR {
		return sv, s.remedies(append(sv.misconfigured(), s.grant(ctx)))
	} else if err != nil {
		return sv, fmt.Errorf("mysql: find the end of the binlog: %w", err)
	}
	return sv, nil
}

func (s *Source) readEnd(ctx context.Context, sv *server) error {
	var major, minor int
	_, _ = fmt.Sscanf(sv.variables["version"], "%d.%d", &major, &minor) // an odd version is taken for an old one
	statement := "SHOW MASTER STATUS"
	if sv.flavor == mysql.MySQLFlavor && (major > 8 || major == 8 && minor >= 2) {
		statement = "SHOW BINARY LOG STATUS"
	}
	end := Position{Flavor: sv.flavor, Server: sv.variables["server_uuid"], ByGTID: sv.variables["gtid_mode"] == "ON"}
	var only, never string
	dest := []any{&end.File, &end.Offset, &only, &never, &end.GTIDs}
	if sv.flavor == mysql.MariaDBFlavor {
		dest = dest[:4]
	}
	if err := s.each(ctx, dest, func() {}, statement); err != nil {
		return err
	}
	if sv.flavor == mysql.MariaDBFlavor {
		end.Server, end.ByGTID = sv.variables["server_id"], true
		if err := s.each(ctx, []any{&end.GTIDs}, func() {}, "SELECT @@gtid_binlog_pos"); err != nil {
			return err
		}
	}
	end.GTIDs = strings.ReplaceAll(end.GTIDs, "\n", "")
	if !end.ByGTID {
		end.GTIDs = ""
		if end.Offset > maxOffset {
			return errors.New("it is past 4 GiB, where no reader can start until the next file begins")
		}
	}
	comma := func(r rune) bool { return r == ',' }
	sv.end, sv.only, sv.never = end, strings.FieldsFunc(only, comma), strings.FieldsFunc(never, comma)
	return nil
}

// Check returns a permanent error if a setting, a grant or a table keeps the binlog from being followed.
// The error gives the statements that fix it. Lesser faults are returned as warnings.
func (s *Source) Check(ctx context.Context) (warnings []Warning, err error) {
	sv, err := s.inspect(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.remedies(sv.misconfigured()); err != nil {
		return nil, err
	}
	p, err := s.newPlan(ctx)
	if err != nil {
		return nil, err
	}
	if warnings, err = s.checkLogged(sv, p); err != nil {
		return nil, err
	}
	if len(p.effects) > 0 && !sv.end.ByGTID && sv.variables["binlog_order_commits"] == "OFF" {
		warnings = append(warnings, Warning{
			"commit_order", "with neither GTIDs nor ordered commits, a video may be read before its change is visible", "SET PERSIST binlog_order_commits = ON;",
		})
	}
	some, err := s.warnings(ctx, p)
	return append(warnings, some...), err
}

// checkLogged fails if the binlog leaves out a table that videos are read from. For a parent of such a table it only warns.
func (s *Source) checkLogged(sv server, p *plan) (warnings []Warning, err error) {
	for _, t := range p.followed() {
		if slices.Contains(sv.only, t.Database) || len(sv.only) == 0 && !slices.Contains(sv.never, t.Database) {
			continue
		}
		remedy := "change binlog-do-db or binlog-ignore-db in my.cnf so that " + t.Database + " is logged, and restart the server"
		if p.read.match(t.Database, t.Table) {
			return nil, s.remedies([]string{remedy})
		}
		warnings = append(warnings, Warning{"cascade", "the binlog leaves out " + t.String() + ", so its cascades go unnoticed", remedy})
	}
	return warnings, nil
}

// misconfigured returns a remedy for each wrong setting.
func (sv server) misconfigured() (remedies []string) {
	v := sv.variables
	if v["binlog_row_metadata"] == "" {
		return []string{"upgrade from " + v["version"] + " to MySQL 8.0 or MariaDB 10.5 or later, whose binlog names its columns"}
	}
	if v["log_bin"] != "ON" {
		remedies = append(remedies, "add log-bin to my.cnf, and restart the server")
	}
	if sv.unlogged {
		name := "log_slave_updates"
		if v["log_replica_updates"] != "" {
			name = "log_replica_updates"
		}
		remedies = append(remedies, "add "+name+" to this replica's my.cnf and restart the server, or point mysql.dsn at the primary")
	}
	for _, want := range [][2]string{{"binlog_format", "ROW"}, {"binlog_row_image", "FULL"}, {"binlog_row_metadata", "FULL"}} {
		if name, value := want[0], want[1]; v[name] == value {
			continue
		} else if sv.flavor == mysql.MariaDBFlavor {
			remedies = append(remedies, fmt.Sprintf("SET GLOBAL %s = '%s'; -- and in my.cnf", name, value))
		} else {
			remedies = append(remedies, fmt.Sprintf("SET PERSIST %s = '%s';", name, value))
		}
	}
	return remedies
}

// grant returns the statement that lets the user follow the binlog.
func (s *Source) grant(ctx context.Context) string {
	return "GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO " + s.account(ctx) + ";"
}

// account returns the user, quoted for a GRANT.
func (s *Source) account(ctx context.Context) string {
	account := s.config.User + "@%"
	_ = s.db.QueryRowContext(ctx, "SELECT CURRENT_USER()").Scan(&account) // if this fails, the guess is good enough for a message
	at := strings.LastIndex(account, "@")
	return QuoteName(account[:at]) + "@" + QuoteName(account[at+1:])
}

func (s *Source) remedies(list []string) error {
	if len(list) == 0 {
		return nil
	}
	return health.Stop("mysql: the binlog of %s cannot be followed%s", s.config.Addr, asAdministrator(list))
}

// asAdministrator ends an error's text with its remedies, one to a line.
func asAdministrator(remedies []string) string {
	return "; as an administrator:\n  " + strings.Join(remedies, "\n  ")
}

// charsets returns the name of the character set of each collation's id.
func (s *Source) charsets(ctx context.Context, sv server) (map[uint64]string, error) {
	names := map[uint64]string{}
	var id sql.Null[uint64]
	var name sql.NullString
	note := func() { names[id.V] = name.String }
	err := s.each(ctx, []any{&id, &name}, note, "SELECT id, character_set_name FROM information_schema.collations")
	if err == nil && sv.flavor == mysql.MariaDBFlavor {
		// From 10.10, the collations that serve several character sets have their ids here.
		err = s.each(ctx, []any{&id, &name}, note, "SELECT id, character_set_name FROM information_schema.collation_character_set_applicability")
		if code(err) == mysql.ER_BAD_FIELD_ERROR {
			err = nil
		}
	}
	if err != nil {
		return nil, fmt.Errorf("mysql: list the collations: %w", err)
	}
	return names, nil
}

// code returns the MySQL error number in an error from either client library, or 0.
func code(err error) uint16 {
	if e, ok := errors.AsType[*mysqldriver.MySQLError](err); ok {
		return e.Number
	}
	if e, ok := errors.AsType[*mysql.MyError](err); ok {
		return e.Code
	}
	return 0
}

// fileNumber returns the number that ends a binlog file's name. It can outgrow its six digits.
func fileNumber(name string) int {
	n, _ := strconv.Atoi(name[strings.LastIndex(name, ".")+1:])
	return n
}

// ErrUnlogged is a permanent error: the server is a replica that does not log the changes that it applies.
// Those changes are missing from its binlog for good.
var ErrUnlogged = errors.New("the server leaves replicated changes out of its binlog")

// unlogged reports whether the server applies another server's changes and does not log them.
// A replica need not be read-only, and by default is not.
func (s *Source) unlogged(ctx context.Context, sv server) (is bool, err error) {
	v := sv.variables
	switch {
	case v["log_replica_updates"] == "ON" || v["log_slave_updates"] == "ON":
		return false, nil
	case v["read_only"] == "ON" || v["wsrep_on"] == "ON": // wsrep_on means a node of a Galera cluster
		return true, nil
	case sv.flavor == mysql.MariaDBFlavor:
		// SHOW SLAVE STATUS would need a further privilege there.
		var name string
		var running int
		err = s.each(ctx, []any{&name, &running}, func() { is = running > 0 }, "SHOW GLOBAL STATUS LIKE 'Slaves_running'")
	default:
		if is, err = s.applying(ctx, "SHOW REPLICA STATUS"); code(err) == mysql.ER_PARSE_ERROR { // before 8.0.22
			is, err = s.applying(ctx, "SHOW SLAVE STATUS")
		}
	}
	// Ignore a missing privilege: the caller is refused too when it asks for the end of the binlog, and then names the grant.
	if err != nil && code(err) != mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR {
		return false, fmt.Errorf("mysql: ask whether the server is a replica: %w", err)
	}
	return is, nil
}

// applying reports whether any of MySQL's replication channels is applying changes.
func (s *Source) applying(ctx context.Context, statement string) (is bool, err error) {
	err = scan(ctx, s.db, statement, nil, func(rows *sql.Rows) (bool, error) {
		status, err := byName(rows)
		is = status["Replica_SQL_Running"] == "Yes" || status["Slave_SQL_Running"] == "Yes"
		return !is, err
	})
	return is, s.Explain(err)
}
