// Package mysql reads the catalogue from MySQL or MariaDB: its tables in chunks, and its changes from the
// binlog. Both paths turn each column into the same text and then share one decoder, so a row gives the
// same video on either. A reload is a full read of the tables, needed after a change that logged no rows.
package mysql

import (
	"cmp"
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	mysqldriver "github.com/go-sql-driver/mysql"

	"freshet/internal/video"
	"freshet/sources/videos"
)

const idleConns = 4

// Source is a connection to the catalogue. It is safe for concurrent use.
type Source struct {
	settings Settings
	config   *mysqldriver.Config
	patterns patterns
	// sharded is set if the patterns can match more than one table.
	sharded bool
	mapping videos.Mapping
	decoder *videos.Decoder
	db      *sql.DB
	// slow has a longer read timeout, for lookups that scan a table and may send nothing until they end.
	slow *sql.DB
}

// Open checks the settings. It does not connect to the server yet.
func Open(s Settings, m videos.Mapping) (*Source, error) {
	config, err := s.config()
	if err != nil {
		return nil, err
	}
	source := &Source{settings: s, config: config, mapping: m}
	if source.patterns, err = newPatterns(s.Tables, config.DBName); err != nil {
		return nil, err
	}
	source.sharded = len(s.Tables) > 1 || strings.ContainsAny(source.patterns[0].database+source.patterns[0].table, "*?[")
	if source.decoder, err = videos.NewDecoder(m); err != nil {
		return nil, fmt.Errorf("videos: %w", err)
	}
	slowConfig := config.Clone()
	slowConfig.ReadTimeout = max(config.ReadTimeout, scanWithin)
	if source.db, err = openPool(config, idleConns); err != nil {
		return nil, err
	}
	if source.slow, err = openPool(slowConfig, 0); err != nil {
		return nil, errors.Join(err, source.db.Close())
	}
	return source, nil
}

// scanWithin is how long a lookup may take in a table that has no index on the id.
const scanWithin = 2 * time.Minute

func openPool(config *mysqldriver.Config, idle int) (*sql.DB, error) {
	connector, err := mysqldriver.NewConnector(config)
	if err != nil {
		return nil, fmt.Errorf("mysql: %w", err)
	}
	db := sql.OpenDB(connector)
	db.SetMaxOpenConns(8)
	db.SetMaxIdleConns(idle)
	// Renew connections regularly, because after a failover the same host name leads to another server.
	db.SetConnMaxLifetime(time.Minute)
	return db, nil
}

// dropIdle closes the pool's idle connections. After one connection has failed, the others may be dead
// too, or may still lead to the server from before a failover.
func (s *Source) dropIdle() {
	s.db.SetMaxIdleConns(0)
	s.db.SetMaxIdleConns(idleConns)
}

// DB returns the pool of connections. Their time zone is UTC, and they return times as text.
func (s *Source) DB() *sql.DB { return s.db }

// Fingerprint hashes the table patterns and the mapping. It is stored, and a change causes a reload.
func (s *Source) Fingerprint() string {
	mapping, _ := json.Marshal(s.mapping) // it holds only text
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(mapping, "%q", s.patterns)))
}

// Close closes both pools.
func (s *Source) Close() error { return errors.Join(s.db.Close(), s.slow.Close()) }

// Row is a row of a table: a video, or the reason why it cannot be one.
type Row struct {
	// ID is empty if the row has no usable id.
	ID string
	// Video is nil if Err is set.
	Video *video.Video

	Err error
	// Dropped says which bad values were left out of Video. It is nil if Err is set.
	Dropped error
	// Origin and Raw are set if the row has a Fault, for the dead letter. Origin is mysql/database.table/primary key,
	// and Raw has the mapped columns as a JSON object.
	Origin string
	Raw    []byte
}

// Fault returns the reason for the row's dead letter, or nil if it needs none.
func (r Row) Fault() error { return cmp.Or(r.Err, r.Dropped) }
