package boltarchive

import (
	"errors"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"

	"freshet/internal/video"
	"freshet/internal/wire"
	"freshet/sinks/archive"
	"freshet/sinks/archive/archivetest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string) *Archive {
	a, err := Open(filepath.Join(dir, "archive.db"))
	check(t, err)
	t.Cleanup(func() { _ = a.Close() })
	return a
}

func TestContract(t *testing.T) { archivetest.Run(t, open(t, t.TempDir())) }

func TestContractFromAnotherProcess(t *testing.T) {
	server := httptest.NewServer(Handler(open(t, t.TempDir()), "secret"))
	defer server.Close()
	addr := server.Listener.Addr().String()
	archivetest.Run(t, NewClient(addr, "secret"))
	if err := archivetest.Ping(t.Context(), NewClient(addr, "guess")); err == nil || !strings.Contains(err.Error(), "401") {
		t.Errorf("a wrong token gave %v", err)
	}
}

func TestReopening(t *testing.T) {
	dir := t.TempDir()
	a, w := open(t, dir), video.Watch{VideoID: "v", PositionMS: 900, TS: 20}
	check(t, a.Put(t.Context(), []archive.Entry{{User: "u", Watch: w}}))
	check(t, a.Erase(t.Context(), "u", 10))
	check(t, a.Close())

	a = open(t, dir)
	if h, err := a.Load(t.Context(), "u", video.Everything, 0); err != nil || h.ErasedAt != 10 || len(h.Watches) != 1 || h.Watches[0] != w {
		t.Errorf("got %+v, %v", h, err)
	}
	check(t, a.db.Update(func(tx *bolt.Tx) error { return tx.Bucket(metaBucket).Put(formatKey, []byte("2")) }))
	check(t, a.Close())

	if _, err := Open(filepath.Join(dir, "archive.db")); !errors.As(err, new(*wire.NewerError)) {
		t.Errorf("a later release's file gave %v", err)
	}
}
