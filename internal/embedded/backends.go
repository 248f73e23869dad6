package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"freshet/internal/embedded/boltarchive"
	"freshet/internal/embedded/broker"
	"freshet/internal/embedded/logstore"
	"freshet/internal/embedded/migrate"
	"freshet/internal/embedded/search"
	"freshet/internal/kafka"
	"freshet/sinks/archive"
	"freshet/sinks/index"
)

// Search returns the embedded index. The caller closes it before the directory.
func (d *Dir) Search(schema index.Schema) (index.Engine, error) {
	if !d.hosting {
		addr, err := d.find(roleIndex)
		return search.NewClient(addr, d.manifest.Secret, schema), err
	}
	engine, err := search.Open(filepath.Join(d.path, "index"), schema)
	if err != nil {
		return nil, err
	}
	if err := d.serve(roleIndex, search.Handler(engine, d.manifest.Secret)); err != nil {
		return nil, errors.Join(err, engine.Close())
	}
	return engine, nil
}

func archivePath(dataDir string) string { return filepath.Join(dataDir, "archive.db") }

// HasArchive reports whether the embedded archive has ever been opened in a data directory.
func HasArchive(dataDir string) bool {
	_, err := os.Stat(archivePath(dataDir))
	return err == nil
}

// Archive returns the embedded archive. The caller closes it before the directory.
func (d *Dir) Archive() (archive.Archive, error) {
	if !d.hosting {
		addr, err := d.find(roleArchive)
		return boltarchive.NewClient(addr, d.manifest.Secret), err
	}
	v, err := boltarchive.Open(archivePath(d.path))
	if err != nil {
		return nil, err
	}
	if err := d.serve(roleArchive, boltarchive.Handler(v, d.manifest.Secret)); err != nil {
		return nil, errors.Join(err, v.Close())
	}
	return v, nil
}

// serve offers a backend that has no network protocol of its own to the directory's other processes, over HTTP.
func (d *Dir) serve(role string, handler http.Handler) error {
	l, err := d.listen(role)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	go server.Serve(l) //nolint:errcheck // it returns only once it is closed
	d.closers = append(d.closers, server.Close)
	return nil
}

const user = "freshet"

func logPath(dataDir string) string { return filepath.Join(dataDir, "log") }

// Kafka points s at the embedded log, which acknowledges a write only once it is on disk.
func (d *Dir) Kafka(s *kafka.Settings) error {
	if d.hosting {
		if err := d.hostLog(); err != nil {
			return err
		}
	}
	addr, err := d.find(roleKafka)
	s.Brokers = []string{addr}
	s.Options = []kgo.Opt{kgo.SASL(plain.Auth{User: user, Pass: d.manifest.Secret}.AsMechanism())}
	return err
}

func (d *Dir) hostLog() error {
	if err := migrate.Run(logPath(d.path), slog.Default()); err != nil {
		return err
	}
	store, err := logstore.Open(logPath(d.path), time.Now)
	if err != nil {
		return fmt.Errorf("open the log in %s: %w", d.path, err)
	}
	l, err := d.listen(roleKafka)
	if err != nil {
		return errors.Join(err, store.Close())
	}
	ctx, stop := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		// After a failed write the state of the disk is unknown, and only the recovery at the next start can find it out.
		if err := broker.Serve(ctx, l, store, broker.Settings{User: user, Password: d.manifest.Secret, Log: slog.Default()}); err != nil {
			slog.Error("the embedded log cannot write to its disk; make room and start again", "error", err)
			os.Exit(1)
		}
	}()
	d.closers = append(d.closers, func() error {
		stop()
		<-done
		return store.Close()
	})
	return nil
}
