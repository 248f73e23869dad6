//go:build servers && chaos

package chaos

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"time"

	"freshet/internal/testing/normalised"
	"freshet/internal/testing/testbed"
)

// The checker imports none of the workers' code. It knows the input, the HTTP API, the catalogue's query and the alias.

type counts map[string]int64

type position struct {
	PositionMS int64 `json:"position_ms"`
	TS         int64 `json:"ts"`
}

type document struct {
	ID       string `json:"id"`
	AuthorID string `json:"author_id"`
	Title    string `json:"title"`
	Enabled  bool   `json:"enabled"`
	Stats    totals
	By       map[string]map[string]totals
}

// acknowledged records the writes that Freshet and Kafka accepted, which must all be found afterwards.
type acknowledged struct {
	mu sync.Mutex
	// records are those that count. The others are dead letters, second copies, and the bot's.
	records, malformed, repeats, spam int64
	// hours has the counts of the last week.
	hours     map[string]map[int64]counts
	histories map[string]map[string]position
	features  features
}

func newAcknowledged() *acknowledged {
	return &acknowledged{hours: map[string]map[int64]counts{}, histories: map[string]map[string]position{}, features: newFeatures()}
}

func at[K, L comparable, V any, M ~map[L]V](outer map[K]M, key K) M {
	if outer[key] == nil {
		outer[key] = M{}
	}
	return outer[key]
}

func (a *acknowledged) count(e event) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.records++
	a.features.add(e)
	if e.horizons()[0] == "7d" {
		hour := at(at(a.hours, e.video), e.ts/3_600_000*3600)
		hour[e.kind]++
		hour["play_ms"] += e.playMS
	}
}

// tally adds one to a number of records that must leave no count.
func (a *acknowledged) tally(n *int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	*n++
}

func (a *acknowledged) watch(user, id string, p position) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if old := at(a.histories, user)[id]; p.TS > old.TS || p.TS == old.TS && p.PositionMS > old.PositionMS {
		a.histories[user][id] = p
	}
}

func (a *acknowledged) forget(user, id string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.histories[user], id)
}

// verdict is the outcome of the comparison.
type verdict struct {
	*cluster
	truth                                  *acknowledged
	counters, documents, entries, profiles int
	// estimates counts those of viewers, and viewersError sums their relative errors.
	estimates    int
	viewersError float64
	differences  int
	health       string
}

func (v *verdict) checked() string {
	return fmt.Sprintf("%d counters, %d documents, %d history entries, %d profiles, %d estimates of viewers (off by %.3f%% on average)",
		v.counters, v.documents, v.entries, v.profiles, v.estimates, 100*v.viewersError/float64(v.estimates))
}

func (v *verdict) differ(format string, args ...any) {
	if v.differences++; v.differences <= 20 {
		v.t.Errorf(format, args...)
	}
}

func (v *verdict) compareCounts(where string, got, want counts) {
	for _, name := range []string{"exposure", "click", "play", "like", "comment", "play_ms"} {
		if v.counters++; got[name] != want[name] {
			v.differ("%s has %s %d, want %d", where, name, got[name], want[name])
		}
	}
}

func compare(c *cluster, truth *acknowledged) *verdict {
	v := &verdict{cluster: c, truth: truth}
	counted := truth.records + truth.spam
	if e := c.wait().Events; e.Counted != counted || e.DeadLettered != truth.malformed || e.Repeats != truth.repeats || e.Read != e.Counted+e.DeadLettered+e.Repeats {
		v.differ("the status has %+v, want %d counted, %d dead and %d repeats", e, counted, truth.malformed, truth.repeats)
	}
	v.requireHealth()
	if out, err := c.d.Try("verify"); err != nil {
		v.differ("%v%s", err, out)
	}
	rows, err := c.tables.Videos(c.t.Context())
	check(c.t, err)
	v.compareIndex(rows)
	v.compareFeatures(rows)
	for id := range truth.hours {
		v.compareVideo(id, rows[id])
	}
	time.Sleep(10 * time.Second) // a write that the last failover dropped may be missed for this long
	v.compareHistories("before Redis is flushed")
	check(c.t, c.redis.FlushAll(c.t.Context()).Err())
	v.compareHistories("from Cassandra")
	return v
}

// requireHealth waits until every process is ready and has the verdict "ok".
func (v *verdict) requireHealth() {
	began := time.Now()
	for range fleetSize {
		v.ask("/readyz", nil)
	}
	for slot := 0; slot < fleetSize; {
		var reply healthReply
		_, err := v.send(v.listen[slot], http.MethodGet, "/v1/status", "", &reply)
		switch {
		case reply.Healthy && reply.Verdict == "ok":
			slot++
		case time.Since(began) > testbed.Patience:
			v.health = fmt.Sprintf("process %d is not ok after %v: %+v %v", slot, testbed.Patience, reply, err)
			v.t.Error(v.health)
			return
		default:
			time.Sleep(time.Second)
		}
	}
	v.health = fmt.Sprintf("ok, %v after the backlog was gone", seconds(time.Since(began)))
}

func (v *verdict) compareIndex(rows map[string]normalised.Video) {
	documents, err := normalised.Documents(v.t.Context(), v.search, v.d.Settings["elasticsearch.alias"])
	check(v.t, err)
	v.documents = len(documents)
	for _, line := range normalised.Differences(rows, documents) {
		v.differ("%s", line)
	}
	for _, d := range documents {
		var got document
		source, err := json.Marshal(d.Source)
		check(v.t, errors.Join(err, json.Unmarshal(source, &got)))
		v.compareFigures("the document "+d.ID, d.ID, &got)
	}
}

// compareVideo checks the API's answers for one id. The row is nil if the catalogue lacks it.
func (v *verdict) compareVideo(id string, row normalised.Video) {
	var got document
	if code := v.ask("/v1/videos/"+id, &got); (code == http.StatusOK) != (row != nil) ||
		row != nil && (got.AuthorID != row["author_id"] || got.Title != row["title"] || got.Enabled != row["enabled"]) {
		v.differ("video %s answers %d with %+v, want %v", id, code, got, row)
	}
	if row == nil {
		return
	}
	var series struct{ Items []map[string]any }
	v.ask("/v1/videos/"+id+"/series?step=hour", &series)
	if len(series.Items) != len(v.truth.hours[id]) {
		v.differ("video %s has %d hours, want %d", id, len(series.Items), len(v.truth.hours[id]))
	}
	for _, item := range series.Items {
		start, err := time.Parse(time.RFC3339, item["start"].(string))
		check(v.t, err)
		hour := counts{}
		for name, value := range item {
			n, _ := value.(float64)
			hour[name] = int64(n)
		}
		v.compareCounts(fmt.Sprintf("video %s at %v", id, start), hour, v.truth.hours[id][start.Unix()])
	}
}

func (v *verdict) compareHistories(when string) {
	for user, want := range v.truth.histories {
		got := map[string]position{}
		for more, query := true, ""; more; {
			var page struct {
				Items []struct {
					VideoID string `json:"video_id"`
					position
				}
				Next string `json:"next_cursor"`
			}
			v.ask("/v1/users/"+user+"/history?limit=1000"+query, &page)
			for _, item := range page.Items {
				got[item.VideoID] = item.position
			}
			more, query = page.Next != "", "&cursor="+url.QueryEscape(page.Next)
		}
		for id, p := range want {
			if v.entries++; got[id] != p {
				v.differ("%s, user %s has %+v for video %s, want %+v", when, user, got[id], id, p)
			}
			delete(got, id)
		}
		for id := range got {
			v.differ("%s, user %s still has video %s", when, user, id)
		}
	}
}
