package cache_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"freshet/internal/serve/cache"
	"freshet/internal/testing/testbed"
)

// recall describes the reply to a request as describe does, or gives its status and Retry-After.
func recall(client *http.Client, address, query string) string {
	resp, err := client.Get("http://" + address + "/v1/recall?" + query)
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close() //nolint:errcheck // it is only read
	data, err := io.ReadAll(resp.Body)
	var body struct{ Items []struct{ ID string } }
	if err != nil || json.Unmarshal(data, &body) != nil || resp.StatusCode != http.StatusOK {
		return fmt.Sprintf("%d retry after %s: %s", resp.StatusCode, resp.Header.Get("Retry-After"), data)
	}
	words := []string{resp.Header.Get("X-Cache")}
	for _, item := range body.Items {
		words = append(words, item.ID)
	}
	return strings.Join(words, " ")
}

func expect(t *testing.T, d *testbed.Deployment, query, want string) {
	t.Helper()
	if got := recall(http.DefaultClient, d.Settings["listen"], query); got != want {
		t.Fatalf("%s: got %q, want %q", query, got, want)
	}
}

// recallMetrics returns the cache metrics of every serving process, as the status shows them.
func recallMetrics(t testing.TB, d *testbed.Deployment) (all []cache.Metrics) {
	var s struct {
		Processes []struct {
			Figures struct{ Recall *cache.Metrics }
		}
	}
	d.Get("/v1/status", &s)
	for _, p := range s.Processes {
		if p.Figures.Recall != nil {
			all = append(all, *p.Figures.Recall)
		}
	}
	return all
}

func postVideos(d *testbed.Deployment, ids ...string) {
	var lines []string
	for _, id := range ids {
		lines = append(lines, fmt.Sprintf(`{"id": %q, "author_id": "1", "tags": ["food"]}`, id))
	}
	d.Post("/v1/videos", lines...)
}

func TestAThousandRequestsOverThreeProcessesCauseOneSearch(t *testing.T) {
	d := testbed.Deploy(t, map[string]string{"recall.ttl": "10m", "recall.timeout": "1m"})
	d.Heavy = true
	// With a real index, a proxy also counts the searches, and delays them so that they overlap the requests.
	var onTheWire atomic.Int64
	if testbed.Real {
		target, err := url.Parse(d.Settings["elasticsearch.addresses"])
		testbed.Check(t, err)
		proxy := httputil.NewSingleHostReverseProxy(target)
		counter := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, "/_search") && !r.URL.Query().Has("scroll") { // a scroll is the index worker's
				onTheWire.Add(1)
				time.Sleep(4 * time.Second) // longer than a lock that is not renewed
			}
			proxy.ServeHTTP(w, r)
		}))
		t.Cleanup(func() { counter.Close(); d.Settings["elasticsearch.addresses"] = target.String() })
		d.Settings["elasticsearch.addresses"] = counter.URL
	}
	var addresses []string
	for _, workers := range [][]string{nil, {"serve"}, {"serve"}} {
		d.Settings["listen"] = testbed.FreeAddr(t)
		d.Start(workers...)
		addresses = append(addresses, d.Settings["listen"])
	}
	postVideos(d, "a", "b")
	d.Wait()

	client := &http.Client{Transport: &http.Transport{}}
	defer client.CloseIdleConnections()
	begin := make(chan struct{})
	var all sync.WaitGroup
	for i := range 1000 {
		all.Go(func() {
			<-begin
			if got := recall(client, addresses[i%3], "tag=food"); !strings.HasSuffix(got, " a b") {
				t.Errorf("request %d: %s", i, got)
			}
		})
	}
	close(begin)
	all.Wait()
	var answers, searches int64
	await(t, "the figures of all requests", func() bool {
		answers, searches = 0, 0
		for _, f := range recallMetrics(t, d) {
			answers, searches = answers+f.Answers["local"]+f.Answers["redis"]+f.Answers["miss"], searches+f.Searches
		}
		return answers == 1000 || t.Failed()
	})
	if searches != 1 || testbed.Real && onTheWire.Load() != 1 {
		t.Fatalf("the processes counted %d searches, and the proxy %d", searches, onTheWire.Load())
	}
}

func TestWaitsRestartsAndTakeDownsAsUsersMeetThem(t *testing.T) {
	d := testbed.Deploy(t, map[string]string{"recall.ttl": "10m", "recall.timeout": "1m"})
	d.Heavy = true
	p := d.Start()
	postVideos(d, "a", "b")
	d.Wait()
	expect(t, d, "tag=food", "miss a b")
	expect(t, d, "tag=food", "local a b")
	postVideos(d, "c")
	d.Wait()
	expect(t, d, "tag=food", "miss a b c")

	testbed.Check(t, p.Stop())
	p = d.Start()
	expect(t, d, "tag=food", "local a b c")

	// The cache is not saved again, so the next process loads a file that holds both videos.
	d.Do(http.MethodDelete, "/v1/videos/a", "")
	d.Post("/v1/videos", `{"id": "b", "author_id": "1", "tags": ["food"], "enabled": false}`)
	sent := time.Now()
	await(t, "the take-downs", func() bool { return recall(http.DefaultClient, d.Settings["listen"], "tag=food") == "local c" })
	t.Logf("they left the cached answer within %v", time.Since(sent))
	p.Kill()
	p = d.Start()
	expect(t, d, "tag=food", "local c")
	postVideos(d, "b")
	d.Wait()
	expect(t, d, "tag=food", "miss b c")

	testbed.Check(t, p.Stop())
	files, _ := filepath.Glob(filepath.Join(d.Settings["data_dir"], "recall", "*"))
	if len(files) != 1 {
		t.Fatalf("the saved caches are %q", files)
	}
	testbed.Check(t, os.WriteFile(files[0], []byte("junk"), 0o600))
	p = d.Start()
	if got := recall(http.DefaultClient, d.Settings["listen"], "tag=food"); got != "miss b c" && got != "redis b c" {
		t.Errorf("after a restart with a corrupt file: %s", got)
	}
	await(t, "the warning", func() bool { return strings.Contains(p.Output(), "ignoring the saved recall cache") })
}

func TestFiltersAndEndsAsUsersMeetThem(t *testing.T) {
	d := testbed.Deploy(t, map[string]string{"recall.ttl": "10m", "recall.timeout": "1m"})
	d.Heavy = true
	p := d.Start()
	line := func(id, more string) string { return fmt.Sprintf(`{"id": %q, "author_id": "1", %s}`, id, more) }
	const child = `"attrs": {"age_rating": 6}`
	d.Post("/v1/videos", line("a", child), line("b", child), line("c", child), line("adult", `"attrs": {"age_rating": 18}`),
		line("trailer", child+`, "available_from": "9000-01-01T00:00:00Z"`))
	d.Wait()
	query := "filter=" + url.QueryEscape("attrs.age_rating < 18")
	refused := func(status int, text string) {
		t.Helper()
		if got, body := d.Do(http.MethodGet, "/v1/recall?"+query, ""); got != status || !strings.Contains(body, text) {
			t.Fatalf("got %d %s, want %d and %q", got, body, status, text)
		}
	}
	refused(http.StatusBadRequest, "videos.filterable")

	testbed.Check(t, p.Stop())
	d.Settings["videos.filterable"] = "{age_rating: number}"
	p = d.Start()
	refused(http.StatusConflict, "freshet reindex")
	d.Run("reindex")
	d.Wait()
	expect(t, d, query, "miss a b c")

	end := time.Now().Add(time.Second)
	d.Post("/v1/videos", line("a", fmt.Sprintf(`%s, "available_until": %d`, child, end.UnixMilli())),
		line("b", child+`, "available_from": "9000-01-01T00:00:00Z"`))
	await(t, "the end", func() bool { return recall(http.DefaultClient, d.Settings["listen"], query) == "local c" })
	t.Logf("the video left the cached answer %v after its end", time.Since(end))
	p.Kill()
	d.Start()
	if got := recall(http.DefaultClient, d.Settings["listen"], query); got != "miss c" && got != "redis c" {
		t.Errorf("after a restart: %s", got)
	}
}
