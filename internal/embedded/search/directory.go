package search

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/gofrs/flock"

	"freshet/internal/embedded/logstore"
	"freshet/sinks/index"
)

// alias starts the name of every index.
const alias = "videos"

// ErrClosed is what every method returns after Close.
var ErrClosed = errors.New("the embedded index is closed")

// directory holds the indices that this process has open, and answers the calls to them.
type directory struct {
	path   string
	schema index.Schema
	lock   *flock.Flock

	// mu is held shared while a store is in use, because closing one unmaps its files,
	// and exclusively to change the fields below.
	mu       sync.RWMutex
	closed   bool
	manifest manifest
	stores   map[string]*store // by id
}

// Open opens the indices in dir, which it creates if need be and which must hold nothing else.
// It fails if another Index has dir open, in any process.
func Open(dir string, schema index.Schema) (*Index, error) {
	d := &directory{path: dir, schema: schema, lock: flock.New(filepath.Join(dir, "lock")), stores: map[string]*store{}}
	if err := d.open(); err != nil {
		return nil, fmt.Errorf("open the index in %s: %w", dir, errors.Join(err, d.close()))
	}
	return &Index{d.answer, d.close}, nil
}

func (d *directory) open() error {
	if err := os.MkdirAll(d.path, 0o750); err != nil {
		return err
	}
	locked, err := d.lock.TryLock()
	if err != nil {
		return err
	}
	if !locked {
		return errors.New("another process has it open")
	}
	if d.manifest, err = readManifest(d.path); err != nil {
		return err
	}
	for _, e := range d.manifest.Indices {
		if err := index.CheckFormat(e.Name, e.Format); err != nil {
			return err
		}
		s, err := openStore(storePath(d.path, e.ID), e.Layout)
		if err != nil {
			return fmt.Errorf("index %s: %w; delete the directory to have it rebuilt", e.Name, err)
		}
		d.stores[e.ID] = s
	}
	return d.manifest.removeUnlisted(d.path)
}

func (d *directory) close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return nil
	}
	d.closed = true
	var errs []error
	for _, s := range d.stores {
		errs = append(errs, s.close())
	}
	return errors.Join(append(errs, d.lock.Unlock())...)
}

// answer runs one call. The methods that it calls rely on the lock that it holds.
func (d *directory) answer(ctx context.Context, c call) (r reply, err error) {
	lock := d.mu.RLocker()
	if slices.Contains([]string{"install", "create", "swap", "drop"}, c.Method) {
		lock = &d.mu // these change the manifest
	}
	lock.Lock()
	defer lock.Unlock()
	if d.closed {
		return r, ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return r, err
	}
	schema := *cmp.Or(c.Schema, &d.schema)
	switch c.Method {
	case "install":
		if len(d.manifest.Indices) == 0 {
			_, err = d.create("", true, schema)
		}
	case "create":
		r.Target, err = d.create(c.Name, false, schema)
	case "swap":
		err = d.swap(c.From, c.Target)
	case "drop":
		err = d.drop(c.Target)
	case "targets":
		r.Targets = d.targets(schema)
	case "bulk":
		r.Outcomes = d.bulk(c.Target, c.Writes)
	case "refresh":
		_, err = d.store(c.Target)
	case methodFind, methodFirstSearch:
		r.Result, err = d.search(ctx, c.Query, schema)
	case "scan":
		r.Page, err = d.page(ctx, c.Target, c.After)
	case methodOutdated:
		r.IDs, err = d.outdated(ctx, c.Target, schema)
	case "fetch":
		r.Page, err = d.fetch(ctx, c.Target, c.Keys)
	default:
		err = fmt.Errorf("unknown method %q", c.Method)
	}
	return r, err
}

func (d *directory) store(t index.Target) (*store, error) {
	s, ok := d.stores[t.ID]
	if !ok {
		return nil, fmt.Errorf("index %s no longer exists: %w", t.Name, index.ErrNoIndex)
	}
	return s, nil
}

func (d *directory) targets(schema index.Schema) []index.Target {
	var targets []index.Target
	for _, e := range d.manifest.Indices {
		targets = append(targets, index.Target{
			Name: e.Name, ID: e.ID, Serving: e.ID == d.manifest.Serving, Foreign: e.LogID != d.schema.LogID, Lacks: e.Lacks(schema),
			Unshaped: !d.stores[e.ID].shaped.Load(),
		})
	}
	return targets
}

func (d *directory) create(name string, serving bool, schema index.Schema) (index.Target, error) {
	existing := d.targets(schema)
	name, err := index.NewName(alias, name, existing)
	if err != nil {
		return index.Target{}, err
	}
	if t, ok := index.Named(existing, name); ok {
		return t, nil
	}
	e := entry{Name: name, ID: rand.Text(), LogID: d.schema.LogID, Layout: schema.Layout()}
	s, err := createStore(storePath(d.path, e.ID), e.Layout)
	if err != nil {
		return index.Target{}, fmt.Errorf("create index %s: %w", name, err)
	}
	next := d.manifest
	next.Indices = append(slices.Clone(next.Indices), e)
	if serving {
		next.Serving = e.ID
	}
	if err := d.commit(next); err != nil {
		return index.Target{}, fmt.Errorf("create index %s: %w", name, errors.Join(err, s.close()))
	}
	d.stores[e.ID] = s
	return index.Target{Name: name, ID: e.ID, Serving: serving, Unshaped: true}, nil
}

func (d *directory) swap(from, to index.Target) (err error) {
	defer index.Wrap(&err, "swap to index", to.Name)
	if err := index.CheckSwap(d.targets(d.schema), from, to); err != nil {
		return err
	}
	return d.commit(manifest{Indices: d.manifest.Indices, Serving: to.ID})
}

func (d *directory) drop(t index.Target) (err error) {
	defer index.Wrap(&err, "drop index", t.Name)
	if exists, err := index.CheckDrop(d.targets(d.schema), t); err != nil || !exists {
		return err
	}
	next := d.manifest
	next.Indices = slices.DeleteFunc(slices.Clone(next.Indices), func(e entry) bool { return e.ID == t.ID })
	if err := d.commit(next); err != nil {
		return err
	}
	defer delete(d.stores, t.ID)
	return errors.Join(d.stores[t.ID].bleve.Close(), os.RemoveAll(storePath(d.path, t.ID)))
}

// commit replaces the manifest, first on disk and then in memory.
func (d *directory) commit(next manifest) error {
	data, _ := json.Marshal(next) // numbers and strings always marshal
	if err := logstore.ReplaceFile(filepath.Join(d.path, manifestFile), append(data, '\n')); err != nil {
		return err
	}
	d.manifest = next
	return nil
}
