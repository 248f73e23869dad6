package serve

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"freshet/internal/health"
	"freshet/internal/serve/security"
)

const (
	writer   = "the-token-that-writes"
	reader   = "the-token-that-only-reads"
	outgoing = "the-token-being-replaced"
)

var withTokens = security.Settings{Auth: security.Auth{Token: writer + "\n" + outgoing, ReadToken: reader}}

// echo answers every path with the body that it was sent.
type echo struct{}

func (echo) Register(mux *http.ServeMux) {
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) })
}

func guarded(t testing.TB, settings security.Settings) *Server {
	s := NewServer(health.NewBoard(slog.Default()), func() error { return nil })
	s.Mount(func(context.Context) error { return errors.New("redis-7.internal is down") }, echo{})
	l, err := s.Listen("127.0.0.1:0", settings)
	if err = errors.Join(err, settings.Validate()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	return s
}

// ask sends a request such as "GET /path", with headers such as "Host: name".
func ask(s *Server, request string, headers ...string) *httptest.ResponseRecorder {
	method, target, _ := strings.Cut(request, " ")
	w, r := httptest.NewRecorder(), httptest.NewRequest(method, target, nil)
	r.Host = s.guard.address
	for _, header := range headers {
		if name, value, _ := strings.Cut(header, ": "); name == "Host" {
			r.Host = value
		} else {
			r.Header.Add(name, value)
		}
	}
	s.ServeHTTP(w, r)
	return w
}

func expect(t *testing.T, s *Server, status int, request string, headers ...string) {
	t.Helper()
	if w := ask(s, request, headers...); w.Code != status {
		t.Errorf("%s with %q: %d %s, want %d", request, headers, w.Code, w.Body, status)
	}
}

const bearer = "Authorization: Bearer "

func TestTokens(t *testing.T) {
	s := guarded(t, withTokens)
	for _, header := range []string{
		"Accept: */*", bearer, bearer + writer[1:], bearer + writer + "x", bearer + strings.ToUpper(writer), bearer + writer + " " + outgoing,
		"Authorization: " + writer, "Authorization: Basic " + writer, "Cookie: token=" + writer,
	} {
		expect(t, s, 401, "GET /v1/status", header)
	}
	expect(t, s, 401, "GET /v1/status?token="+writer)
	expect(t, s, 401, "POST /v1/recall")
	expect(t, s, 401, "GET /v1/status", bearer+"x", bearer+writer)
	for _, request := range []string{"GET /v1/status", "HEAD /metrics", "POST /v1/recall"} {
		expect(t, s, 200, request, bearer+reader)
	}
	for _, request := range []string{
		"POST /v1/events", "PUT /x", "DELETE /x", "PATCH /x", "PUT /v1/recall",
		"POST /v1/recalls", "POST /v1%2Frecall", "GET /debug/pprof/heap", "GET /%64ebug/pprof/",
	} {
		expect(t, s, 403, request, bearer+reader)
		expect(t, s, 200, request, bearer+writer)
		expect(t, s, 200, request, "Authorization: bearer  "+outgoing)
	}
	readOnly := guarded(t, security.Settings{Auth: security.Auth{ReadToken: reader}})
	expect(t, readOnly, 401, "POST /v1/events", bearer)
	expect(t, readOnly, 403, "POST /v1/events", bearer+reader)
}

func TestAFullDiskRefusesOnlyWrites(t *testing.T) {
	s := guarded(t, security.Settings{})
	s.writable = func() error { return errors.New("the disk is nearly full") }
	expect(t, s, 507, "POST /v1/events")
	expect(t, s, 200, "POST /v1/recall")
}

func TestOnlyProbesAndStaticFilesAreOpen(t *testing.T) {
	s := guarded(t, withTokens)
	for _, path := range []string{"/healthz", "/", "/assets/app.js"} {
		expect(t, s, 200, "GET "+path)
		expect(t, s, 401, "POST "+path)
	}
	for _, path := range []string{"/assets/../v1/status", "/assets/%2e%2e/v1/status", "/assets%2fx", "//", "/healthz/x", "/healthzz", "/assets"} {
		expect(t, s, 401, "GET "+path)
	}
	if w := ask(s, "GET /readyz"); w.Code != 503 || strings.Contains(w.Body.String(), "redis-7") {
		t.Errorf("a stranger was told %d %s", w.Code, w.Body)
	}
	if w := ask(s, "GET /readyz", bearer+reader); w.Code != 503 || !strings.Contains(w.Body.String(), "redis-7") {
		t.Errorf("a reader was told %d %s", w.Code, w.Body)
	}
}

func TestAnotherSitesPageCannotWrite(t *testing.T) {
	for _, settings := range []security.Settings{{}, withTokens} {
		settings.API.TrustedOrigins = []string{"https://player.test"}
		s := guarded(t, settings)
		for _, request := range []string{"POST /v1/events", "PUT /x", "DELETE /x"} {
			expect(t, s, 403, request, bearer+writer, "Sec-Fetch-Site: cross-site", "Origin: https://other.test")
			expect(t, s, 403, request, bearer+writer, "Sec-Fetch-Site: same-site", "Origin: http://127.0.0.1:1")
			expect(t, s, 403, request, bearer+writer, "Origin: null")
			expect(t, s, 200, request, bearer+writer, "Sec-Fetch-Site: same-origin")
			expect(t, s, 200, request, bearer+writer, "Sec-Fetch-Site: cross-site", "Origin: https://player.test")
		}
	}
}

func TestATokenlessServerAnswersOnlyUnderItsOwnNames(t *testing.T) {
	s := guarded(t, security.Settings{})
	for _, host := range []string{"localhost", "LOCALHOST.:8470", "127.0.0.1:9", "[::1]:8470", "[::1]"} {
		expect(t, s, 200, "GET /v1/status", "Host: "+host)
	}
	for _, host := range []string{"other.test", "other.test:8470", "localhost.other.test", "127.0.0.1.other.test:8470"} {
		expect(t, s, 403, "GET /v1/status", "Host: "+host)
		expect(t, s, 403, "POST /v1/events", "Host: "+host, "Sec-Fetch-Site: same-origin")
	}
	s = guarded(t, security.Settings{API: security.API{AllowedHosts: []string{"Freshet.test"}}})
	expect(t, s, 200, "GET /v1/status", "Host: freshet.test:443")
	expect(t, s, 403, "GET /v1/status", "Host: other.test")
	expect(t, guarded(t, withTokens), 200, "GET /v1/status", "Host: any.test", bearer+reader)
}

// This tests the decision that Listen makes before it binds, so that the test never listens beyond loopback.
func TestBeyondLoopbackNeedsATokenOrConsent(t *testing.T) {
	for host, exposed := range map[string]bool{"": true, "0.0.0.0": true, "::": true, "192.0.2.1": true, "127.0.0.2": false, "::1": false} {
		for _, auth := range []security.Auth{{}, {Token: writer}, {ReadToken: reader}, {AllowAnonymous: true}} {
			_, err := newGuard(security.Settings{Auth: auth}, net.JoinHostPort(host, "8470"), net.ParseIP(host))
			if errors.Is(err, ErrExposed) != (exposed && auth == security.Auth{}) {
				t.Errorf("%q with %+v: %v", host, auth, err)
			}
		}
	}
}

func recallRequest(s *Server) *http.Request {
	r := httptest.NewRequest("GET", "http://"+s.guard.address+"/v1/recall?tag=food", nil)
	r.Header.Set("Authorization", "Bearer "+strings.Repeat("a", 64))
	return r
}

var admitting = map[string]security.Settings{"tokenless": {}, "token": {Auth: security.Auth{Token: writer, ReadToken: strings.Repeat("a", 64)}}}

func TestTheGuardAllocatesNothing(t *testing.T) {
	for name, settings := range admitting {
		s := guarded(t, settings)
		r := recallRequest(s)
		if n := testing.AllocsPerRun(100, func() { s.guard.admit(nil, r) }); n != 0 {
			t.Errorf("%s: %v allocations", name, n)
		}
	}
}

func BenchmarkGuard(b *testing.B) {
	for name, settings := range admitting {
		b.Run(name, func(b *testing.B) {
			s := guarded(b, settings)
			for r := recallRequest(s); b.Loop(); {
				s.guard.admit(nil, r)
			}
		})
	}
}
