package search_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"freshet/internal/embedded/search"
	"freshet/internal/video"
	"freshet/sinks/index"
	"freshet/sinks/index/indextest"
)

func open(t testing.TB, dir string, schema index.Schema) *search.Index {
	t.Helper()
	x, err := search.Open(dir, schema)
	if err != nil {
		t.Fatal(err)
	}
	return x
}

func in(t *testing.T, dir string) indextest.Opener {
	return func(schema index.Schema) index.Engine { return open(t, dir, schema) }
}

func TestContract(t *testing.T) {
	indextest.Run(t, func(t *testing.T) indextest.Opener { return in(t, t.TempDir()) })
}

// firstFormat returns a directory with an empty index of format 1, which differs from a later one only in the manifest.
func firstFormat(t *testing.T) string {
	dir := t.TempDir()
	f := indextest.NewFixture(t, in(t, dir))
	target := f.Install()
	f.Must(f.Engine.Close())
	f.Must(os.WriteFile(filepath.Join(dir, "indices.json"), fmt.Appendf(nil, `{"indices":[{"name":%q,"id":%q,"format":1,"lineage":%q}],"serving":%[2]q}`,
		target.Name, target.ID, indextest.Schema().LogID), 0o600))
	return dir
}

func TestFirstFormat(t *testing.T) {
	search.FlushAfter(t, 5)
	indextest.RunFirstFormat(t, func(t *testing.T) indextest.Opener { return in(t, firstFormat(t)) })
}

// remote is a client that takes its server down with it.
type remote struct {
	*search.Index
	server *httptest.Server
	served *search.Index
}

func (r remote) Close() error {
	defer r.server.Close()
	return errors.Join(r.Index.Close(), r.served.Close())
}

// With few writes to a flush, this also runs the suite on documents that are in bleve.
func TestContractThroughClient(t *testing.T) {
	search.FlushAfter(t, 5)
	indextest.Run(t, func(t *testing.T) indextest.Opener {
		dir := t.TempDir()
		return func(schema index.Schema) index.Engine {
			x := open(t, dir, schema)
			server := httptest.NewServer(search.Handler(x, "token"))
			return remote{search.NewClient(server.Listener.Addr().String(), "token", schema), server, x}
		}
	})
}

func TestHandlerWantsItsToken(t *testing.T) {
	f := indextest.NewFixture(t, in(t, t.TempDir()))
	server := httptest.NewServer(search.Handler(f.Engine.(*search.Index), "token"))
	defer server.Close()
	for _, token := range []string{"", "other"} {
		if err := search.NewClient(server.Listener.Addr().String(), token, indextest.Schema()).Install(t.Context()); err == nil || !strings.Contains(err.Error(), "wrong token") {
			t.Errorf("token %q: %v", token, err)
		}
	}
	if targets := f.Targets(); len(targets) > 0 {
		t.Errorf("a refused call made %v", targets)
	}
}

func TestCloseDuringSearches(t *testing.T) {
	f := indextest.NewFixture(t, in(t, t.TempDir()))
	target := f.Install()
	f.Put(target, catalogue(200)...)
	var searching, ended sync.WaitGroup
	searching.Add(4)
	for range 4 {
		ended.Go(func() {
			_, err := f.Engine.Search(t.Context(), index.Query{Limit: 100})
			searching.Done()
			for err == nil {
				_, err = f.Engine.Search(t.Context(), index.Query{Limit: 100})
			}
			if !errors.Is(err, search.ErrClosed) {
				t.Errorf("Search: %v, want ErrClosed", err)
			}
		})
	}
	searching.Wait()
	f.Must(f.Engine.Close())
	ended.Wait()
	if _, err := f.Engine.Bulk(t.Context(), target, catalogue(1)); !errors.Is(err, search.ErrClosed) {
		t.Errorf("Bulk: %v, want ErrClosed", err)
	}
}

func TestOpen(t *testing.T) {
	dir := t.TempDir()
	f := indextest.NewFixture(t, in(t, dir))
	target := f.Install()
	refused := func(want string) {
		t.Helper()
		if _, err := search.Open(dir, indextest.Schema()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Open: %v, want %q", err, want)
		}
	}
	refused("another process")

	halfMade := filepath.Join(dir, "HALF.bleve")
	f.Must(os.Mkdir(halfMade, 0o750))
	f.Reopen(indextest.Schema())
	if _, err := os.Stat(halfMade); err == nil {
		t.Error("an unlisted index was kept")
	}
	f.Must(f.Engine.Close())

	f.Must(os.RemoveAll(filepath.Join(dir, target.ID+".bleve")))
	refused("delete the directory")

	path := filepath.Join(dir, "indices.json")
	manifest, err := os.ReadFile(path)
	f.Must(err)
	f.Must(os.WriteFile(path, []byte(strings.Replace(string(manifest), `"format":`, `"format":9`, 1)), 0o600))
	refused(target.Name + " has format 9")
}

const writerDir = "FRESHET_TEST_SEARCH_WRITER_DIR"

func TestMain(m *testing.M) {
	if dir := os.Getenv(writerDir); dir != "" {
		fmt.Println(writeUntilKilled(dir))
		os.Exit(1)
	}
	os.Exit(m.Run())
}

// writeUntilKilled rewrites a catalogue at ever greater versions, and prints each once it is acknowledged.
func writeUntilKilled(dir string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	x, err := search.Open(dir, indextest.Schema())
	if err != nil {
		return err
	}
	target, err := x.Create(ctx, "kill")
	for writes := catalogue(20); err == nil; {
		version := time.Now().UnixNano()
		for i := range writes {
			writes[i].Version = version
		}
		if _, err = x.Bulk(ctx, target, writes); err == nil {
			fmt.Println(version)
		}
	}
	return err
}

func TestAcknowledgedWritesSurviveKill(t *testing.T) {
	dir := t.TempDir()
	for _, batches := range []int{1, 4, 15} {
		writer := exec.Command(os.Args[0])
		writer.Env = append(os.Environ(), writerDir+"="+dir)
		stdout, err := writer.StdoutPipe()
		if err := errors.Join(err, writer.Start()); err != nil {
			t.Fatal(err)
		}
		var last string
		for lines, n := bufio.NewScanner(stdout), 1; lines.Scan(); n++ {
			if last = lines.Text(); n == batches {
				_ = writer.Process.Kill()
			}
		}
		_ = writer.Wait()
		acknowledged, err := strconv.ParseInt(last, 10, 64)
		if err != nil {
			t.Fatalf("the writer said %q", last)
		}

		f := indextest.NewFixture(t, in(t, dir))
		stored := f.Scan(f.Targets()[0])
		if len(stored) != 20 || slices.ContainsFunc(stored, func(s index.Stored) bool { return s.Version < acknowledged }) {
			t.Fatalf("%d documents survived, want 20 at version %d or more", len(stored), acknowledged)
		}
		f.Must(f.Engine.Close())
	}
}

func catalogue(n int) []index.Write {
	writes := make([]index.Write, n)
	for i := range writes {
		v := video.Video{
			ID: strconv.Itoa(i), AuthorID: strconv.Itoa(i / 3), Title: fmt.Sprint("Night market ", i),
			Tags: []string{strconv.Itoa(i % 40)}, PublishedAt: time.Unix(1650000000+int64(i), 0), DurationMS: 50_000,
		}
		totals := video.NewTotals(video.BuiltinCounters())
		for h, counts := range totals.Counts[:video.BuiltinHorizons] {
			for c := range counts {
				counts[c] = int64(i * (h + 1) % (997 - 100*c))
			}
		}
		writes[i] = index.Write{ID: v.ID, Routing: v.AuthorID, Version: 1, Body: index.AppendDocument(nil, &v, totals, index.DefaultPriors())}
	}
	return writes
}

// BenchmarkCatalogue uses as many videos as KuaiRand has.
func BenchmarkCatalogue(b *testing.B) {
	ctx, writes := b.Context(), catalogue(7583)
	x := open(b, b.TempDir(), indextest.Schema())
	defer func() { _ = x.Close() }()
	target, err := x.Create(ctx, "")
	if err := errors.Join(err, x.Swap(ctx, index.Target{}, target)); err != nil {
		b.Fatal(err)
	}
	for _, size := range []int{100, 1000} {
		b.Run(fmt.Sprint("write/batch=", size), func(b *testing.B) {
			for b.Loop() {
				for batch := range slices.Chunk(writes, size) {
					if _, err := x.Bulk(ctx, target, batch); err != nil {
						b.Fatal(err)
					}
				}
			}
		})
	}
	for name, q := range map[string]index.Query{
		"top100": {Sort: "click_7d", Limit: 100},
		"recent": {PublishedAfter: time.Unix(1650001000, 0), Limit: 100},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := x.Search(ctx, q); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
