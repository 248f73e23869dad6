package elastic_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"freshet/internal/video"
	"freshet/sinks/elastic"
	"freshet/sinks/index"
	"freshet/sinks/index/indextest"
)

const hugeBytes = 100_000

var someIndex = index.Target{Name: "freshet-videos-000001", ID: "uuid"}

func document(id string, version int64) index.Write {
	return indextest.Document(video.Video{ID: id, AuthorID: "a"}, version)
}

func huge(id string) index.Write {
	return indextest.Document(video.Video{ID: id, AuthorID: "a", Attrs: []byte(`{"a":"` + strings.Repeat("x", hugeBytes) + `"}`)}, 1)
}

func documents(n int) []index.Write {
	writes := make([]index.Write, n)
	for i := range writes {
		writes[i] = document(fmt.Sprint(i), 1)
	}
	return writes
}

// fake returns an engine whose server lists someIndex, and otherwise gives the replies of answer.
// down lists addresses to try before it.
func fake(t *testing.T, answer func(r *http.Request, body []byte) (int, string), down ...string) *indextest.Fixture {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		status, reply := 200, `{"freshet-videos-000001":{"mappings":{"_meta":{"freshet":{"alias":"freshet-videos"}}},"settings":{"index":{"uuid":"uuid"}}}}`
		if r.Method != http.MethodGet {
			status, reply = answer(r, body)
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, reply)
	}))
	t.Cleanup(server.Close)
	return indextest.NewFixture(t, func(schema index.Schema) index.Engine {
		s := elastic.Defaults()
		s.Addresses = append(down, server.URL)
		x, err := elastic.New(s, schema)
		if err != nil {
			t.Fatal(err)
		}
		return x
	})
}

func always(status int, reply string) func(*http.Request, []byte) (int, string) {
	return func(*http.Request, []byte) (int, string) { return status, reply }
}

func TestMixedItemStatuses(t *testing.T) {
	var items []string
	var want []index.Verdict
	for _, item := range []struct {
		status       int
		kind, reason string
		want         index.Verdict
	}{
		{201, "", "", index.Written},
		{429, "es_rejected_execution_exception", "queue full", index.Throttled},
		{503, "unavailable_shards_exception", "primary shard is not active", index.Throttled},
		{400, "document_parsing_exception", "failed to parse", index.Rejected},
		{200, "", "", index.Written},
		{409, "version_conflict_engine_exception", "higher", index.Superseded},
		{429, "cluster_block_exception", "disk usage exceeded flood-stage watermark", index.Blocked},
		{403, "security_exception", "unauthorized", index.Blocked},
		{404, "index_not_found_exception", "no such index", index.Blocked},
		{400, "index_closed_exception", "closed", index.Blocked},
		{400, "illegal_argument_exception", "no write index is defined for alias [x]", index.Blocked},
	} {
		items = append(items, fmt.Sprintf(`{"index":{"status":%d,"error":{"type":%q,"reason":%q}}}`, item.status, item.kind, item.reason))
		want = append(want, item.want)
	}
	f := fake(t, always(200, `{"items":[`+strings.Join(items, ",")+`]}`))
	if got := f.Bulk(someIndex, documents(len(want)), want...); !strings.Contains(got[3].Reason, "failed to parse") {
		t.Errorf("the dead letter's reason is %q", got[3].Reason)
	}
}

func TestStatusesAreAskedForOnlyAfterAFailure(t *testing.T) {
	var asked []bool
	f := fake(t, func(r *http.Request, body []byte) (int, string) {
		itemised, failing := strings.Contains(r.URL.RawQuery, "items"), bytes.Count(body, []byte("\n")) == 4
		asked = append(asked, itemised)
		if failing && itemised {
			return 200, `{"errors":true,"items":[{"index":{"status":201}},{"index":{"status":409}}]}`
		}
		return 200, fmt.Sprintf(`{"errors":%t}`, failing)
	})
	f.Bulk(someIndex, documents(3), index.Written)
	f.Bulk(someIndex, documents(2), index.Written, index.Superseded)
	f.Bulk(someIndex, documents(2), index.Written, index.Superseded)
	if got := fmt.Sprint(asked); got != "[false false true true]" {
		t.Errorf("statuses were asked for in %s", got)
	}
}

func TestWholeRequestFailures(t *testing.T) {
	for _, c := range []struct {
		status        int
		reply, reason string
		want          index.Verdict
	}{
		{429, `{"error":{"type":"circuit_breaking_exception","reason":"Data too large"}}`, "Data too large", index.Throttled},
		{502, "<html>\nBad gateway</html>", "Bad gateway", index.Throttled},
		{503, "", "503", index.Throttled},
		{429, `{"error":{"type":"cluster_block_exception","reason":"disk usage"}}`, "disk usage", index.Blocked},
		{401, "Unauthorized", "elasticsearch.username", index.Blocked},
		{403, `{"error":"forbidden"}`, "forbidden", index.Blocked},
		{400, "plain HTTP sent to an HTTPS port", "HTTPS", index.Blocked},
		{409, "", "409", index.Blocked},
	} {
		got := fake(t, always(c.status, c.reply)).Bulk(someIndex, documents(3), c.want)
		if !strings.Contains(got[2].Reason, c.reason) {
			t.Errorf("%d: the reason %q lacks %q", c.status, got[2].Reason, c.reason)
		}
	}
}

func TestImproperRepliesAreErrors(t *testing.T) {
	for _, reply := range []string{"", "<html>Sign in</html>", `{}`, `{"errors":true}`, `{"items":[{"index":{"status":201}}]}`} {
		if got, err := fake(t, always(200, reply)).Engine.Bulk(t.Context(), someIndex, documents(2)); err == nil {
			t.Errorf("reply %q gave %v", reply, got)
		}
	}
}

func created(body []byte) string {
	return `{"items":[` + strings.Repeat(`,{"index":{"status":201}}`, bytes.Count(body, []byte("\n"))/2)[1:] + `]}`
}

func TestTooLargeIsSplit(t *testing.T) {
	f := fake(t, func(_ *http.Request, body []byte) (int, string) {
		if len(body) > hugeBytes {
			return http.StatusRequestEntityTooLarge, ""
		}
		return 200, created(body)
	})
	writes, want := documents(400), make([]index.Verdict, 400)
	writes[137], want[137] = huge("huge"), index.Rejected
	writes[138], want[138] = document("invalid", -1), index.Rejected
	f.Bulk(someIndex, writes, want...)
}

func TestAnotherNodeIsTried(t *testing.T) {
	down := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer down.Close()
	f := fake(t, func(_ *http.Request, body []byte) (int, string) { return 200, created(body) }, down.URL)
	for range 3 {
		f.Bulk(someIndex, documents(2), index.Written)
	}
}

func TestPartialResults(t *testing.T) {
	for _, flaw := range []string{`"timed_out":true`, `"_shards":{"failed":1}`} {
		f := fake(t, always(200, `{`+flaw+`,"hits":{"hits":[{"_id":"1","_source":{"id":"1"}}]}}`))
		if got, err := f.Engine.Search(t.Context(), index.Query{Limit: 5}); err != nil || !got.Partial || len(got.Hits) != 1 {
			t.Errorf("%s: %+v, %v", flaw, got, err)
		}
	}
}

func TestSearchRouting(t *testing.T) {
	routed := make(chan string, 1)
	f := fake(t, func(r *http.Request, _ []byte) (int, string) {
		routed <- r.URL.Query().Get("routing")
		return 200, `{}`
	})
	for want, authors := range map[string][]string{"a,b c": {"b c", "a"}, "": {"a", "b,c"}} {
		f.Search(index.Query{Authors: authors})
		if got := <-routed; got != want {
			t.Errorf("authors %q are routed by %q, want %q", authors, got, want)
		}
	}
}

func TestScanThatLosesAPageFails(t *testing.T) {
	f := fake(t, func(r *http.Request, _ []byte) (int, string) {
		if strings.HasSuffix(r.URL.Path, "/_search") {
			return 200, `{"_scroll_id":"s","hits":{"total":{"value":2},"hits":[{"_id":"1","_source":{}}]}}`
		}
		return 200, `{"_scroll_id":"s","hits":{"total":{"value":2}}}`
	})
	err := f.Engine.Scan(t.Context(), someIndex, func(index.Stored) error { return nil })
	if err == nil || !strings.Contains(err.Error(), "1 of 2") {
		t.Errorf("Scan: %v", err)
	}
}

func TestBadSettings(t *testing.T) {
	for want, spoil := range map[string]func(*elastic.Settings){
		"addresses is empty": func(s *elastic.Settings) { s.Addresses = nil },
		"entry 1":            func(s *elastic.Settings) { s.Addresses = []string{"ftp://user:secret@127.0.0.1"} },
		"alias":              func(s *elastic.Settings) { s.Alias = "videos*" },
		"shards":             func(s *elastic.Settings) { s.Shards = 0 },
		"replicas":           func(s *elastic.Settings) { s.Replicas = -1 },
		"refresh_interval":   func(s *elastic.Settings) { s.RefreshInterval = 0 },
		"go together":        func(s *elastic.Settings) { s.Password = "secret" },
		"api_key":            func(s *elastic.Settings) { s.Username, s.Password, s.APIKey = "u", "secret", "secret" },
	} {
		s := elastic.Defaults()
		s.Addresses = []string{"127.0.0.1:9200"}
		spoil(&s)
		if _, err := elastic.New(s, indextest.Schema()); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %q and no secret", err, want)
		}
	}
}
