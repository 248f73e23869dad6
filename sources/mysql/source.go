// Package mysql reads the catalogue from MySQL or MariaDB: its tables in chunks, and its changes from the
// binlog. Both paths turn each column into the same text and then share one decoder, so a row gives the
// same video on either. A reload is a full read of the tables, needed after a change that logged no rows.
//
// A catalogue can also be a query over several tables. The binlog then only says which videos to read again:
// trace.go collects the changed rows' keys, resolve.go follows them to ids, and joined.go runs the query for those.
// Cascades of foreign keys take the same way, with or without a query.
package mysql

import (
	"cmp"
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	mysqldriver "github.com/go-sql-driver/mysql"
	"golang.org/x/time/rate"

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
	// decoding reads tables, and byName the columns of a query.
	decoding
	byName decoding
	db     *sql.DB
	// slow has a longer read timeout, for lookups that scan a table and may send nothing until they end.
	slow *sql.DB

	// pace limits the videos that dumps and large changes read through a query.
	pace       *rate.Limiter
	queries    atomic.Int64
	duplicates duplicates
}

// decoding is a mapping with its decoder.
type decoding struct {
	mapping videos.Mapping
	decoder *videos.Decoder
}

func newDecoding(m videos.Mapping) (decoding, error) {
	decoder, err := videos.NewDecoder(m)
	if err != nil {
		return decoding{}, fmt.Errorf("videos: %w", err)
	}
	return decoding{m, decoder}, nil
}

// Open checks the settings. It does not connect to the server yet.
func Open(s Settings, m videos.Mapping) (*Source, error) {
	config, err := s.config()
	if err != nil {
		return nil, err
	}
	source := &Source{settings: s, config: config, pace: rate.NewLimiter(rate.Inf, lookupIDs)}
	if s.ReadRate > 0 {
		source.pace.SetLimit(rate.Limit(s.ReadRate))
	}
	if s.Query == "" {
		if source.patterns, err = newPatterns(s.Tables, config.DBName); err != nil {
			return nil, err
		}
		source.sharded = len(s.Tables) > 1 || strings.ContainsAny(source.patterns[0].database+source.patterns[0].table, "*?[")
	}
	if source.decoding, err = newDecoding(m); err != nil {
		return nil, err
	}
	if source.byName, err = newDecoding(m.ByName()); err != nil {
		return nil, err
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

// Fingerprint hashes the table patterns or the query, and the mapping. It is stored, and a change causes a reload.
func (s *Source) Fingerprint() string {
	mapping, _ := json.Marshal(s.mapping) // it holds only text
	text := fmt.Appendf(mapping, "%q", s.patterns)
	if s.settings.Query != "" || len(s.settings.Lookups) > 0 {
		text = fmt.Appendf(text, "%q%q", s.settings.Query, s.settings.Lookups)
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(text))
}

// Queries counts the queries that were sent to find and read the videos that changed rows affect.
func (s *Source) Queries() int64 { return s.queries.Load() }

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
