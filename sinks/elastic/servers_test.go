//go:build servers

package elastic_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"

	"freshet/internal/testing/formats"
	"freshet/internal/video"
	"freshet/sinks/elastic"
	"freshet/sinks/index"
	"freshet/sinks/index/indextest"
)

func onEachServer(t *testing.T, test func(t *testing.T, address string)) {
	for _, name := range []string{"elasticsearch", "opensearch"} {
		t.Run(name, func(t *testing.T) {
			variable := "FRESHET_TEST_" + strings.ToUpper(name)
			address := os.Getenv(variable)
			if address == "" {
				t.Fatalf(`%s is not set: start the servers, then eval "$(scripts/servers env)"`, variable)
			}
			test(t, address)
		})
	}
}

// deployment is an alias of one test's own, removed with all its indices when the test ends.
type deployment struct {
	t *testing.T
	elastic.Settings
	// before, if set, sees each of the engine's requests, and may answer it in the server's place.
	before func(*http.Request) *http.Response
}

func newDeployment(t *testing.T, address, alias string) *deployment {
	d := &deployment{t: t, Settings: elastic.Defaults()}
	if alias == "" {
		alias = "test-" + strings.ToLower(rand.Text()[:12])
	}
	d.Addresses, d.Alias, d.Shards, d.Replicas, d.Transport = []string{address}, alias, 3, 0, d
	t.Cleanup(func() {
		var indices map[string]any
		d.get("/"+alias+"*/_alias?expand_wildcards=all", &indices)
		for name := range indices {
			d.call("DELETE", "/"+name, "")
		}
		d.try("DELETE", "/_index_template/"+alias, "")
	})
	return d
}

func (d *deployment) RoundTrip(r *http.Request) (*http.Response, error) {
	if d.before != nil {
		if response := d.before(r); response != nil {
			return response, nil
		}
	}
	return http.DefaultTransport.RoundTrip(r)
}

func (d *deployment) open(schema index.Schema) index.Engine {
	x, err := elastic.New(d.Settings, schema)
	if err != nil {
		d.t.Fatal(err)
	}
	return x
}

func (d *deployment) try(method, path, body string) (int, []byte) {
	d.t.Helper()
	request, err := http.NewRequestWithContext(context.Background(), method, d.Addresses[0]+path, strings.NewReader(body))
	if err != nil {
		d.t.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		d.t.Fatal(err)
	}
	data, err := io.ReadAll(response.Body)
	if err := errors.Join(err, response.Body.Close()); err != nil {
		d.t.Fatal(err)
	}
	return response.StatusCode, data
}

// call does what an operator would with curl.
func (d *deployment) call(method, path, body string) []byte {
	d.t.Helper()
	status, data := d.try(method, path, body)
	if status >= 300 {
		d.t.Fatalf("%s %s: %d %s", method, path, status, data)
	}
	return data
}

func (d *deployment) get(path string, out any) {
	d.t.Helper()
	if err := json.Unmarshal(d.call("GET", path, ""), out); err != nil {
		d.t.Fatal(err)
	}
}

// count returns how many documents the alias shows to any client.
func (d *deployment) count() int {
	var reply struct{ Count int }
	d.get("/"+d.Alias+"/_count", &reply)
	return reply.Count
}

// authors returns one that shares a shard with "a" and one that does not.
func (d *deployment) authors() (near, far string) {
	shard := func(author string) int {
		var reply struct{ Shards [][]struct{ Shard int } }
		d.get("/"+d.Alias+"/_search_shards?routing="+author, &reply)
		return reply.Shards[0][0].Shard
	}
	for i, home := 0, shard("a"); near == "" || far == ""; i++ {
		if author := fmt.Sprint("b", i); shard(author) == home {
			near = author
		} else {
			far = author
		}
	}
	return near, far
}

// installed runs a test on each server, with a first index in place.
func installed(t *testing.T, test func(*indextest.Fixture, *deployment, index.Target)) {
	onEachServer(t, func(t *testing.T, address string) {
		d := newDeployment(t, address, "")
		f := indextest.NewFixture(t, d.open)
		test(f, d, f.Install())
	})
}

func TestContract(t *testing.T) {
	onEachServer(t, func(t *testing.T, address string) {
		indextest.Run(t, func(t *testing.T) indextest.Opener { return newDeployment(t, address, "").open })
	})
}

// TestFirstFormat creates its indices from the first release's frozen sample.
func TestFirstFormat(t *testing.T) {
	onEachServer(t, func(t *testing.T, address string) {
		indextest.RunFirstFormat(t, func(t *testing.T) indextest.Opener {
			d, logID := newDeployment(t, address, ""), indextest.Schema().LogID
			if strings.HasSuffix(t.Name(), "/Reindex") {
				// The first release creates this one under the template that a new process has stored.
				d.call("DELETE", "/"+indextest.NewFixture(t, d.open).Install().Name, "")
			}
			d.call("PUT", "/"+d.Alias+"-000001", strings.NewReplacer(
				"NAME", d.Alias, `"sample"`, strconv.Quote(logID), "1142db47", fmt.Sprintf("%08x", uint32(xxhash.Sum64String(logID))),
				`"number_of_shards":"1"`, `"number_of_shards":"3"`,
			).Replace(formats.Frozen(t, "elasticsearch", 1)[0][1]))
			return d.open
		})
	})
}

func TestSearchFieldsAreInTheAliasAndAreChecked(t *testing.T) {
	onEachServer(t, func(t *testing.T, address string) {
		d, schema := newDeployment(t, address, ""), indextest.Schema()
		schema.Filterable, schema.FoldTags = video.Filterable{"regions": video.Keyword, "age_rating": video.Numeric}, true
		f := indextest.NewFixture(t, d.open)
		f.Reopen(schema)
		target := f.Install()
		v := video.Video{ID: "1", AuthorID: "a", Title: "Café 東京ラーメン", Tags: []string{"Food"}, Attrs: []byte(`{"regions":["JP"],"age_rating":12}`)}
		w := indextest.Document(v, 1)
		v.ID, v.AvailableFrom = "2", time.Now().Add(time.Hour)
		f.Put(target, w, indextest.Document(v, 1))

		// The example of docs/recall.md.
		page, err := os.ReadFile("../../docs/recall.md")
		f.Must(err)
		_, example, _ := strings.Cut(string(page), "```json\n")
		example, _, _ = strings.Cut(example, "```")
		if got := d.call("POST", "/"+d.Alias+"/_search?filter_path=hits.hits._id", example); string(got) != `{"hits":{"hits":[{"_id":"1"}]}}` {
			f.Errorf("the documented search finds %s", got)
		}

		d.call("PUT", "/"+target.Name+"/_doc/1?routing=a", string(w.Body))
		found, err := f.Engine.Fetch(f.Context(), target, []index.Key{{ID: "1", Routing: "a"}, {ID: "2", Routing: "a"}})
		if err != nil || !found[0].Unsearchable || found[1].Unsearchable {
			f.Errorf("a document without its search fields and one with them are fetched as %+v, %v", found, err)
		}
	})
}

func permutations(writes []index.Write) [][]index.Write {
	if len(writes) <= 1 {
		return [][]index.Write{writes}
	}
	var all [][]index.Write
	for i := range writes {
		for _, rest := range permutations(slices.Delete(slices.Clone(writes), i, i+1)) {
			all = append(all, append([]index.Write{writes[i]}, rest...))
		}
	}
	return all
}

func TestAuthorMovesInEveryOrderAndPastGCDeletes(t *testing.T) {
	installed(t, func(f *indextest.Fixture, d *deployment, target index.Target) {
		d.call("PUT", "/"+target.Name+"/_settings", `{"index.gc_deletes":"1ms"}`)
		near, far := d.authors()
		var writes, stale []index.Write
		videos := 0
		for _, b := range []string{near, far} {
			for n := range 120 { // the orders of the five writes of a, b, a
				videos++
				moves := indextest.Moves(fmt.Sprint(videos), "a", b, "a")
				writes, stale = append(writes, permutations(moves)[n]...), append(stale, moves[:3]...)
			}
		}
		writes = append(writes, document("deleted", 3), indextest.Tombstone("deleted", "a", 5))
		f.Bulk(target, writes)
		f.Put(target)
		time.Sleep(500 * time.Millisecond) // the server's clock for gc_deletes ticks every 200 ms
		d.call("POST", "/"+target.Name+"/_flush", "")
		f.Bulk(target, append(stale, document("deleted", 3)), index.Superseded)
		f.Put(target)

		hits := f.Search(index.Query{Authors: []string{"a"}})
		if n := d.count(); n != videos || len(hits) != videos {
			f.Fatalf("%d documents, %d of them under a, for %d videos", n, len(hits), videos)
		}
		for _, hit := range hits {
			if !bytes.Contains(hit.Source, []byte(`"click":3`)) {
				f.Fatalf("an old copy won: %s", hit.Source)
			}
		}
	})
}

func TestTwoCopiesAreScannedTwiceAndFoundOnce(t *testing.T) {
	installed(t, func(f *indextest.Fixture, d *deployment, target index.Target) {
		_, far := d.authors()
		moved := indextest.Document(video.Video{ID: "1", AuthorID: far}, 5)
		f.Put(target, document("1", 3), moved, document("2", 1))
		if n := len(f.Scan(target)); n != 3 {
			f.Errorf("scanned %d documents, want 3", n)
		}
		f.Expect(index.Query{Limit: 2}, "1", "2")
		if got := f.Search(index.Query{})[0].Source; !bytes.Equal(got, moved.Body) {
			f.Errorf("found %s, want the newer copy", got)
		}
	})
}

func TestBlocksWaitAndDrain(t *testing.T) {
	installed(t, func(f *indextest.Fixture, d *deployment, target index.Target) {
		writes := []index.Write{document("1", 1), indextest.Tombstone("2", "a", 1)}
		path := "/" + target.Name
		// The server lifts read_only_allow_delete by itself when it next finds room on the disk.
		for attempt := 0; ; attempt++ {
			d.call("PUT", path+"/_settings", `{"index.blocks.read_only_allow_delete":true}`)
			got := f.Bulk(target, writes)[0]
			if got.Verdict == index.Blocked && strings.Contains(got.Reason, "disk usage") {
				break
			}
			if got.Verdict != index.Written || attempt == 2 {
				f.Fatalf("under a disk-full block: %v", got)
			}
		}
		f.Install()
		d.call("PUT", path+"/_settings", `{"index.blocks.read_only_allow_delete":null}`)

		d.call("PUT", path+"/_settings", `{"index.blocks.write":true}`)
		f.Bulk(target, writes, index.Blocked)
		d.call("PUT", path+"/_settings", `{"index.blocks.write":null}`)

		d.call("POST", path+"/_close", "")
		f.Bulk(target, writes, index.Blocked)
		f.Install()
		d.call("POST", path+"/_open?wait_for_active_shards=1", "")

		f.Put(target, writes...)
		f.Expect(index.Query{}, "1")
	})
}

func TestMissingAliasesCreateNothing(t *testing.T) {
	installed(t, func(f *indextest.Fixture, d *deployment, target index.Target) {
		f.Put(target, document("1", 1), indextest.Tombstone("2", "a", 1))
		d.call("DELETE", "/"+target.Name+"/_alias/*", "")
		got := f.Bulk(target, []index.Write{document("3", 1), indextest.Tombstone("1", "a", 2)}, index.Blocked)
		if !strings.Contains(got[0].Reason, "alias "+target.Name) {
			f.Errorf("the reason does not name the alias: %s", got[0].Reason)
		}
		if now := f.Install(); now.ID != target.ID || now.Serving {
			f.Errorf("after Install the index is %+v", now)
		}
		if _, err := f.Engine.Search(f.Context(), index.Query{Limit: 1}); !errors.Is(err, index.ErrNoIndex) {
			f.Errorf("Search: %v, want ErrNoIndex", err)
		}
		var indices map[string]any
		if d.get("/"+d.Alias+"*/_alias", &indices); len(indices) != 1 {
			f.Errorf("indices: %v", indices)
		}

		d.call("PUT", "/"+target.Name+"/_alias/"+d.Alias, "") // by hand, without the filter
		f.Expect(index.Query{}, "1")
	})
}

func TestOneHugeDocumentBehindAProxy(t *testing.T) {
	installed(t, func(f *indextest.Fixture, d *deployment, target index.Target) {
		d.before = func(r *http.Request) *http.Response {
			if r.ContentLength <= hugeBytes {
				return nil
			}
			return &http.Response{StatusCode: http.StatusRequestEntityTooLarge, Body: http.NoBody}
		}
		f.Bulk(target, []index.Write{document("1", 1), huge("2"), document("3", 1)}, index.Written, index.Rejected, index.Written)
		f.Put(target)
		f.Expect(index.Query{}, "1", "3")
	})
}

func TestMappingStaysFixed(t *testing.T) {
	installed(t, func(f *indextest.Fixture, d *deployment, target index.Target) {
		path := "/" + target.Name
		before := d.call("GET", path+"/_mapping", "")
		f.Put(target, indextest.VaryingAttrs()...)
		if after := d.call("GET", path+"/_mapping", ""); !bytes.Equal(before, after) {
			f.Errorf("the mapping changed to %.2000s", after)
		}

		schema := indextest.Schema()
		schema.Counters = append(schema.Counters, "share")
		f.Reopen(schema)
		f.Install()
		for _, path := range []string{path, "/_index_template/" + d.Alias} {
			got := string(d.call("GET", path, ""))
			for _, want := range []string{
				`"_routing":{"required":true}`, `"dynamic":`, `"share":{`, `"lineage":`, `"number_of_shards":"3"`, `"refresh_interval":"1000ms"`,
			} {
				if !strings.Contains(got, want) {
					f.Errorf("%s lacks %s", path, want)
				}
			}
		}
	})
}

func TestNewerFormatIsRefusedByName(t *testing.T) {
	installed(t, func(f *indextest.Fixture, d *deployment, target index.Target) {
		d.call("PUT", "/"+target.Name+"/_mapping", fmt.Sprintf(`{"_meta":{"freshet":{"alias":%q,"format":%d}}}`, d.Alias, index.Format+1))
		_, err := f.Engine.Targets(f.Context())
		for _, err := range []error{err, f.Engine.Install(f.Context())} {
			if err == nil || !strings.Contains(err.Error(), target.Name+" has format ") {
				f.Errorf("got %v", err)
			}
		}
	})
}

func TestOtherIndicesAreLeftAlone(t *testing.T) {
	installed(t, func(f *indextest.Fixture, d *deployment, target index.Target) {
		neighbour := indextest.NewFixture(f.T, newDeployment(f.T, d.Addresses[0], d.Alias+"-eu").open)
		neighbour.Put(neighbour.Install(), document("theirs", 1))
		if f.Install() != target {
			f.Error("the index changed")
		}
		f.Expect(index.Query{})

		taken := newDeployment(f.T, d.Addresses[0], "")
		taken.call("PUT", "/"+taken.Alias, "")
		if err := indextest.NewFixture(f.T, taken.open).Engine.Install(f.Context()); err == nil || !strings.Contains(err.Error(), "is taken") {
			f.Errorf("Install over someone's index: %v", err)
		}
	})
}

// TestOvertakenCalls has another process swap between a call's check and its request.
func TestOvertakenCalls(t *testing.T) {
	installed(t, func(f *indextest.Fixture, d *deployment, first index.Target) {
		ctx := f.Context()
		second, third := f.Create(""), f.Create("")
		overtaken := func(what string, from, to index.Target, call func() error) {
			d.before = func(r *http.Request) *http.Response {
				if r.Method != http.MethodGet {
					d.before = nil
					f.Must(f.Engine.Swap(ctx, from, to))
				}
				return nil
			}
			if err := call(); err == nil {
				f.Errorf("an overtaken %s succeeded", what)
			}
			targets := f.Targets()
			if len(targets) != 3 || slices.ContainsFunc(targets, func(t index.Target) bool { return t.Serving != (t.ID == to.ID) }) {
				f.Fatalf("after an overtaken %s: %+v, want %s serving", what, targets, to.Name)
			}
		}
		overtaken("swap", first, second, func() error { return f.Engine.Swap(ctx, first, third) })
		overtaken("drop", second, third, func() error { return f.Engine.Drop(ctx, third) })
		d.call("DELETE", "/"+third.Name+"/_alias/"+d.Alias, "")
		overtaken("swap from none", index.Target{}, first, func() error { return f.Engine.Swap(ctx, index.Target{}, second) })
	})
}

// TestUndatedVideosTieAcrossShards has the server ask one shard at a time, as it does when there are many.
func TestUndatedVideosTieAcrossShards(t *testing.T) {
	installed(t, func(f *indextest.Fixture, d *deployment, first index.Target) {
		var writes []index.Write
		for i := range 10 {
			writes = append(writes, indextest.Document(video.Video{ID: strconv.Itoa(i), AuthorID: strconv.Itoa(i)}, 1))
		}
		f.Put(first, writes...)
		d.before = func(r *http.Request) *http.Response {
			if strings.HasSuffix(r.URL.Path, "/_search") {
				r.URL.RawQuery += "&max_concurrent_shard_requests=1"
			}
			return nil
		}
		var before []string
		for _, w := range writes {
			f.Expect(index.Query{Limit: 1, Exclude: before}, w.ID)
			before = append(before, w.ID)
		}
	})
}
