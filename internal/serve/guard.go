package serve

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"

	"freshet/internal/serve/security"
)

// access is what a request may do.
type access int

const (
	anonymous access = iota
	readOnly
	full
)

// token is kept as a digest, so that comparing it takes the same time whatever was sent.
type token struct {
	digest [sha256.Size]byte
	grants access
}

// guard decides which requests reach the routes. It lists the few paths that need no token, so a new route is protected by
// default.
type guard struct {
	tokens  []token
	origins *http.CrossOriginProtection
	// hosts, unless nil, are the only Host names that are accepted, besides IP addresses and localhost.
	hosts []string
	// address is the listener's own. Nearly every request to a loopback server has it as its Host.
	address string
}

// ErrExposed is returned when the API would listen beyond loopback without a token.
var ErrExposed = errors.New("other machines could read and change everything: set auth.token, or auth.allow_anonymous if something else guards the port")

// newGuard returns the guard for a listener on address, which resolves to ip.
func newGuard(s security.Settings, address string, ip net.IP) (*guard, error) {
	origins, err := s.Origins()
	if err != nil {
		return nil, err
	}
	g := &guard{origins: origins}
	g.grant(full, s.Auth.Token)
	g.grant(readOnly, s.Auth.ReadToken)
	tokenless := len(g.tokens) == 0
	switch {
	case ip.IsLoopback():
	case tokenless && !s.Auth.AllowAnonymous:
		return nil, fmt.Errorf("listen is %s, so %w", address, ErrExposed)
	case tokenless:
		slog.Warn("whoever reaches this address can read and change everything", "listen", address)
	case s.Auth.HasShortToken():
		slog.Warn("a token is short enough to guess; make one with `openssl rand -hex 32`")
	}
	if tokenless && ip.IsLoopback() || len(s.API.AllowedHosts) > 0 {
		own, _, _ := net.SplitHostPort(address)
		for _, host := range append([]string{own}, s.API.AllowedHosts...) {
			g.hosts = append(g.hosts, canonicalHost(host))
		}
	}
	return g, nil
}

func (g *guard) grant(level access, list string) {
	for text := range strings.FieldsSeq(list) {
		g.tokens = append(g.tokens, token{sha256.Sum256([]byte(text)), level})
	}
}

// admit reports whether a request may go on. If not, it has sent the error reply.
func (g *guard) admit(w http.ResponseWriter, r *http.Request) bool {
	reads := onlyReads(r)
	switch level := g.access(r); {
	case !g.allowsHost(r.Host):
		writeError(w, http.StatusForbidden, "this server does not answer under that host name; list it in api.allowed_hosts")
	case level == anonymous && (!reads || !isOpen(r.URL)):
		w.Header().Set("WWW-Authenticate", `Bearer realm="freshet"`)
		writeError(w, http.StatusUnauthorized, "the token is missing or wrong; send the header Authorization: Bearer TOKEN")
	case level == readOnly && (!reads || strings.HasPrefix(r.URL.Path, "/debug/")):
		writeError(w, http.StatusForbidden, "this token only reads; writes and profiles need auth.token")
	// The origin is checked even with a token, since a proxy may add the token to whatever the operator's browser sends.
	case !reads && g.origins.Check(r) != nil:
		writeError(w, http.StatusForbidden, "a page of another site may not write here; if it is yours, list it in api.trusted_origins")
	default:
		return true
	}
	return false
}

// onlyReads reports whether a request changes nothing. Recall and features use POST only to carry what they are asked.
func onlyReads(r *http.Request) bool {
	return r.Method == http.MethodGet || r.Method == http.MethodHead ||
		r.Method == http.MethodPost && r.URL.RawPath == "" && (r.URL.Path == "/v1/recall" || r.URL.Path == "/v1/features")
}

func (g *guard) access(r *http.Request) access {
	if len(g.tokens) == 0 {
		return full
	}
	lines := r.Header["Authorization"]
	if len(lines) != 1 {
		return anonymous
	}
	scheme, text, _ := strings.Cut(lines[0], " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return anonymous
	}
	var onStack [128]byte // a conversion would allocate
	digest, level := sha256.Sum256(append(onStack[:0], strings.TrimLeft(text, " ")...)), int(anonymous)
	for i := range g.tokens {
		t := &g.tokens[i]
		level = subtle.ConstantTimeSelect(subtle.ConstantTimeCompare(digest[:], t.digest[:]), int(t.grants), level)
	}
	return access(level)
}

// isOpen reports whether a path is a probe or one of the dashboard's files, which hold no data. It accepts only clean,
// unescaped paths, so that it cannot read a path differently from the router.
func isOpen(u *url.URL) bool {
	p := u.Path
	return u.RawPath == "" && (p == "/healthz" || p == "/readyz" || p == "/" || strings.HasPrefix(p, "/assets/") && path.Clean(p) == p)
}

// allowsHost blocks DNS rebinding, where a hostile site points its own name at this machine. The browser then sees no
// cross-origin request, and only the Host header shows the attack. An IP address cannot be rebound.
func (g *guard) allowsHost(host string) bool {
	if g.hosts == nil || host == g.address || host == "" {
		return true
	}
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	host = canonicalHost(host)
	if host == "localhost" || slices.Contains(g.hosts, host) {
		return true
	}
	_, err := netip.ParseAddr(strings.Trim(host, "[]"))
	return err == nil
}

func canonicalHost(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }
