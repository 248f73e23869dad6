package main

import (
	"context"
	"database/sql"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	mysqldriver "github.com/go-sql-driver/mysql"

	"freshet/internal/health"
)

// perTransaction is how many rows one statement inserts.
const perTransaction = 200

// database is a MySQL database that lasts as long as the scope.
type database struct {
	*rig
	db *sql.DB
	// dsn is its address for Freshet, and url the address of its table videos for the Debezium peer.
	dsn, url string
}

// table is the example catalogue.
type table struct {
	*database
	// size is how many videos insert writes.
	size int
}

func (r *rig) newTable(ctx context.Context, size int) (*table, error) {
	d, err := r.newDatabase(ctx, "configs/schema.sql")
	return &table{d, size}, err
}

func (r *rig) newDatabase(ctx context.Context, schemaFile string) (*database, error) {
	config, err := mysqldriver.ParseDSN(r.mysqlDSN)
	if err != nil {
		return nil, err
	}
	schema, err := os.ReadFile(schemaFile)
	if err != nil {
		return nil, err
	}
	admin, err := sql.Open("mysql", r.mysqlDSN)
	if err != nil {
		return nil, err
	}
	config.DBName = strings.ReplaceAll(r.name(), "-", "_")
	r.cleanup(func(ctx context.Context) error {
		_, err := admin.ExecContext(ctx, "DROP DATABASE IF EXISTS "+config.DBName)
		return errors.Join(err, admin.Close())
	})
	if _, err := admin.ExecContext(ctx, "CREATE DATABASE "+config.DBName); err != nil {
		return nil, err
	}
	where := url.URL{Scheme: "mysql", User: url.UserPassword(config.User, config.Passwd), Host: config.Addr, Path: "/" + config.DBName + ".videos"}
	t := &database{rig: r, dsn: config.FormatDSN(), url: where.String()}
	if t.db, err = sql.Open("mysql", t.dsn+"?interpolateParams=true&multiStatements=true"); err != nil {
		return nil, err
	}
	r.cleanup(func(context.Context) error { return t.db.Close() })
	_, err = t.db.ExecContext(ctx, string(schema))
	return t, err
}

// insertRows writes n rows, of which row gives the values.
func (d *database) insertRows(ctx context.Context, into string, n int, row func(int) []any) error {
	for first := 0; first < n; first += perTransaction {
		count := min(perTransaction, n-first)
		var values []any
		for i := range count {
			values = append(values, row(first+i)...)
		}
		marks := ",(" + strings.Repeat(",?", len(values)/count)[1:] + ")"
		if _, err := d.db.ExecContext(ctx, "INSERT INTO "+into+" VALUES "+strings.Repeat(marks, count)[1:], values...); err != nil {
			return err
		}
	}
	return nil
}

func (t *table) insert(ctx context.Context) error {
	return t.insertRows(ctx, "videos (id, author_id, title, tags, published_at, duration_ms)", t.size, func(rank int) []any {
		v := videoOf(rank)
		return []any{v.ID, v.AuthorID, v.Title, `["` + strings.Join(v.Tags, `","`) + `"]`, v.PublishedAt, v.DurationMS}
	})
}

func (t *table) deployCapture(ctx context.Context, binary string) (*deployment, error) {
	// No stats worker runs, so the dump must not wait for one.
	d, err := t.deploy(ctx, map[string]string{"mysql.dsn": t.dsn, "dump.max_lag": "0"})
	if err == nil {
		d.binary = binary
	}
	return d, err
}

// debezium starts the connector on a new topic, from a copy of the given state if there is one.
func (t *table) debezium(ctx context.Context, state, snapshot string) (p *process, topic string, err error) {
	if topic, err = t.topic(ctx, 1); err == nil && state != "" {
		err = os.CopyFS(t.path(topic), os.DirFS(state))
	}
	if err == nil {
		p, err = t.java(ctx, "debezium", "debezium", 0, "DebeziumPeer", t.brokers, topic, t.url, t.path(topic), "snapshot.mode="+snapshot)
	}
	return p, topic, err
}

// positionFreshet returns a deployment whose capture worker has saved the present binlog position, and then stopped.
func (t *table) positionFreshet(ctx context.Context, binary string) (*deployment, error) {
	d, err := t.deployCapture(ctx, binary)
	if err != nil {
		return nil, err
	}
	p, err := d.run(nil, "capture")
	if err != nil {
		return nil, err
	}
	if err := p.until(ctx, "the first load", func() (bool, error) { return strings.Contains(p.recentOutput(), "loaded the tables"), nil }); err != nil {
		return nil, err
	}
	health.Sleep(ctx, 200*time.Millisecond)
	p.signal(syscall.SIGTERM)
	return d, nil
}

// positionDebezium returns the state folder of a connector that has saved the present binlog position.
// Debezium saves a position only after a change, so one row is updated until it has.
func (t *table) positionDebezium(ctx context.Context) (state string, err error) {
	defer t.scope()()
	p, topic, err := t.debezium(ctx, "", "no_data")
	if err != nil {
		return "", err
	}
	state = t.path(topic)
	return state, p.until(ctx, "a saved position", func() (bool, error) {
		if saved, _ := os.ReadFile(filepath.Join(state, "offsets")); strings.Contains(string(saved), `"row"`) {
			return true, nil
		}
		_, err := t.db.ExecContext(ctx, "INSERT INTO videos (id, author_id, season) VALUES ('0', '0', 0) ON DUPLICATE KEY UPDATE season = season + 1")
		return false, err
	})
}

// catalogue fills a table once. For capture_cpu, contenders that saved a position before the fill read its binlog.
// For dump_cpu, new ones read the table itself.
func (r *rig) catalogue(ctx context.Context) error {
	t, err := r.newTable(ctx, r.rows)
	if err != nil {
		return err
	}
	var state string
	positioned := make([]*deployment, r.runs)
	if r.wants("capture_cpu") {
		if r.includes("debezium") {
			state, err = t.positionDebezium(ctx)
		}
		for i := 0; i < r.runs && err == nil; i++ {
			positioned[i], err = t.positionFreshet(ctx, binary)
		}
	}
	if err == nil {
		err = t.insert(ctx)
	}
	for i := 0; i < r.runs && err == nil; i++ {
		if r.wants("capture_cpu") {
			err = errors.Join(t.timeFreshet(ctx, "capture_cpu", positioned[i]), t.timeDebezium(ctx, "capture_cpu", state, "no_data"))
		}
		if r.wants("dump_cpu") && err == nil {
			err = errors.Join(t.timeFreshet(ctx, "dump_cpu", nil), t.timeDebezium(ctx, "dump_cpu", "", "initial"))
		}
	}
	return err
}

func (t *table) timeFreshet(ctx context.Context, target string, d *deployment) error {
	rate, err := t.captureRate(ctx, target, binary, d)
	if err == nil {
		t.record(target, freshet, rate)
	}
	return err
}

// captureRate returns the rows per CPU-second of capture reading the binlog from d's saved position or,
// if d is nil, of the given binary dumping the table in a new deployment.
func (t *table) captureRate(ctx context.Context, label, binary string, d *deployment) (rate float64, err error) {
	defer t.scope()()
	dumps := d == nil
	if dumps {
		if d, err = t.deployCapture(ctx, binary); err != nil {
			return 0, err
		}
	}
	p, err := d.run(nil, "capture")
	if err == nil {
		rate, err = t.rowRate(ctx, label, p, d.log.Topics.Catalog)
	}
	if err == nil && dumps != strings.Contains(p.recentOutput(), "loading the tables") {
		err = p.withOutput(errors.New("the rows did not take the path that was to be measured"))
	}
	return rate, err
}

func (t *table) timeDebezium(ctx context.Context, target, state, snapshot string) error {
	if !t.includes("debezium") {
		return nil
	}
	defer t.scope()()
	p, topic, err := t.debezium(ctx, state, snapshot)
	if err != nil {
		return err
	}
	rate, err := t.rowRate(ctx, target, p, topic)
	if err == nil {
		t.record(target, p.name, rate)
	}
	return err
}

// rowRate returns the rows per CPU-second that a process writes to a topic.
func (t *table) rowRate(ctx context.Context, label string, p *process, topic string) (float64, error) {
	s, err := t.measure(ctx, p, workload{label: label, total: int64(t.size), progress: func() (int64, error) { return t.written(ctx, topic) }})
	return s.perCPUSecond(), err
}
