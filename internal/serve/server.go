// Package serve is Freshet's HTTP API.
package serve

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"freshet/internal/health"
	"freshet/internal/ops/metrics"
	"freshet/internal/serve/dashboard"
	"freshet/internal/serve/security"
)

// shutdownGrace is how long requests in flight may take once the process is told to stop.
const shutdownGrace = 5 * time.Second

// Server answers probes from the moment that the process starts, and the rest once its backends are open.
type Server struct {
	board *health.Board
	// writable returns an error while writes must be refused, such as when the disk is nearly full.
	writable func() error
	routes   atomic.Pointer[http.ServeMux]
	// guard is set by Listen.
	guard *guard
}

// NewServer returns a server that is not ready until Mount is called.
func NewServer(board *health.Board, writable func() error) *Server {
	s := &Server{board: board, writable: writable}
	starting := func(context.Context) error { return errors.New("freshet is starting") }
	mux := s.probes(starting)
	mux.Handle("/", handler(func(_ http.ResponseWriter, r *http.Request) error { return s.unready(r.Context(), starting) }))
	dashboard.Files{}.Register(mux) // the dashboard shows what the process is waiting for
	s.routes.Store(mux)
	return s
}

// Routes is a group of routes.
type Routes interface {
	Register(mux *http.ServeMux)
}

// Mount starts serving the routes. /readyz succeeds while the process has no problem and ready returns nil.
func (s *Server) Mount(ready func(context.Context) error, groups ...Routes) {
	mux := s.probes(ready)
	mux.HandleFunc("GET /openapi.yaml", describeAPI)
	for _, group := range groups {
		group.Register(mux)
	}
	s.routes.Store(mux)
}

// Router returns the routes that are served now.
func (s *Server) Router() *http.ServeMux { return s.routes.Load() }

func (s *Server) probes(ready func(context.Context) error) *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("GET /healthz", handler(func(w http.ResponseWriter, _ *http.Request) error {
		return reply(w, map[string]string{"status": "alive"})
	}))
	mux.Handle("GET /readyz", handler(func(w http.ResponseWriter, r *http.Request) error {
		switch err := s.unready(r.Context(), ready); {
		case err == nil:
			return reply(w, map[string]string{"status": "ready"})
		case s.guard != nil && s.guard.access(r) == anonymous: // the reason can name hosts, topics and tables
			return errors.New("not ready; send a token to be told why")
		default:
			return err
		}
	}))
	return mux
}

// unready returns the first reason why the process is not ready.
func (s *Server) unready(ctx context.Context, ready func(context.Context) error) error {
	if problems := s.board.Problems(); len(problems) > 0 {
		// A backend's error may already begin with its name.
		worker := problems[0].Worker + ": "
		return errors.New(worker + strings.TrimPrefix(problems[0].Reason, worker))
	}
	return cmp.Or(s.writable(), ready(ctx))
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w = discardUnread(w, r)
	if s.guard != nil && !s.guard.admit(w, r) {
		return
	}
	// A DELETE is allowed even then, because it is small and may be needed to take a video down.
	if r.Method == http.MethodPost && !onlyReads(r) || r.Method == http.MethodPut {
		if err := s.writable(); err != nil {
			writeError(w, http.StatusInsufficientStorage, err.Error())
			return
		}
	}
	markIDs(r.URL)
	s.routes.Load().ServeHTTP(&jsonErrors{ResponseWriter: w, request: r}, r)
}

// Listen returns the listener to give to Run, and makes the server check each request's token, host and origin. An unsafe
// address is refused before it is bound.
func (s *Server) Listen(address string, settings security.Settings) (net.Listener, error) {
	at, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("listen: %w", err)
	}
	g, err := newGuard(settings, address, at.IP)
	if err != nil {
		return nil, err
	}
	config, err := settings.API.TLS.Config()
	if err != nil {
		return nil, fmt.Errorf("api.%w", err)
	}
	l, err := net.ListenTCP("tcp", at)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	g.address, s.guard = l.Addr().String(), g
	if config == nil {
		return l, nil
	}
	config.NextProtos = []string{"h2", "http/1.1"}
	return tls.NewListener(l, config), nil
}

// Run serves until ctx ends, and then lets requests in flight finish.
func (s *Server) Run(ctx context.Context, l net.Listener) error {
	server := &http.Server{
		Handler:           metrics.Instrument(s),
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       2 * time.Minute,
		WriteTimeout:      3 * time.Minute,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    256 << 10,
		HTTP2:             http2Config(),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(l) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	ctx, cancel := health.Grace(ctx, shutdownGrace)
	defer cancel()
	if server.Shutdown(ctx) != nil {
		return server.Close()
	}
	return nil
}
