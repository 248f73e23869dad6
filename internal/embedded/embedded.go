// Package embedded runs, inside the process, the backends that the configuration gives no address for.
//
// The first process to lock a data directory hosts them. They listen on loopback behind a random
// secret, and both are noted in the directory, so that other commands and workers can find them.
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

	"freshet/internal/health"
	"freshet/internal/wire"
)

// format is that of the data directory's layout and of its note, which guests read too.
// The log, the indices and the archive each have a format of their own, which only a host reads.
const format = 1

// Role is a backend's job.
type Role string

// The roles.
const (
	Log   Role = "kafka"
	Hot   Role = "redis"
	Index Role = "index"
)

// Mode says whether a process may host.
type Mode int

// The modes.
const (
	// Stay hosts if no one does, for others too.
	Stay Mode = iota
	// Brief hosts if no one does, but only for itself: it will soon exit, so others wait for it.
	Brief
	// Visit never hosts.
	Visit
)

// ErrNotRunning means that no process hosts the data directory.
var ErrNotRunning = errors.New("freshet is not running")

// note is the file by which processes find the host.
type note struct {
	Format int             `json:"format"`
	Secret string          `json:"secret"`
	Addrs  map[Role]string `json:"addrs"`
}

// Dir is an open data directory.
type Dir struct {
	path    string
	note    note
	hosting bool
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
			return d, d.readNote()
		}
		if err := ready.Unlock(); err != nil {
			return nil, err
		}
		if d.hosting, err = lock.TryLock(); err != nil {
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
	err := d.readNote()
	if errors.Is(err, fs.ErrNotExist) {
		d.note = note{Format: format, Secret: rand.Text(), Addrs: map[Role]string{}}
		err = d.writeNote()
	}
	if mode == Visit {
		err = notRunning
	}
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func (d *Dir) notePath() string { return filepath.Join(d.path, "embedded.json") }

func (d *Dir) readNote() error {
	data, err := os.ReadFile(d.notePath())
	if err != nil {
		return err
	}
	// A later release's note may have any shape. Deleting it would let this one open that release's data.
	if err := json.Unmarshal(data, &d.note); d.note.Format <= format && (err != nil || d.note.Addrs == nil) {
		return fmt.Errorf("%s is damaged: stop Freshet and delete that file, which holds no data", d.notePath())
	}
	return wire.CheckFormat("the data directory "+d.path, d.note.Format, format)
}

func (d *Dir) writeNote() error {
	data, err := json.Marshal(d.note)
	if err != nil {
		return err
	}
	f, err := os.OpenFile(d.notePath()+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), d.notePath())
}

// Publish lets other processes use the backends that this one hosts.
func (d *Dir) Publish() error {
	if !d.hosting {
		return nil
	}
	if err := d.writeNote(); err != nil {
		return err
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

// find returns where the host has a backend.
func (d *Dir) find(role Role) (string, error) {
	if addr := d.note.Addrs[role]; addr != "" {
		return addr, nil
	}
	return "", fmt.Errorf("the process that runs in %s has no embedded %s: give this one the same settings", d.path, role)
}

// listen takes the port that the role last had if it can, so that workers outlive a restart of their host.
func (d *Dir) listen(role Role) (l net.Listener, err error) {
	if last := d.note.Addrs[role]; last != "" {
		l, err = net.Listen("tcp", last)
	}
	if l == nil {
		l, err = net.Listen("tcp", "127.0.0.1:0")
	}
	if err != nil {
		return nil, fmt.Errorf("embedded %s: %w", role, err)
	}
	d.note.Addrs[role] = l.Addr().String()
	return l, nil
}
