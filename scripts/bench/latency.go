package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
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
	// probesPerSecond is how many times a second produceLive sends events, and with them one probe of each set.
	probesPerSecond = 20
	// maxProbes is the most hits that a search returns.
	maxProbes  = 10_000
	probeQuery = `{"size":%d,"_source":false,"query":{"bool":{"filter":[{"term":{"author_id":%q}},{"range":{"stats.7d.like":{"gte":%d}}}]}}}`
)

// probes are videos that each get some likes at once, among the live events. The time until a search shows those is the latency.
type probes struct {
	// name is that of the figures, and the videos' author.
	name string
	// first is the id of the first video. Each has had some likes before, and gets more.
	first, had, more int

	mu   sync.Mutex
	next int
	sent []time.Time
	// waits has the seconds that each probe took, once it has been found.
	waits map[int]float64
}

func (r *rig) newProbes(name string, first, had, more int) *probes {
	n := min(maxProbes, max(1, int(r.steady*probesPerSecond/time.Second)))
	return &probes{name: name, first: first, had: had, more: more, sent: make([]time.Time, n), waits: map[int]float64{}}
}

func (p *probes) videos() (all []video.Video) {
	for i := range p.sent {
		all = append(all, video.Video{ID: itoa(p.first + i), AuthorID: p.name, Enabled: true})
	}
	return all
}

// events returns the next probe's likes, or none if all have been sent.
func (p *probes) events() []event {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.next == len(p.sent) {
		return nil
	}
	id, now := int64(p.first+p.next), time.Now()
	p.sent[p.next], p.next = now, p.next+1
	likes := make([]event, p.more)
	for i := range likes {
		likes[i] = event{arrival: now.UnixMilli(), ts: now.UnixMilli(), user: id + int64(i), video: id, kind: video.Like}
	}
	return likes
}

// search finds the probes that the index shows with all their likes, and notes the wait of each new one.
func (p *probes) search(ctx context.Context, x *searchIndex) error {
	var found struct {
		Hits struct {
			Hits []struct {
				ID string `json:"_id"`
			}
		}
	}
	query := fmt.Sprintf(probeQuery, maxProbes, p.name, p.had+p.more)
	reply, err := request(ctx, http.MethodPost, x.url+"/_search?filter_path=hits.hits._id&routing="+p.name, strings.NewReader(query))
	if err == nil {
		err = json.Unmarshal(reply, &found)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, hit := range found.Hits.Hits {
		id, _ := strconv.Atoi(hit.ID) // only these probes have this author
		if _, seen := p.waits[id]; !seen {
			p.waits[id] = time.Since(p.sent[id-p.first]).Seconds()
		}
	}
	return err
}

// latency records the probes' times from event to search under steady traffic, which starts warmUp earlier and goes
// on until every probe is found. It returns the index writes per event after the warm-up.
func (d *deployment) latency(ctx context.Context, p *process, x *searchIndex, topic string, warmUp time.Duration, sets ...*probes) (float64, error) {
	defer d.scope()()
	begin := time.Now().Add(warmUp)
	d.produceLive(ctx, topic, d.live, func() (events []event) {
		for i := 0; i < len(sets) && time.Now().After(begin); i++ {
			events = append(events, sets[i].events()...)
		}
		return events
	})
	health.Sleep(ctx, warmUp)
	writesBefore, eventsBefore, err := d.writesAndEvents(ctx, x)
	if err != nil {
		return 0, err
	}
	defer d.startProfile(ctx, p, "live")()
	missing := func() (n int) {
		for _, set := range sets {
			n += len(set.sent) - len(set.waits)
		}
		return n
	}
	for left := missing(); left > 0; left = missing() {
		if err := p.until(ctx, "a probe to be searchable", func() (_ bool, err error) {
			health.Sleep(ctx, 3*sampleEvery)
			for _, set := range sets {
				err = errors.Join(err, set.search(ctx, x))
			}
			return missing() < left, err
		}); err != nil {
			return 0, err
		}
	}
	writes, events, err := d.writesAndEvents(ctx, x)
	for _, set := range sets {
		d.report.percentiles(set.name, slices.Collect(maps.Values(set.waits)))
	}
	return float64(writes-writesBefore) / float64(max(1, events-eventsBefore)), err
}

func (d *deployment) writesAndEvents(ctx context.Context, x *searchIndex) (writes, events int64, err error) {
	writes, writesErr := x.writes(ctx)
	events, err = d.counted(ctx)
	return writes, events, errors.Join(writesErr, err)
}
