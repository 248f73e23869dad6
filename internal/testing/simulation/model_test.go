package simulation

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/internal/ops/delivery"
	"freshet/internal/ops/status"
	"freshet/internal/video"
	"freshet/sinks/index"
	"freshet/sinks/shard"
	"freshet/sinks/topics/deadletter"
)

// model sends the input, and knows by plain counting what must come of it.
type model struct {
	w     *world
	store *shard.Store

	catalogue map[string]video.Video
	imported  map[subject]map[string]int
	// erased is when each user was last erased.
	erased map[string]time.Time
	// since is what Freshet last said of the options when it was asked for each subject.
	since map[subject]map[string]int64

	mu      sync.Mutex
	acts    []act
	watched map[[2]string]position // by user and video
	// miscounted are the plays that came of the wrong mapping.
	miscounted []act
	account    account
	bad        map[string]bool // by origin
	retriable  []upload
	messages   int
}

func newModel(w *world) *model {
	return &model{
		w: w, store: shard.NewStore(w.redis.direct, prefix, w.kafka.Shards), catalogue: map[string]video.Video{}, imported: map[subject]map[string]int{},
		erased: map[string]time.Time{}, since: map[subject]map[string]int64{}, watched: map[[2]string]position{}, bad: map[string]bool{},
	}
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
	shown
}

// plays returns the times of a video's plays among some events.
func plays(acts []act, id string) (times []time.Time) {
	for _, a := range acts {
		if a.video == id && a.counter == "play" {
			times = append(times, a.at)
		}
	}
	return times
}

// see checks a write as it lands: at no moment may the index have more plays than were sent.
func (m *model) see(write index.Write) {
	var doc document
	check(m.w.t, json.Unmarshal(write.Body, &doc))
	m.mu.Lock()
	defer m.mu.Unlock()
	sent := len(plays(m.acts, write.ID)) + len(plays(m.miscounted, write.ID))
	for _, counts := range doc.Stats {
		if counts["play"] > float64(sent) {
			m.w.t.Errorf("%s reached the index when %d plays had been sent", write.Body, sent)
		}
	}
}

// compareRedis checks the plays in every bucket of every video's week.
func (m *model) compareRedis() error {
	entries, err := m.store.Read(m.w.t.Context(), ids...)
	for _, e := range entries {
		for h, horizon := range weekHorizons {
			got, want := map[int64]int64{}, map[int64]int64{}
			e.Stats.Walk(h, m.w.now().Unix()/60, func(minute int64, counts []int64) {
				if counts[video.Play] != 0 {
					got[minute] = counts[video.Play]
				}
			})
			for _, at := range plays(m.acts, e.ID) {
				if !at.Before(horizon.start(m.w.now())) {
					want[at.Truncate(horizon.unit).Unix()/60]++
				}
			}
			if !maps.Equal(got, want) {
				return fmt.Errorf("over %s, Redis has %v for video %s, want %v", horizon.name, got, e.ID, want)
			}
		}
	}
	return err
}

// compareIndex checks that a search finds each enabled video once, under its author, and nothing else.
// Once old counts have decayed, the documents must have all the figures too.
func (m *model) compareIndex(decayed bool) error {
	result, err := m.w.index.Search(m.w.t.Context(), index.Query{})
	found, want := map[string]string{}, map[string]string{}
	for id, v := range m.catalogue {
		if v.Enabled {
			want[id] = v.AuthorID
		}
	}
	for _, hit := range result.Hits {
		var doc document
		check(m.w.t, json.Unmarshal(hit.Source, &doc))
		found[doc.ID] += doc.AuthorID
		if decayed && len(doc.figures()) != m.w.figures() {
			err = fmt.Errorf("the index has %s, want %d figures", hit.Source, m.w.figures())
		} else if decayed && err == nil {
			least, most := m.bounds(m.w.now(), m.since[subject{"video", doc.ID}])
			err = between("the document "+doc.ID, doc.figures(), least.video(doc.ID), most.video(doc.ID))
		}
	}
	if !maps.Equal(found, want) {
		return fmt.Errorf("the index has the authors %v, want %v", found, want)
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
	oldest, young := m.w.longest().start(m.w.now()), int64(0)
	if m.w.midway || m.w.forfeit > 0 {
		oldest = options{}.longest().start(m.w.now())
	}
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
