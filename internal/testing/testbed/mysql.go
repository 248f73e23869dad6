package testbed

import (
	"bytes"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"freshet/sources/mysql"
	"freshet/sources/videos"
)

// Database is a database of the test's own on a real server, with the example schema.
type Database struct {
	Name string
	// Settings name its table "videos". Their DSN is the value for mysql.dsn.
	Settings mysql.Settings
	// DB takes several statements in one call.
	DB *sql.DB

	t testing.TB
	// admin is the original DSN, which stays valid if a test changes Settings.
	admin string
}

// MySQL returns a fresh database on the shared MySQL. It needs the build tag "servers".
func MySQL(t testing.TB) *Database { return DatabaseOn(t, Env(t, "FRESHET_TEST_MYSQL")) }

// MariaDB returns a fresh database on the shared MariaDB. It needs the build tag "servers".
func MariaDB(t testing.TB) *Database { return DatabaseOn(t, Env(t, "FRESHET_TEST_MARIADB")) }

// DatabaseOn returns a fresh database on the server of a DSN that ends with a slash.
func DatabaseOn(t testing.TB, dsn string) *Database {
	d := &Database{Name: Name(), Settings: mysql.Defaults(), t: t}
	d.Settings.DSN, d.admin = dsn+d.Name, dsn+d.Name
	admin := OpenSQL(t, dsn)
	_, err := admin.Exec("CREATE DATABASE " + d.Name)
	Check(t, err)
	t.Cleanup(func() { _, _ = admin.Exec("DROP DATABASE " + d.Name) })
	d.DB = OpenSQL(t, d.Settings.DSN)
	schema, err := os.ReadFile(filepath.Join(Root(), "configs/schema.sql"))
	Check(t, err)
	d.Exec(string(schema))
	return d
}

// OpenSQL returns a pool that takes several statements in one call, and closes when the test ends.
func OpenSQL(t testing.TB, dsn string) *sql.DB {
	db, err := sql.Open("mysql", dsn+"?multiStatements=true&interpolateParams=true")
	Check(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// Exec runs statements that must succeed.
func (d *Database) Exec(statements string, args ...any) {
	d.t.Helper()
	mustExec(d.t, d.DB, statements, args...)
}

func mustExec(t testing.TB, db *sql.DB, statements string, args ...any) {
	t.Helper()
	if _, err := db.Exec(statements, args...); err != nil {
		t.Fatalf("%.300s: %v", statements, err)
	}
}

// Reader creates a user with only the grants that the docs ask for, and returns its DSN.
func (d *Database) Reader() string {
	user := Name()
	d.Exec(fmt.Sprintf("CREATE USER %s IDENTIFIED BY 'reader'; GRANT SELECT ON %s.* TO %[1]s; GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO %[1]s", user, d.Name))
	d.t.Cleanup(func() { d.Exec("DROP USER " + user) })
	return user + ":reader" + d.admin[strings.LastIndex(d.admin, "@"):]
}

// Source opens the database by its Settings.
func (d *Database) Source(m videos.Mapping) *mysql.Source {
	source, err := mysql.Open(d.Settings, m)
	Check(d.t, err)
	d.t.Cleanup(func() { _ = source.Close() })
	return source
}

// SQLServer is a real MySQL or MariaDB that one test started, and may reconfigure or kill.
type SQLServer struct {
	Addr string
	// DSN is an administrator's, and ends with a slash.
	DSN string
	DB  *sql.DB

	cmd *exec.Cmd
}

// StartMySQL starts a server with a full row binlog, and further arguments such as --gtid-mode=ON.
func StartMySQL(t testing.TB, args ...string) *SQLServer {
	binary := Env(t, "FRESHET_TEST_MYSQLD")
	return startSQL(t, binary, []string{binary, "--no-defaults", "--initialize-insecure", "--innodb-redo-log-capacity=16M", "--innodb-flush-method=nosync"},
		append([]string{"--mysqlx=OFF", "--enforce-gtid-consistency=ON", "--innodb-redo-log-capacity=16M"}, args...))
}

// StartMariaDB starts a server with a full row binlog, and further arguments.
func StartMariaDB(t testing.TB, args ...string) *SQLServer {
	binary := Env(t, "FRESHET_TEST_MARIADBD")
	install := filepath.Join(filepath.Dir(binary), "mariadb-install-db")
	return startSQL(t, binary, []string{install, "--no-defaults", "--skip-test-db", "--skip-name-resolve", "--innodb-log-file-size=16M"},
		append([]string{"--binlog-format=ROW", "--log-slave-updates", "--innodb-log-file-size=16M"}, args...))
}

func startSQL(t testing.TB, binary string, install, args []string) *SQLServer {
	s, dir := &SQLServer{Addr: FreeAddr(t)}, t.TempDir()
	_, port, _ := net.SplitHostPort(s.Addr)
	common := []string{"--datadir=" + filepath.Join(dir, "data"), "--tmpdir=" + dir}
	if os.Geteuid() == 0 {
		common = append(common, "--user=root")
	}
	if out, err := exec.Command(install[0], slices.Concat(install[1:], common)...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", install[0], err, out)
	}
	script := filepath.Join(dir, "init.sql")
	Check(t, os.WriteFile(script, []byte(`SET sql_log_bin = 0;
FLUSH PRIVILEGES;
CREATE USER 'freshet'@'127.0.0.1' IDENTIFIED BY 'freshet';
GRANT ALL ON *.* TO 'freshet'@'127.0.0.1' WITH GRANT OPTION;
`), 0o600))
	s.cmd = exec.Command(binary, slices.Concat([]string{
		"--no-defaults", "--bind-address=127.0.0.1", "--port=" + port, "--socket=server.sock", "--skip-name-resolve", "--init-file=" + script,
		"--server-id=" + port, "--log-bin=binlog", "--relay-log=relay", "--binlog-row-metadata=FULL", "--sync-binlog=0",
		"--performance-schema=OFF", "--innodb-buffer-pool-size=32M", "--innodb-flush-log-at-trx-commit=2", "--character-set-server=utf8mb4",
	}, common, args)...)
	var log bytes.Buffer
	s.cmd.Stderr = &log
	Check(t, s.cmd.Start())
	t.Cleanup(func() {
		if s.Kill(); t.Failed() {
			t.Logf("the server at %s wrote:\n%s", s.Addr, log.Bytes()[max(0, log.Len()-1000):])
		}
	})
	s.DSN = "freshet:freshet@tcp(" + s.Addr + ")/"
	s.DB = OpenSQL(t, s.DSN)
	Eventually(t, s.DB.Ping)
	return s
}

// Kill ends the server as a crash would.
func (s *SQLServer) Kill() { _, _ = s.cmd.Process.Kill(), s.cmd.Wait() }

// Exec runs statements that must succeed.
func (s *SQLServer) Exec(t testing.TB, statements string) {
	t.Helper()
	mustExec(t, s.DB, statements)
}

// Purge deletes the binlog so far, as its expiry would.
func (s *SQLServer) Purge(t testing.TB) {
	// A server keeps a file that a reader, or its own recovery, still needs.
	s.Exec(t, "FLUSH BINARY LOGS")
	Eventually(t, func() error {
		s.Exec(t, "PURGE BINARY LOGS BEFORE NOW() + INTERVAL 1 DAY")
		rows, err := s.DB.Query("SHOW BINARY LOGS")
		Check(t, err)
		defer rows.Close()
		for files := 1; rows.Next(); files++ {
			if files > 1 {
				return errors.New("an old binlog file is still in use")
			}
		}
		return rows.Err()
	})
}

// Session runs statements on a connection of their own, so that what they SET reaches no others.
func (d *Database) Session(statements string) {
	d.t.Helper()
	db := OpenSQL(d.t, d.admin)
	defer db.Close()
	mustExec(d.t, db, statements)
}

// Numbers returns a table expression whose column n runs from 0 to count-1, for filling a table in one statement.
func Numbers(count int) string {
	const digits = "(SELECT 0 d UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9)"
	sum, from := "d1.d", digits+" d1"
	for place := 10; place < count; place *= 10 {
		sum += fmt.Sprintf(" + %[1]d * d%[1]d.d", place)
		from += fmt.Sprintf(", %s d%d", digits, place)
	}
	return fmt.Sprintf("(SELECT %[1]s n FROM %[2]s WHERE %[1]s < %[3]d) numbers", sum, from, count)
}
