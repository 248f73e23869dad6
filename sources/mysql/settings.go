package mysql

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	mysqldriver "github.com/go-sql-driver/mysql"

	"freshet/internal/certs"
)

// answerWithin is how long the server may keep a call waiting, unless the DSN says otherwise.
const answerWithin = 15 * time.Second

// Settings say where the catalogue is.
type Settings struct {
	// DSN is user:password@tcp(host:port)/database, with any of go-sql-driver's parameters.
	DSN string `koanf:"dsn"`
	// Tables are names or patterns, such as videos_* or shard_*.videos.
	Tables []string `koanf:"tables"`
	// Query, if set, is a SELECT with one row for each video. It takes the place of Tables.
	Query string `koanf:"query"`
	// Lookups has, by table, a SELECT of the videos' ids that a changed row affects, or the word reload.
	// The SELECT names the row's columns as :column. Only a table that the query does not link to the videos needs one.
	Lookups map[string]string `koanf:"lookups"`
	// ReadRate is the most videos a second that a dump, or a change to many videos, reads through the query. 0 is no limit.
	ReadRate int `koanf:"read_rate"`
	TLS      TLS `koanf:"tls"`
	// ServerID is the replica id under which the binlog is read. With 0, each connection gets a random one.
	ServerID int `koanf:"server_id"`
	// Heartbeat is how often an idle server shows that the binlog connection is alive.
	Heartbeat time.Duration `koanf:"heartbeat"`
}

// TLS turns on verified TLS if any of its fields is set.
type TLS struct {
	CAFile     string `koanf:"ca_file"`
	CertFile   string `koanf:"cert_file"`
	KeyFile    string `koanf:"key_file"`
	ServerName string `koanf:"server_name"`
}

// Defaults returns the settings that hold unless the user says otherwise.
func Defaults() Settings {
	return Settings{Tables: []string{"videos"}, ReadRate: 20_000, Heartbeat: 5 * time.Second}
}

// Validate reports the first setting that cannot be used.
func (s Settings) Validate() error {
	switch {
	case s.DSN == "" && s.Query != "":
		return errors.New("mysql.query needs mysql.dsn; it cannot be driven by changes.topics")
	case s.DSN == "":
		return nil
	case s.ServerID < 0 || int64(s.ServerID) > math.MaxUint32:
		return fmt.Errorf("mysql.server_id is %d; it must be from 0 to %d", s.ServerID, uint32(math.MaxUint32))
	case s.ReadRate < 0:
		return fmt.Errorf("mysql.read_rate is %d; it must be 0 or more", s.ReadRate)
	case s.Heartbeat < 100*time.Millisecond || s.Heartbeat > 5*time.Minute:
		return fmt.Errorf("mysql.heartbeat is %v; it must be from 100ms to 5m", s.Heartbeat)
	}
	config, err := s.config()
	if err == nil && s.Query == "" {
		_, err = newPatterns(s.Tables, config.DBName)
	}
	return err
}

// config returns the driver's settings. Its errors never quote the DSN, which holds a password.
func (s Settings) config() (*mysqldriver.Config, error) {
	c, err := mysqldriver.ParseDSN(s.DSN)
	if err != nil || c.Net != "unix" && !strings.HasPrefix(c.Net, "tcp") {
		return nil, errors.New("mysql.dsn must have the form user:password@tcp(host:port)/database, with valid parameters if any")
	}
	if s.TLS != (TLS{}) {
		c.AllowFallbackToPlaintext = false
		host, _, _ := net.SplitHostPort(c.Addr) // a Unix socket has no host, so TLS then asks for server_name
		c.TLS, err = certs.Settings{
			Enabled: true, CAFile: s.TLS.CAFile, CertFile: s.TLS.CertFile, KeyFile: s.TLS.KeyFile, ServerName: cmp.Or(s.TLS.ServerName, host),
		}.Config()
		if err != nil {
			return nil, fmt.Errorf("mysql.%w", err)
		}
	}
	c.Timeout = cmp.Or(c.Timeout, 10*time.Second)
	c.ReadTimeout, c.WriteTimeout = cmp.Or(c.ReadTimeout, answerWithin), cmp.Or(c.WriteTimeout, answerWithin)
	// Values must arrive as the binlog has them: floats with all their bits, which only prepared
	// statements give, TIMESTAMPs in UTC, and DATETIMEs as written.
	c.InterpolateParams, c.ParseTime, c.Loc, c.Collation = false, false, time.UTC, ""
	c.Logger = &mysqldriver.NopLogger{}
	// The server cuts a list short at group_concat_max_len without an error. At this length, such a list makes a bad row.
	return c, c.Apply(mysqldriver.Charset("utf8mb4", ""), mysqldriver.TinyInt1IsBool(false), mysqldriver.AddParam("time_zone", "'+00:00'"),
		mysqldriver.AddParam("group_concat_max_len", strconv.Itoa(4*maxCell)))
}

// pattern matches tables by the globs of path.Match.
type pattern struct{ database, table string }

type patterns []pattern

// shadow matches the working tables of gh-ost and pt-online-schema-change.
var shadow = regexp.MustCompile(`^_.+_(gho|ghc|ghk|del|new|old)$`)

func newPatterns(tables []string, database string) (patterns, error) {
	if len(tables) == 0 {
		return nil, errors.New("mysql.tables is empty")
	}
	var all patterns
	for _, text := range tables {
		p := pattern{database, text}
		if before, after, ok := strings.Cut(text, "."); ok {
			p = pattern{before, after}
		}
		if p.database == "" {
			return nil, fmt.Errorf("mysql.tables: %q is in no database; end mysql.dsn with /database, or write database.table", text)
		}
		if _, err := path.Match(p.database+"."+p.table, ""); err != nil || p.table == "" {
			return nil, fmt.Errorf("mysql.tables: %q is not a name, or a pattern such as videos_* or shard_[0-9].videos", text)
		}
		all = append(all, p)
	}
	return all, nil
}

func glob(pattern, name string) bool {
	ok, _ := path.Match(pattern, name) // newPatterns has checked the pattern
	return ok || pattern == name
}

func (all patterns) match(database, table string) bool {
	return slices.ContainsFunc(all, func(p pattern) bool {
		return glob(p.database, database) && glob(p.table, table) && (p.table == table || !shadow.MatchString(table))
	})
}
