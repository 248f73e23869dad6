package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"freshet/configs"
	"freshet/internal/embedded"
	"freshet/internal/ops/status"
	"freshet/internal/serve"
	"freshet/internal/serve/security"
)

func newRunCommand() *cobra.Command {
	known := namesOf(allWorkers(new(configs.Defaults())))
	cmd := &cobra.Command{
		Use:   "run [WORKER...]",
		Short: "Run the named workers, or all: " + strings.Join(known, " "),
		// ValidArgs would complete only the first name.
		ValidArgsFunction: func(_ *cobra.Command, named []string, start string) ([]string, cobra.ShellCompDirective) {
			unfit := func(name string) bool { return slices.Contains(named, name) || !strings.HasPrefix(name, start) }
			return slices.DeleteFunc(slices.Clone(known), unfit), cobra.ShellCompDirectiveNoFileComp
		},
		RunE: withBackends(embedded.Stay, func(cmd *cobra.Command, b *backends, names []string) error {
			picked, err := pickWorkers(b.config, names)
			if err != nil {
				return err
			}
			if b.config.MySQL.DSN == "" && !slices.Equal(b.config.MySQL.Tables, configs.Defaults().MySQL.Tables) {
				return errors.New("mysql.tables is set and mysql.dsn is not, so no table would be read; set FRESHET_MYSQL_DSN")
			}
			return (&process{backends: b, workers: picked}).run(cmd.Context())
		}),
	}
	settingFlag(cmd.Flags(), "window.accept_gaps", "accept-gaps", "go on past events that Kafka deleted before they were counted").NoOptDefVal = "true"
	settingFlag(cmd.Flags(), "pprof", "pprof", "serve Go's profiles under /debug/pprof/").NoOptDefVal = "true"
	return cmd
}

// process is one `freshet run`.
type process struct {
	*backends
	workers []worker
	// opened, if set, is called once the backends are open and before any worker starts.
	opened func(ctx context.Context) error

	server *serve.Server
}

// run returns when ctx ends or every worker has stopped. A worker that stops leaves the others
// running, and says why in the log, the status and /readyz.
func (p *process) run(parent context.Context) error {
	releaseStartupPages()
	b := p.backends
	var background sync.WaitGroup
	defer background.Wait()
	ctx, cancel := context.WithCancelCause(parent)
	defer cancel(nil)

	hasRoutes := slices.ContainsFunc(p.workers, func(w worker) bool { return w.routes != nil })
	server := serve.NewServer(b.board, b.writable)
	p.server = server
	if listener, err := server.Listen(p.config.Listen, security.Settings{Auth: p.config.Auth, API: p.config.API}); err == nil {
		p.config.Listen = listener.Addr().String()
		background.Go(func() { cancel(server.Run(ctx, listener)) })
	} else if hasRoutes || errors.Is(err, serve.ErrExposed) {
		return err
	} else {
		slog.Warn("running without probes", "error", err)
	}

	names := namesOf(p.workers)
	b.usesHistory = slices.ContainsFunc(p.workers, func(w worker) bool { return w.usesHistory })
	instance, release, err := embedded.Instance(p.config.DataDir, names)
	if err != nil {
		slog.Warn("data_dir is not writable, so a restart after a crash waits for kafka.session_timeout", "error", err)
	} else {
		p.config.Kafka.Instance, b.closers = instance, append(b.closers, release)
	}
	if err = b.open(ctx); err == nil && p.opened != nil {
		err = p.opened(ctx)
	}
	if parent.Err() != nil {
		return nil
	} else if err != nil {
		return err
	}

	observer := b.observer()
	routes, err := b.operatorRoutes(ctx, observer, background.Go)
	if err != nil {
		return err
	}
	for _, w := range p.workers {
		if w.Off || w.routes == nil {
			continue
		}
		api, err := w.routes(b, ctx, background.Go)
		if parent.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		routes = append(routes, api...)
	}
	server.Mount(func(ctx context.Context) error { return observer.Ready(ctx, names) }, routes...)
	host, _ := os.Hostname() // the name is only shown to operators
	self := status.Process{ID: cmp.Or(instance, rand.Text()), Host: host, PID: os.Getpid(), Workers: names, Started: time.Now().UTC()}
	self.Features = observer.Features
	// The process stays listed until its workers have given up their partitions.
	listed, unlist := context.WithCancel(context.WithoutCancel(ctx))
	defer unlist()
	background.Go(func() { observer.Fleet.Announce(listed, self, b.board, b.log.Owned) })
	background.Go(func() { observer.ReportKafka(ctx, names, b.board.For("kafka")) })
	slog.Info("running", "workers", strings.Join(names, ","), "listen", p.config.Listen)

	releaseStartupPages() // again, for those that opening the backends has touched

	errs := make([]error, len(p.workers))
	var running sync.WaitGroup
	for i, w := range p.workers {
		if w.Off || w.run == nil {
			running.Go(func() { <-ctx.Done() }) // the process stays up, and keeps answering its routes
		} else {
			running.Go(func() { errs[i] = w.run(b, ctx) })
		}
	}
	running.Wait()
	if parent.Err() == nil {
		errs = append(errs, context.Cause(ctx))
	}
	return errors.Join(errs...)
}
