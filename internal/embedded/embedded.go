// Package embedded runs, inside the process, the backends that the configuration gives no address for.
//
// The first process to lock a data directory is its host, and runs the backends. They listen on loopback behind a random
// secret. The host writes the addresses and the secret to a manifest in the directory, where other processes find them.
package embedded

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"freshet/internal/embedded/logstore"
	"freshet/internal/embedded/memredis"
	"freshet/internal/health"
	"freshet/internal/wire"
)

// format is the version of the data directory's layout and of its manifest, which every process reads. The log, the indices
// and the archive each have a version of their own, which only the host reads.
const format = 1

// The names under which the manifest lists the backends' addresses.
const roleKafka, roleRedis, roleIndex, roleArchive = "kafka", "redis", "index", "archive"

// Mode says whether a process may host.
type Mode int

// The modes.
const (
	// Stay hosts the directory if no other process does, and lets others use the backends.
	Stay Mode = iota
	// Brief is for a short command. It hosts the directory if no other process does, and others wait until it exits.
	Brief
	// Visit only joins a running host.
	Visit
)

// ErrNotRunning means that no process hosts the data directory.
var ErrNotRunning = errors.New("freshet is not running")

// manifest is the content of embedded.json, by which processes find the host.
type manifest struct {
	Format int               `json:"format"`
	Secret string            `json:"secret"`
	Addrs  map[string]string `json:"addrs"`
}

// Dir is an open data directory.
type Dir struct {
	path     string
	manifest manifest
	hosting  bool
	// redis is set if this process hosts the embedded Redis.
	redis   *memredis.DB
	closers []func() error
}

// Open hosts the directory or joins its host. Then each backend is started, or found, by its own method.
// A host calls Publish once it has started them all.
func Open(ctx context.Context, path string, mode Mode) (*Dir, error) {
	d := &Dir{path: path}
	notRunning := fmt.Errorf("%w in %s: start it with `freshet run`, or give the same data_dir", ErrNotRunning, path)
	if _, err := os.Stat(path); mode == Visit && err != nil {
		return nil, notRunning
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("data_dir: %w", err)
	}
	// The host holds "lock" throughout, and "ready" while others may use its backends.
	lock, ready := flock.New(filepath.Join(path, "lock")), flock.New(filepath.Join(path, "ready"))
	for {
		unpublished, err := ready.TryRLock()
		if err != nil {
			return nil, fmt.Errorf("data_dir: %w", err)
		}
		if !unpublished {
			return d, d.readManifest()
		}
		if err := ready.Unlock(); err != nil {
			return nil, err
		}
		d.hosting, err = lock.TryLock()
		if err != nil {
			return nil, fmt.Errorf("data_dir: %w", err)
		}
		if d.hosting {
			break
		}
		if !health.Sleep(ctx, 50*time.Millisecond) {
			return nil, fmt.Errorf("another process is using %s: %w", path, ctx.Err())
		}
	}
	d.closers = append(d.closers, lock.Unlock)
	err := d.readManifest()
	if errors.Is(err, fs.ErrNotExist) {
		d.manifest = manifest{Format: format, Secret: rand.Text(), Addrs: map[string]string{}}
		err = d.writeManifest()
	}
	if mode == Visit {
		err = notRunning
	}
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func (d *Dir) manifestPath() string { return filepath.Join(d.path, "embedded.json") }

func (d *Dir) readManifest() error {
	data, err := os.ReadFile(d.manifestPath())
	if err != nil {
		return err
	}
	// A later release's manifest may have any shape, and must not be called damaged: deleting it would let this release open
	// the later one's data.
	if err := json.Unmarshal(data, &d.manifest); d.manifest.Format <= format && (err != nil || d.manifest.Addrs == nil) {
		return fmt.Errorf("%s is damaged: stop Freshet and delete that file, which holds no data", d.manifestPath())
	}
	return wire.CheckFormat("the data directory "+d.path, d.manifest.Format, format)
}

func (d *Dir) writeManifest() error {
	data, err := json.Marshal(d.manifest)
	if err != nil {
		return err
	}
	return logstore.ReplaceFile(d.manifestPath(), data)
}

// Publish lets other processes use the backends that this one hosts.
func (d *Dir) Publish() error {
	if !d.hosting {
		return nil
	}
	if err := d.writeManifest(); err != nil {
		return err
	}
	if d.redis != nil {
		d.redis.AdmitOnly("")
	}
	ready := flock.New(filepath.Join(d.path, "ready"))
	d.closers = append(d.closers, ready.Unlock)
	return ready.Lock()
}

// Close stops what this process hosts.
func (d *Dir) Close() (err error) {
	for _, closer := range slices.Backward(d.closers) {
		err = errors.Join(err, closer())
	}
	d.closers = nil
	return err
}

// find returns the address at which the host serves a backend.
func (d *Dir) find(role string) (string, error) {
	if addr := d.manifest.Addrs[role]; addr != "" {
		return addr, nil
	}
	return "", fmt.Errorf("the process that runs in %s has no embedded %s: give this one the same settings", d.path, role)
}

// listen reuses the backend's last port if it can, so that other processes can reconnect after the host restarts.
func (d *Dir) listen(role string) (l net.Listener, err error) {
	if last := d.manifest.Addrs[role]; last != "" {
		l, err = net.Listen("tcp", last)
	}
	if l == nil {
		l, err = net.Listen("tcp", "127.0.0.1:0")
	}
	if err != nil {
		return nil, fmt.Errorf("embedded %s: %w", role, err)
	}
	d.manifest.Addrs[role] = l.Addr().String()
	return l, nil
}
