package mysql

import (
	"encoding/pem"
	"errors"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"freshet/sources/videos"
)

// If the fingerprint of unchanged settings moved, an upgrade would reload the tables.
func TestTheFingerprintIsThatOfReleasedVersions(t *testing.T) {
	s := Source{patterns: patterns{{"shop", "videos_*"}}}
	s.mapping = videos.Mapping{TimeZone: "Asia/Shanghai", Attrs: map[string]string{"lang": "extra.lang"}}
	if got, want := s.Fingerprint(), "7f659734b0e171ac"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestTLSSettings(t *testing.T) {
	s := Defaults()
	s.DSN = "user@tcp(127.0.0.1:3306)/shop?tls=preferred"
	server := httptest.NewTLSServer(nil) // only for its certificate
	server.Close()
	ca, empty := filepath.Join(t.TempDir(), "ca.pem"), filepath.Join(t.TempDir(), "empty.pem")
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	if err := errors.Join(os.WriteFile(ca, certificate, 0o600), os.WriteFile(empty, nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	for given, name := range map[TLS]string{{CAFile: ca}: "127.0.0.1", {CAFile: ca, ServerName: "db"}: "db"} {
		s.TLS = given
		c, err := s.config()
		if err != nil || c.TLS.ServerName != name || c.TLS.RootCAs == nil || c.TLS.InsecureSkipVerify || c.AllowFallbackToPlaintext {
			t.Errorf("%+v gave %+v, %v", given, c, err)
		}
	}
	for given, key := range map[TLS]string{{CAFile: empty}: "mysql.tls.ca_file", {CertFile: ca}: "mysql.tls.cert_file", {CertFile: ca, KeyFile: empty}: "mysql.tls.cert_file"} {
		s.TLS = given
		if err := s.Validate(); err == nil || !strings.HasPrefix(err.Error(), key) {
			t.Errorf("%+v gave %v", given, err)
		}
	}
}
