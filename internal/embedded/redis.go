package embedded

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"freshet/internal/embedded/logstore"
	"freshet/internal/embedded/memredis"
	"freshet/internal/health"
	"freshet/sinks/redisconn"
	"freshet/sinks/shard"
)

// dumpEvery is how often the host checks whether the shards should be dumped.
const dumpEvery = 15 * time.Second

// hostUser is the host's own name in the embedded Redis. Until Publish, no other is let in: a process that has
// outlived the previous host connects at once, and must not see restored shards before they are withheld.
const hostUser = "host"

// Redis points s at the embedded Redis. It starts empty, and the workers rebuild it from the log, unless KeepShards is called.
func (d *Dir) Redis(s *redisconn.Settings) error {
	if d.hosting {
		l, err := d.listen(roleRedis)
		if err != nil {
			return err
		}
		d.redis = memredis.New()
		d.redis.AdmitOnly(hostUser)
		d.background(func(ctx context.Context) { d.redis.Serve(ctx, l, d.manifest.Secret) })
	}
	addr, err := d.find(roleRedis)
	*s = redisconn.Settings{Addrs: []string{addr}, Password: d.manifest.Secret, Prefix: s.Prefix}
	if d.hosting {
		s.Username = hostUser
	}
	return err
}

// background runs a loop until the directory is closed.
func (d *Dir) background(loop func(context.Context)) {
	stop := health.Background(context.Background(), loop)
	d.closers = append(d.closers, func() error { stop(); return nil })
}

// KeepShards restores the shards to the embedded Redis from their last dump, and has them dumped from time to time and
// when the directory is closed. A dump has the queues of the index, so a start writes only the documents that are out of date.
//
// A dump only saves work. The stats worker treats an old one as it treats a Redis that lost its latest writes, and
// replays the log from there. A dump that is damaged, or was made under another label, is ignored. KeepShards does nothing
// unless this process hosts the embedded Redis, and must be called before Publish.
func (d *Dir) KeepShards(ctx context.Context, store *shard.Store, prefix, label string, minFreeMiB int) error {
	if d.redis == nil {
		return nil
	}
	path, label := filepath.Join(d.path, "shards.dump"), prefix+" "+label
	d.redis.DumpOnly(prefix + ":{s")
	dump, err := os.ReadFile(path)
	if err == nil {
		err = d.redis.Restore(dump, label)
	}
	if err == nil {
		if err := withhold(ctx, store); err != nil {
			return fmt.Errorf("restore %s: %w; the file may be deleted", path, err)
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		slog.Info("rebuilding the shards from the log, and writing every document again", "ignored", path, "cause", err)
		// Under its own label it would later claim that documents are current which this run has rewritten.
		if err := logstore.ReplaceFile(path, nil); err != nil {
			return err
		}
	}
	d.background(func(ctx context.Context) {
		for running := true; running; {
			running = health.Sleep(ctx, dumpEvery)
			if running && !d.redis.DumpIsStale() {
				continue
			}
			dump := d.redis.Dump(label)
			err := d.Room(minFreeMiB + len(dump)>>20) // the reserve is for the input that has been acknowledged
			if err == nil {
				err = logstore.ReplaceFile(path, dump)
			}
			if err != nil {
				slog.Warn("the shards could not be dumped, so the next start will take longer", "error", err)
			}
		}
	})
	return nil
}

// withhold keeps restored shards from being served or indexed until the stats worker has caught up with the log.
// Otherwise a reader could see an older state after a crash than before it.
func withhold(ctx context.Context, store *shard.Store) error {
	for _, n := range store.All() {
		w := store.Writer(n)
		head, _, err := w.Load(ctx)
		if err == nil && head.Phase.Servable() {
			head.Phase = shard.Rebuilding
			err = w.Write(ctx, head, nil, &shard.Batch{})
		}
		if err != nil && !errors.Is(err, shard.ErrDamaged) { // the stats worker rebuilds a damaged shard
			return err
		}
	}
	return nil
}
