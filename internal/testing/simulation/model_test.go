package simulation

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/internal/ops/delivery"
	"freshet/internal/ops/status"
	"freshet/internal/video"
	"freshet/sinks/index"
	"freshet/sinks/shard"
	"freshet/sinks/topics/catalog"
	"freshet/sinks/topics/deadletter"
)

var ids = []string{"0", "1", "2", "3", "4"}

// model sends the input, and knows by plain counting what must come of it.
type model struct {
	w     *world
	store *shard.Store

	mu      sync.Mutex
	plays   map[string][]time.Time
	authors map[string]string      // of the videos that are enabled
	watched map[[2]string]position // by user and video
	// miscounted is how many plays each video got from the wrong mapping.
	miscounted map[string]int
	account    account
	bad        map[string]bool // by origin
	retriable  []upload
	messages   int
}

// account counts the events that were sent, by what the workers must make of them.
type account struct {
	read, repeats, ignored int64
	// accepted has the time of each event that is counted or expired. Of those, expired were too old from the start.
	accepted []time.Time
	expired  int64
}

type document struct {
	ID       string `json:"id"`
	AuthorID string `json:"author_id"`
	Enabled  bool   `json:"enabled"`
	Stats    map[string]struct{ Play int64 }
}

func (m *model) changeVideo(r *rand.Rand, id string) {
	v := video.Video{ID: id, AuthorID: pick(r, "a", "b", "c", "d"), Enabled: r.IntN(6) > 0}
	delete(m.authors, id)
	if r.IntN(6) == 0 {
		check(m.w.t, catalog.DeleteVideo(m.w.t.Context(), m.w.client, id))
		return
	}
	check(m.w.t, catalog.PutVideos(m.w.t.Context(), m.w.client, []video.Video{v}))
	if v.Enabled {
		m.authors[id] = v.AuthorID
	}
}

// see checks a write as it lands: at no moment may the index have more plays than were sent.
func (m *model) see(write index.Write) {
	var doc document
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := json.Unmarshal(write.Body, &doc); err != nil || doc.Stats["7d"].Play > int64(len(m.plays[write.ID])+m.miscounted[write.ID]) {
		m.w.t.Errorf("%s reached the index when %d plays had been sent: %v", write.Body, len(m.plays[write.ID]), err)
	}
}

// want counts a video's plays in the buckets of the given length, from so many before the present one.
func (m *model) want(id string, unit time.Duration, span int) (buckets map[int64]int64, total int64) {
	buckets = map[int64]int64{}
	oldest := m.w.now().Truncate(unit).Add(-time.Duration(span-1) * unit)
	for _, at := range m.plays[id] {
		if !at.Before(oldest) {
			buckets[at.Truncate(unit).Unix()/60]++
			total++
		}
	}
	return buckets, total
}

var horizons = [...]struct {
	name string
	unit time.Duration
	span int
}{{"1h", time.Minute, 60}, {"24h", time.Hour, 24}, {"7d", time.Hour, 168}}

// compareRedis checks every bucket of every video.
func (m *model) compareRedis() error {
	entries, err := m.store.Read(m.w.t.Context(), ids...)
	for _, e := range entries {
		for h, horizon := range horizons {
			got := map[int64]int64{}
			e.Stats.Walk(h, m.w.now().Unix()/60, func(minute int64, counts []int64) { got[minute] = counts[video.Play] })
			if want, _ := m.want(e.ID, horizon.unit, horizon.span); !maps.Equal(got, want) {
				return fmt.Errorf("over %s, Redis has %v for video %s, want %v", horizon.name, got, e.ID, want)
			}
		}
	}
	return err
}

// compareIndex checks that a search finds each enabled video once, under its author, and nothing else.
func (m *model) compareIndex(decayed bool) error {
	result, err := m.w.index.Search(m.w.t.Context(), index.Query{})
	found := map[string]string{}
	for _, hit := range result.Hits {
		var doc document
		check(m.w.t, json.Unmarshal(hit.Source, &doc))
		found[doc.ID] += doc.AuthorID
		for _, horizon := range horizons {
			if _, want := m.want(doc.ID, horizon.unit, horizon.span); decayed && doc.Stats[horizon.name].Play != want {
				err = fmt.Errorf("the index has %s, want %d plays over %s", hit.Source, want, horizon.name)
			}
		}
	}
	if !maps.Equal(found, m.authors) {
		return fmt.Errorf("the index has the authors %v, want %v", found, m.authors)
	}
	return err
}

// compareDelivery checks that Freshet's own check for lost counts raises no false alarm.
func (m *model) compareDelivery() error {
	goal, err := delivery.Now(m.w.t.Context(), m.w.client)
	if err != nil {
		return err
	}
	report, err := goal.Check(m.w.t.Context(), m.store, m.w.now())
	return errors.Join(err, report.Err())
}

// compareAccount checks that each event is counted, expired, a repeat, ignored or a dead letter, and the right one.
// A good event may have expired while it waited, and one that retention took may be in a reported gap instead.
func (m *model) compareAccount(observer *status.Observer) error {
	want, dead := m.account, int64(len(m.bad))
	oldest, young := m.w.now().Truncate(time.Hour).Add(-167*time.Hour), int64(0)
	for _, at := range want.accepted {
		if !at.Before(oldest) {
			young++
		}
	}
	e := observer.Collect(m.w.t.Context()).Events
	unread, fresh := want.read-e.Read, int64(len(want.accepted))-want.expired
	if e.Read != e.Counted+e.Expired+e.DeadLettered+e.Repeats+e.Ignored ||
		unread < 0 || unread > m.w.forfeit || unread > 0 && e.Gaps == 0 || m.w.forfeit == 0 && e.Gaps > 0 ||
		e.Counted > fresh || e.Counted < young || e.Counted+e.Expired > int64(len(want.accepted)) ||
		e.Repeats != want.repeats || e.Ignored != want.ignored || e.DeadLettered > dead {
		return fmt.Errorf("the status has %+v, want %d read: %d to %d counted, %d repeats, %d ignored and %d dead, with at most %d in gaps",
			e, want.read, young, fresh, want.repeats, want.ignored, dead, m.w.forfeit)
	}
	letters := map[string]bool{}
	err := m.w.client.Scan(m.w.t.Context(), kafka.Partition{Topic: m.w.client.Topics.DeadLetters}, func(record *kgo.Record) error {
		letter, err := deadletter.Decode(record)
		origin := letter.Origin[:len(letter.Origin)-len("@")-len(kafka.TopicID{}.String())]
		letters[origin] = true
		if err == nil && !m.bad[origin] {
			return fmt.Errorf("%s is a dead letter, though it is good: %s", origin, letter.Reason)
		}
		return err
	})
	if err == nil && int64(len(letters)) < e.DeadLettered {
		return fmt.Errorf("the dead letters are %v, want %v", letters, m.bad)
	}
	return err
}
