//go:build servers

package mysql_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"freshet/internal/health"
	"freshet/internal/testing/testbed"
	"freshet/sources/mysql"
	"freshet/sources/videos"
)

func TestMain(m *testing.M) {
	var err error
	if time.Local, err = time.LoadLocation("America/New_York"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// TestOnAServerOfItsOwn has the cases that reconfigure a server. They share one, since it is slow to start.
// MySQL begins with GTIDs off.
func TestOnAServerOfItsOwn(t *testing.T) {
	for name, start := range map[string]func(testing.TB, ...string) *testbed.SQLServer{"mysql": testbed.StartMySQL, "mariadb": testbed.StartMariaDB} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cert, key := certificate(t)
			s := start(t, "--default-time-zone=+08:00", "--ssl-ca="+cert, "--ssl-cert="+cert, "--ssl-key="+key, "--log-slave-updates=OFF")
			run := func(name string, test func(*testing.T, *testbed.SQLServer, *testbed.Database)) {
				t.Run(name, func(t *testing.T) { test(t, s, testbed.DatabaseOn(t, s.DSN)) })
			}
			run("a TIMESTAMP in the repeated hour", func(t *testing.T, _ *testbed.SQLServer, d *testbed.Database) { timestampsInTheRepeatedHour(t, d) })
			run("TLS", func(t *testing.T, s *testbed.SQLServer, d *testbed.Database) { overTLS(t, s, d, cert, key) })
			run("wrong settings and grants", remediesWork)
			run("a replica that logs nothing", unloggedReplica)
			run("no column names", noColumnNames)
			run("other formats", otherFormats)
			run("a purged position", purgedPosition)
			if name == "mysql" {
				run("GTIDs turned on and tagged", gtidsTurnedOn)
				run("a purged GTID", purgedPosition)
			}
		})
	}
}

func mustStop(t *testing.T, err, kind error, mentions ...string) {
	t.Helper()
	if !health.IsPermanent(err) || kind != nil && !errors.Is(err, kind) {
		t.Fatalf("got %v, want a permanent %v", err, kind)
	}
	for _, mention := range mentions {
		if !strings.Contains(err.Error(), mention) {
			t.Errorf("%q does not mention %s", err, mention)
		}
	}
}

// remediesWork starts with everything wrong, and runs only the statements that the errors give.
func remediesWork(t *testing.T, s *testbed.SQLServer, d *testbed.Database) {
	s.Exec(t, `CREATE USER reader@'127.0.0.1' IDENTIFIED BY 'hush'; GRANT SELECT ON `+d.Name+`.* TO reader@'127.0.0.1';
		SET GLOBAL binlog_format = MIXED, GLOBAL binlog_row_image = MINIMAL, GLOBAL binlog_row_metadata = MINIMAL`)
	d.Settings.DSN = strings.Replace(d.Settings.DSN, "freshet:freshet", "reader:hush", 1)
	_, err := d.Source(videos.Mapping{}).Check(t.Context())
	mustStop(t, err, nil, "binlog_format", "binlog_row_image", "binlog_row_metadata", "GRANT REPLICATION SLAVE")
	if strings.Contains(err.Error(), "hush") {
		t.Errorf("the password is in %q", err)
	}
	for _, statement := range strings.Split(err.Error(), "\n")[1:] {
		s.Exec(t, statement)
	}
	d.Exec("CREATE TABLE authors (id VARCHAR(64) COLLATE utf8mb4_bin PRIMARY KEY); ALTER TABLE videos ADD FOREIGN KEY (author_id) REFERENCES authors (id) ON DELETE CASCADE")
	f := follow(t, d, videos.Mapping{})
	if warnings, err := f.source.Check(t.Context()); err != nil || len(warnings) != 0 {
		t.Fatalf("after the remedies: %v, and the warnings %q", err, warnings)
	}
	d.Session("INSERT INTO authors VALUES ('a'), ('b'); " + threeVideos)
	f.agrees(3)

	s.Exec(t, "REVOKE REPLICATION SLAVE ON *.* FROM reader@'127.0.0.1'")
	mustStop(t, f.source.Probe(t.Context(), f.position), nil, "GRANT REPLICATION SLAVE")
	_, err = d.Source(videos.Mapping{Fields: videos.Fields{AuthorID: "uploader"}}).Check(t.Context())
	mustStop(t, err, nil, "no column uploader")
	d.Exec("ALTER TABLE videos DROP PRIMARY KEY")
	_, err = f.source.Check(t.Context())
	mustStop(t, err, nil, "ADD PRIMARY KEY")
}

// unloggedReplica starts only the thread that applies changes, so it needs no primary.
func unloggedReplica(t *testing.T, s *testbed.SQLServer, d *testbed.Database) {
	s.Exec(t, "CREATE USER plain@'127.0.0.1' IDENTIFIED BY 'hush'; GRANT SELECT ON "+d.Name+".* TO plain@'127.0.0.1'; "+
		"GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO plain@'127.0.0.1'")
	d.Settings.DSN = strings.Replace(d.Settings.DSN, "freshet:freshet", "plain:hush", 1)
	source, setting, setUp := d.Source(videos.Mapping{}), "log_replica_updates", "CHANGE REPLICATION SOURCE TO SOURCE_HOST"
	if isMaria(d) {
		setting, setUp = "log_slave_updates", "CHANGE MASTER TO MASTER_HOST"
	}
	s.Exec(t, setUp+" = '127.0.0.1'; START REPLICA SQL_THREAD")
	_, err := source.Check(t.Context())
	s.Exec(t, "STOP REPLICA")
	mustStop(t, err, nil, setting)
	_, err = source.Check(t.Context())
	testbed.Check(t, err)
}

func noColumnNames(t *testing.T, s *testbed.SQLServer, d *testbed.Database) {
	f := follow(t, d, videos.Mapping{})
	d.Exec(threeVideos + `; SET GLOBAL binlog_row_metadata = MINIMAL; DELETE FROM videos WHERE id = '1';
		SET GLOBAL binlog_row_metadata = FULL; DELETE FROM videos WHERE id = '2'`)
	for range 2 {
		_, err := f.try()
		if mustStop(t, err, mysql.ErrUnreadable, "binlog_row_metadata", "freshet reindex"); len(f.videos) != 3 {
			t.Errorf("got %v, want all before the event and nothing after it", f.videos)
		}
	}
}

func otherFormats(t *testing.T, s *testbed.SQLServer, d *testbed.Database) {
	f := follow(t, d, videos.Mapping{})
	if s.Exec(t, "SET GLOBAL binlog_checksum = NONE"); isMaria(d) {
		s.Exec(t, "SET GLOBAL log_bin_compress = ON, GLOBAL log_bin_compress_min_len = 10")
		d.Exec(threeVideos)
	} else {
		d.Session("SET binlog_transaction_compression = ON; " + threeVideos)
	}
	s.Exec(t, "SET GLOBAL binlog_checksum = CRC32")
	d.Exec("UPDATE videos SET title = REPEAT('x', 400); DELETE FROM videos WHERE id = '1'")
	f.agrees(2)
	d.Exec("TRUNCATE TABLE videos")
	f.reloads()
}

func purgedPosition(t *testing.T, s *testbed.SQLServer, d *testbed.Database) {
	d.Exec("CREATE TABLE others (n INT)")
	d.Settings.Heartbeat = 200 * time.Millisecond // the server then soon notices that a reader has left
	idle, following := follow(t, d, videos.Mapping{}), follow(t, d, videos.Mapping{})
	d.Exec("INSERT INTO others VALUES (1); FLUSH BINARY LOGS; INSERT INTO others VALUES (2)")
	following.catchUp()
	s.Exec(t, "PURGE BINARY LOGS TO '"+following.position.File+"'")
	d.Exec(threeVideos)
	following.agrees(3)
	s.Purge(t)
	_, err := idle.try()
	mustStop(t, err, mysql.ErrGap, "freshet reindex")

	ahead := following.position
	ahead.File, ahead.GTIDs = "binlog.999999", map[bool]string{true: "0-1-999999", false: "11111111-1111-1111-1111-111111111111:1"}[isMaria(d)]
	mustStop(t, idle.source.Probe(t.Context(), ahead), mysql.ErrGap, "lost transactions")
	ahead.ByGTID, ahead.Server = false, "another"
	mustStop(t, idle.source.Probe(t.Context(), ahead), mysql.ErrGap, "another server")
}

func gtidsTurnedOn(t *testing.T, s *testbed.SQLServer, d *testbed.Database) {
	f := follow(t, d, videos.Mapping{})
	if f.position.ByGTID {
		t.Fatal("GTIDs are on already")
	}
	d.Exec(threeVideos + "; SET GLOBAL gtid_mode = OFF_PERMISSIVE; DELETE FROM videos WHERE id = '1'; SET GLOBAL gtid_mode = ON_PERMISSIVE")
	f.agrees(2) // once they are on, the server sends no transaction that lacks one
	d.Exec("SET GLOBAL gtid_mode = ON")
	if f.agrees(2); !f.position.ByGTID {
		t.Errorf("the position is still %s", f.position)
	}
	for i, tag := range []string{"AUTOMATIC:batch", "AUTOMATIC", "AUTOMATIC:other_1", "AUTOMATIC:batch"} {
		d.Session("SET gtid_next = '" + tag + "'; INSERT INTO videos (id, author_id) VALUES (UUID(), 1)")
		if rows := f.catchUp(); len(rows) != 1 {
			t.Fatalf("after resuming from %s: %d rows", f.position, len(rows))
		}
		f.agrees(3 + i)
	}
	if !strings.Contains(f.position.GTIDs, ":batch:1-2") {
		t.Errorf("the position is %s", f.position)
	}
}

func overTLS(t *testing.T, s *testbed.SQLServer, d *testbed.Database, cert, key string) {
	s.Exec(t, "CREATE USER secure@'127.0.0.1' IDENTIFIED BY 'hush' REQUIRE X509; GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO secure@'127.0.0.1'")
	d.Settings.DSN = strings.Replace(d.Settings.DSN, "freshet:freshet", "secure:hush", 1)
	stranger, _ := certificate(t)
	for _, wrong := range []mysql.TLS{{}, {CAFile: stranger, CertFile: cert, KeyFile: key}, {CAFile: cert, CertFile: cert, KeyFile: key, ServerName: "other"}} {
		d.Settings.TLS = wrong
		if _, err := d.Source(videos.Mapping{}).Current(t.Context()); err == nil {
			t.Errorf("connected with %+v", wrong)
		}
	}
	d.Settings.TLS = mysql.TLS{CAFile: cert, CertFile: cert, KeyFile: key}
	f := follow(t, d, videos.Mapping{})
	d.Exec(threeVideos)
	f.agrees(3)
}

// certificate writes one that signs itself, for 127.0.0.1.
func certificate(t *testing.T) (certFile, keyFile string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testbed.Check(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: testbed.Name()}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	testbed.Check(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	testbed.Check(t, err)
	dir := t.TempDir()
	certFile, keyFile = filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	testbed.Check(t, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o600))
	testbed.Check(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
	return certFile, keyFile
}
