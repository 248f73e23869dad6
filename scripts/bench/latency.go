package main

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"freshet/internal/health"
	"freshet/internal/video"
)

const (
	// probesPerSecond is how many times a second produceLive sends events, and with them one probe.
	probesPerSecond = 20
	probeAuthor     = "probe"
	probeQuery      = `{"size":10000,"_source":false,"query":{"bool":{"filter":[{"term":{"author_id":"` + probeAuthor + `"}},{"range":{"stats.7d.like":{"gt":0}}}]}}}`
)

// probes are videos that each get one like among the live events. The time until a search shows that like
// is the latency. Their ids count from 0.
type probes struct {
	mu   sync.Mutex
	next int
	sent []time.Time
}

func newProbes(n int) *probes { return &probes{sent: make([]time.Time, min(10_000, max(1, n)))} }

func (p *probes) videos() (all []video.Video) {
	for id := range p.sent {
		all = append(all, video.Video{ID: itoa(id), AuthorID: probeAuthor, Enabled: true})
	}
	return all
}

// event returns the next probe's like, or false if all have been sent.
func (p *probes) event() (event, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.next == len(p.sent) {
		return event{}, false
	}
	id, now := int64(p.next), time.Now()
	p.sent[id], p.next = now, p.next+1
	return event{arrival: now.UnixMilli(), ts: now.UnixMilli(), user: id, video: id, kind: video.Like}, true
}

// search finds the probes that the index shows as liked. For each new one, it adds the seconds since the like was sent to waits.
func (p *probes) search(ctx context.Context, x *searchIndex, waits map[int]float64) error {
	var found struct {
		Hits struct {
			Hits []struct {
				ID string `json:"_id"`
			}
		}
	}
	reply, err := request(ctx, http.MethodPost, x.url+"/_search?filter_path=hits.hits._id&routing="+probeAuthor, strings.NewReader(probeQuery))
	if err == nil {
		err = json.Unmarshal(reply, &found)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, hit := range found.Hits.Hits {
		id, _ := strconv.Atoi(hit.ID) // only probes have this author
		if _, seen := waits[id]; !seen {
			waits[id] = time.Since(p.sent[id]).Seconds()
		}
	}
	return err
}

// latency measures event-to-searchable time and index writes under steady traffic, which goes on until every probe is found.
func (d *deployment) latency(ctx context.Context, p *process, x *searchIndex, topic string, probes *probes) error {
	defer d.scope()()
	writesBefore, err := x.writes(ctx)
	if err != nil {
		return err
	}
	d.produceLive(ctx, topic, d.live, probes.event)
	defer d.startProfile(ctx, p, "live")()
	waits := map[int]float64{}
	for len(waits) < len(probes.sent) {
		found := len(waits)
		if err := p.until(ctx, "a probe to be searchable", func() (bool, error) {
			health.Sleep(ctx, 3*sampleEvery)
			err := probes.search(ctx, x, waits)
			return len(waits) > found, err
		}); err != nil {
			return err
		}
	}
	writes, writesErr := x.writes(ctx)
	events, err := d.counted(ctx)
	if err = errors.Join(err, writesErr); err != nil {
		return err
	}
	d.report.percentiles("searchable", slices.Collect(maps.Values(waits)))
	d.report.figure("index_writes", "writes/event", float64(writes-writesBefore)/float64(max(1, events)))
	return nil
}
