package doctor

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	mysqldriver "github.com/go-sql-driver/mysql"

	"freshet/internal/health"
	"freshet/sources/mysql"
	"freshet/sources/videos"
)

// MySQL describes the database that holds the catalogue.
type MySQL struct {
	Settings mysql.Settings
	Mapping  videos.Mapping
}

type mysqlExam struct {
	MySQL
	*recorder
	source *mysql.Source
	// variables are the server's global variables.
	variables map[string]string
}

// exam makes an exam that calls run if the server answers. key is the setting that holds the DSN.
func (m MySQL) exam(subject, key string, run func(context.Context, *mysqlExam)) Exam {
	return Exam{subject, func(ctx context.Context, rec *recorder) {
		source, err := mysql.Open(m.Settings, m.Mapping)
		if rec.failed(err, "reach", "make a client") {
			return
		}
		defer source.Close()
		e := &mysqlExam{MySQL: m, recorder: rec, source: source}
		if e.variables, err = e.queryMap(ctx, "SHOW GLOBAL VARIABLES"); err != nil {
			rec.add(Error, "reach", connectionFix(err, key), "the server cannot be asked: %v", err)
			return
		}
		run(ctx, e)
	}}
}

// errorNumber returns the number of the server's error, or 0 if err did not come from the server.
func errorNumber(err error) uint16 {
	if refusal, ok := errors.AsType[*mysqldriver.MySQLError](err); ok {
		return refusal.Number
	}
	return 0
}

func connectionFix(err error, key string) string {
	const noRightToDatabase, wrongLogin, noDatabase = 1044, 1045, 1049
	switch errorNumber(err) {
	case wrongLogin:
		return "Correct the user or the password in " + key + "; the account must allow this machine's address."
	case noRightToDatabase:
		return "GRANT SELECT on the catalogue's table to that user, or correct the database that ends " + key + "."
	case noDatabase:
		return "Correct the database that ends " + key + "."
	}
	return "Check the host and port in " + key + ", mysql.tls, and that the server is up."
}

// queryMap runs a query of two columns, and returns the second column by the first.
func (e *mysqlExam) queryMap(ctx context.Context, query string, args ...any) (map[string]string, error) {
	var name, value sql.NullString
	all := map[string]string{}
	if err := mysql.Each(ctx, e.source.DB(), []any{&name, &value}, func() { all[name.String] = value.String }, query, args...); err != nil {
		return nil, e.source.Explain(err)
	}
	return all, nil
}

// Exam examines the binlog, the grants and the tables, and tries the mapping on some rows.
func (m MySQL) Exam() Exam {
	return m.exam("mysql", "mysql.dsn", func(ctx context.Context, e *mysqlExam) {
		e.ok("reach", "%s, %s", e.variables["version"], e.variables["version_comment"])
		tables, tablesErr := e.source.Tables(ctx)
		e.followBinlog(ctx, tablesErr)
		if e.variables["log_bin"] == "ON" {
			e.checkBinlogSettings()
			e.checkRetention(ctx)
		}
		if tablesErr != nil {
			fix := "Check mysql.tables and videos.fields; freshet init lists the tables and guesses the fields."
			if m.Settings.Query != "" {
				fix = "Correct mysql.query; docs/catalogue.md says which queries can be followed."
			}
			what, remedy, hasRemedy := strings.Cut(tablesErr.Error(), "; ")
			if hasRemedy {
				fix = remedy
			}
			e.add(Error, "table", fix, "%s", strings.TrimPrefix(what, "mysql: "))
			return
		}
		e.checkCatalogue(ctx, tables)
	})
}

// followBinlog runs the capture worker's own check, and then connects as a replica for a moment, which is the only way to
// learn whether the user is allowed to.
func (e *mysqlExam) followBinlog(ctx context.Context, tablesErr error) {
	warnings, checkErr := e.source.Check(ctx)
	for _, warning := range warnings {
		e.add(Warning, warning.Check, warning.Remedy, "%s", warning.Cause)
	}
	if checkErr != nil && tablesErr != nil && checkErr.Error() == tablesErr.Error() {
		checkErr = nil // the caller reports it
	}
	end, probeErr := e.source.Current(ctx)
	if probeErr == nil {
		probeErr = e.source.Probe(ctx, end)
	}
	if checkErr == nil && probeErr == nil {
		e.ok("binlog", "the binlog can be followed")
	}
	for _, err := range []error{checkErr, probeErr} {
		if err == nil {
			continue
		}
		// A permanent error lists its remedies under its first line.
		remedies := strings.Split(err.Error(), "\n")[1:]
		if !health.IsPermanent(err) || len(remedies) == 0 {
			e.failed(err, "binlog", "follow the binlog")
			continue
		}
		for _, remedy := range remedies {
			check, what := e.causeOf(remedy)
			e.add(Error, check, strings.TrimSpace(remedy), "%s, so the binlog cannot be followed", what)
		}
	}
}

// causeOf works out which problem a remedy from sources/mysql fixes, and returns the check's name and a description.
func (e *mysqlExam) causeOf(remedy string) (check, what string) {
	for _, word := range strings.Fields(strings.ReplaceAll(remedy, "-", "_")) {
		switch value, isVariable := e.variables[word]; {
		case word == "GRANT":
			return "grants", "this user lacks a replication privilege"
		case word == "upgrade":
			return "version", "the server is too old"
		case word == "binlog_do_db":
			return "binlog_filter", "a filter leaves the catalogue's database out"
		case isVariable && strings.Contains(word, "log_"):
			return word, word + " is " + value
		}
	}
	return "binlog", "a setting is wrong"
}

// setStatement returns the statement that changes a server variable permanently.
func (e *mysqlExam) setStatement(name, value string) string {
	if strings.Contains(e.variables["version"], "MariaDB") {
		return fmt.Sprintf("SET GLOBAL %s = %s; -- and in my.cnf", name, value)
	}
	return fmt.Sprintf("SET PERSIST %s = %s;", name, value)
}

// checkRetention warns if the binlog is deleted too soon. Amazon's RDS and Aurora use a setting of their own for this, and
// ignore the server's variables.
func (e *mysqlExam) checkRetention(ctx context.Context) {
	const rdsSetting, rdsFix = "binlog retention hours", "CALL mysql.rds_set_configuration('binlog retention hours', 168);"
	warn := func(fix, name string, kept time.Duration) {
		e.add(Warning, "binlog_retention", fix, "%s keeps the binlog for %v, so a longer outage of capture needs a reindex", name, kept)
	}
	rds, err := e.queryMap(ctx, "SELECT name, value FROM mysql.rds_configuration")
	if text, ok := rds[rdsSetting]; ok {
		if hours, _ := strconv.Atoi(text); hours == 0 { // NULL is the default
			e.add(Warning, "binlog_retention", rdsFix, "%s is not set, so RDS deletes the binlog as soon as it can, and even a short outage of capture needs a reindex", rdsSetting)
		} else if kept := time.Duration(hours) * time.Hour; kept < minRetention {
			warn(rdsFix, rdsSetting, kept)
		}
		return
	}
	if strings.Contains(e.variables["basedir"], "rdsdbbin") || e.variables["aurora_version"] != "" {
		e.add(Warning, "binlog_retention", "GRANT SELECT ON mysql.rds_configuration to this user, so that it can be checked. To set it: "+rdsFix,
			"%s cannot be read (%v); unless it is set, RDS deletes the binlog as soon as it can", rdsSetting, cmp.Or(err, sql.ErrNoRows))
		return
	}
	name, unit, week := "binlog_expire_logs_seconds", time.Second, "604800"
	if _, ok := e.variables[name]; !ok {
		name, unit, week = "expire_logs_days", 24*time.Hour, "7"
	}
	n, _ := strconv.ParseFloat(e.variables[name], 64) // 0 means that it is never deleted
	if kept := time.Duration(n * float64(unit)); kept > 0 && kept < minRetention {
		warn(e.setStatement(name, week), name, kept)
	}
}

func (e *mysqlExam) checkBinlogSettings() {
	if mode, ok := e.variables["gtid_mode"]; ok && mode != "ON" {
		e.add(Warning, "gtid", "Turn on enforce_gtid_consistency and gtid_mode on every server.", "gtid_mode is %s, so a failover needs a reindex", mode)
	}
	if e.variables["sync_binlog"] != "1" {
		e.add(Warning, "sync_binlog", e.setStatement("sync_binlog", "1"), "sync_binlog is %s, so after a power cut the binlog and the table may differ", e.variables["sync_binlog"])
	}
}

// Content examines the connection by which the content worker writes.
func (m MySQL) Content(key, versionsTable string) Exam {
	return m.exam("content", key, func(ctx context.Context, e *mysqlExam) {
		if e.variables["read_only"] == "ON" {
			e.add(Error, "read_only", "Set content.dsn to the primary.", "the server of %s is read-only", key)
		}
		tables, err := e.source.Tables(ctx)
		if e.failed(err, "table", "read the catalogue's table") {
			return
		} else if tables[0].Joined() {
			e.add(Error, "table", "Unset content.topic, and write to the tables yourself.", "content can write only a table, and the catalogue is %s", e.catalogueName(tables[0]))
			return
		} else if len(tables) > 1 {
			e.add(Error, "table", "Unset content.topic, and write to the tables yourself.", "mysql.tables matches %d tables, and content can write only one", len(tables))
			return
		}
		for _, t := range []mysql.Table{tables[0], {Database: tables[0].Database, Name: versionsTable}} {
			columns, err := e.columnsOf(ctx, t)
			if e.failed(err, "table", "describe "+t.String()) {
				return
			} else if len(columns) == 0 {
				e.add(Note, "versions_table", "", "%s is missing or hidden from this user; content will try to create it", t)
				continue
			}
			// Preparing a statement checks the privileges that it needs, and runs nothing.
			column := mysql.QuoteName(slices.Min(slices.Collect(maps.Keys(columns))))
			statement, err := e.source.DB().PrepareContext(ctx, fmt.Sprintf("INSERT INTO %s (%s) VALUES (DEFAULT) ON DUPLICATE KEY UPDATE %[2]s = DEFAULT", t.Quoted(), column))
			const tableDenied, columnDenied = 1142, 1143
			if n := errorNumber(err); n == tableDenied || n == columnDenied {
				e.add(Error, "grants", "GRANT SELECT, INSERT, UPDATE ON "+t.Quoted()+" TO the user of "+key, "this user may not write %s: %v", t, err)
			} else if err != nil {
				e.add(Note, "grants", "", "the right to write %s was not checked: %v", t, err)
			} else {
				_ = statement.Close()
				e.ok("grants", "this user may write %s", t)
			}
		}
	})
}

// columnsOf returns the type of each column, by its name in lower case.
func (e *mysqlExam) columnsOf(ctx context.Context, t mysql.Table) (map[string]string, error) {
	return e.queryMap(ctx, "SELECT LOWER(column_name), data_type FROM information_schema.columns WHERE table_schema = ? AND table_name = ?", t.Database, t.Name)
}
