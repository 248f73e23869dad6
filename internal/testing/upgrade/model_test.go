//go:build upgrade

package upgrade

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// model works out the API's answers from what was sent, with none of Freshet's code.
//
// Every event is from before the test began, and at least 40 minutes from leaving a horizon. So the
// answers do not depend on when they are asked for.
type model struct {
	began time.Time
	// videos has a nil entry for each one that was deleted.
	videos map[string]*video
	// aliases are the type values that the mapping of the topic "app" knows.
	aliases map[string]string
	counted []event
	// waiting are dead letters that a mapping of their type would mend.
	waiting []event
	// records is how many events were sent to the behaviour topics. Of those, letters were bad and repeats are dropped.
	records, letters, repeats int
	histories                 map[string]map[string]watch
	// erasedBefore is a user whom the release erased. All events are older than that, so a recount leaves the user nothing.
	erasedBefore string
}

type video struct {
	ID          string    `json:"id"`
	AuthorID    string    `json:"author_id"`
	Title       string    `json:"title"`
	Tags        []string  `json:"tags"`
	Enabled     bool      `json:"enabled"`
	PublishedAt time.Time `json:"published_at"`
	DurationMS  int64     `json:"duration_ms"`
	ShowID      string    `json:"show_id,omitempty"`
	Season      int       `json:"season,omitempty"`
	Episode     int       `json:"episode,omitempty"`
}

type event struct {
	TS         int64  `json:"ts"`
	VideoID    string `json:"video_id"`
	Type       string `json:"type"`
	UserID     string `json:"user_id,omitempty"`
	PlayMS     int64  `json:"play_ms,omitempty"`
	PositionMS int64  `json:"position_ms,omitempty"`
}

type watch struct {
	VideoID    string `json:"video_id"`
	PositionMS int64  `json:"position_ms"`
	TS         int64  `json:"ts"`
	// removed is final, since a removal is later than any event.
	removed bool
}

var counters = []string{"exposure", "click", "play", "like", "comment", "share", "play_ms"}

func newModel() *model {
	return &model{began: time.Now().UTC(), videos: map[string]*video{}, histories: map[string]map[string]watch{}}
}

// known returns an event with its canonical type, if the mapping knows its type.
func (m *model) known(e event) (event, bool) {
	e.Type = cmp.Or(m.aliases[e.Type], e.Type)
	return e, slices.Contains(counters, e.Type)
}

// receive adds records of a behaviour topic.
func (m *model) receive(events ...event) {
	for _, sent := range events {
		m.records++
		e, ok := m.known(sent)
		if !ok {
			m.letters++
			m.waiting = append(m.waiting, e)
			continue
		}
		m.counted = append(m.counted, e)
		if e.PositionMS > 0 {
			m.watch(e.UserID, watch{VideoID: e.VideoID, PositionMS: e.PositionMS, TS: e.TS})
		}
	}
}

// replay counts the dead letters that the mapping now knows, and returns how many there were.
func (m *model) replay() int {
	before := len(m.counted)
	m.waiting = slices.DeleteFunc(m.waiting, func(letter event) bool {
		e, ok := m.known(letter)
		if ok {
			m.counted = append(m.counted, e)
		}
		return ok
	})
	return len(m.counted) - before
}

func (m *model) watch(user string, w watch) {
	if m.histories[user] == nil {
		m.histories[user] = map[string]watch{}
	}
	last := m.histories[user][w.VideoID]
	if w.removed || !last.removed && cmp.Or(cmp.Compare(w.TS, last.TS), cmp.Compare(w.PositionMS, last.PositionMS)) > 0 {
		m.histories[user][w.VideoID] = w
	}
}

// answers returns every answer that the model can tell.
func (m *model) answers() answers {
	all := m.servedWith(nil)
	all["/v1/status"] = object{"healthy": true, "events": object{
		"read": m.records, "counted": m.records - m.letters - m.repeats, "dead_lettered": m.letters, "expired": 0, "gaps": 0, "lag": 0,
	}}
	return all
}

// servedWith returns the answers about videos and users, once some more events have reached the shards.
func (m *model) servedWith(more []event) answers {
	byVideo := map[string][]event{}
	for _, e := range slices.Concat(m.counted, more) {
		byVideo[e.VideoID] = append(byVideo[e.VideoID], e)
	}
	all, enabled := answers{}, []object{}
	for _, id := range slices.Sorted(maps.Keys(m.videos)) {
		v, events, path := m.videos[id], byVideo[id], "/v1/videos/"+id
		if v == nil {
			all[path] = nil
			continue
		}
		item := plainJSON(v).(object)
		item["stats"] = map[string]map[string]int64{
			"1h": total(m.within(time.Hour, events)), "24h": total(m.within(24*time.Hour, events)), "7d": total(events),
		}
		all[path] = item
		all[path+"/series?step=minute"] = series(time.Minute, m.within(time.Hour, events))
		all[path+"/series?step=hour"] = series(time.Hour, events)
		if v.Enabled {
			enabled = append(enabled, item)
		}
	}
	all["/v1/recall?limit=1000&sort=click_7d"] = ranking(enabled, "7d", "click")
	// A search by author reads one shard of the index, so it shows a document that is routed wrongly.
	all["/v1/recall?limit=1000&sort=like_24h&author_id=a1"] = ranking(
		slices.DeleteFunc(enabled, func(item object) bool { return item["author_id"] != "a1" }), "24h", "like")

	for user, history := range m.histories {
		items := []watch{}
		for _, w := range history {
			if !w.removed {
				items = append(items, w)
			}
		}
		slices.SortFunc(items, func(a, b watch) int { return cmp.Compare(b.TS, a.TS) })
		all[historyPath(user)] = object{"items": items}
	}
	return all
}

func historyPath(user string) string { return "/v1/users/" + user + "/history?limit=1000" }

func (m *model) within(horizon time.Duration, events []event) []event {
	return slices.DeleteFunc(slices.Clone(events), func(e event) bool { return e.TS < m.began.Add(-horizon).UnixMilli() })
}

func total(events []event) map[string]int64 {
	counts := map[string]int64{}
	for _, name := range counters {
		counts[name] = 0
	}
	for _, e := range events {
		counts[e.Type]++
		counts["play_ms"] += e.PlayMS
	}
	return counts
}

func series(step time.Duration, events []event) object {
	buckets := map[time.Time][]event{}
	for _, e := range events {
		start := time.UnixMilli(e.TS).UTC().Truncate(step)
		buckets[start] = append(buckets[start], e)
	}
	items := []object{}
	for _, start := range slices.SortedFunc(maps.Keys(buckets), time.Time.Compare) {
		item := object{"start": start}
		for name, count := range total(buckets[start]) {
			item[name] = count
		}
		items = append(items, item)
	}
	return object{"items": items}
}

// ranking sorts items, which are in the order of their ids, by one counter.
func ranking(items []object, horizon, counter string) object {
	count := func(item object) int64 { return item["stats"].(map[string]map[string]int64)[horizon][counter] }
	items = slices.Clone(items)
	slices.SortStableFunc(items, func(a, b object) int { return cmp.Compare(count(b), count(a)) })
	return object{"items": items}
}
