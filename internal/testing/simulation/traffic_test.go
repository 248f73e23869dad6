package simulation

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/sources/events"
)

// sdkTopic is the user's topic, in a world that has one.
const sdkTopic = "sdk"

// retryWithin is how long after a record its retry may be sent. Ids are remembered for longer.
const retryWithin = 50 * time.Minute

// kind is what must become of an event.
type kind string

const (
	good kind = "good"
	// old events are from over a week ago, and so are expired unless a longer horizon holds them.
	old    kind = "old"
	future kind = "future"
	// nameless events lack a video.
	nameless kind = "nameless"
	// The right mapping ignores these two, and the wrong one counts them as plays.
	byBot kind = "bot"
	peek  kind = "peek"
	// The right mapping counts a view as a play, and the wrong one does not know the type.
	view kind = "view"
)

// mappings returns the behaviour topics, each with its right or its wrong mapping.
func (w *world) mappings(wrong bool) map[string]events.Mapping {
	own := events.Mapping{Canonical: true}
	sdk := events.Mapping{
		Fields: events.Fields{EventID: "event_id"}, Each: "batch", Attrs: map[string]string{"bot": "bot", "surface": "attrs.surface"},
		TypeValues: map[string]string{"view": "play"}, IgnoreTypes: []string{"peek"}, DropIf: "attrs.bot == true",
	}
	if wrong {
		sdk.TypeValues, sdk.IgnoreTypes, sdk.DropIf = map[string]string{"peek": "play"}, nil, ""
	}
	if w.rekeyed {
		// Days may pass between the forwarding of an event and of its copy.
		own.Repeats = events.Repeats{Within: 7 * day}
		sdk.Repeats = events.Repeats{Within: 7 * day, Rekey: true}
	}
	topics := map[string]events.Mapping{w.client.Topics.Events: own}
	if w.sdk {
		topics[sdkTopic] = sdk
	}
	return topics
}

// message is one element of a record. It is one event for each of its videos.
type message struct {
	kind   kind
	id     string
	videos []string
	// user and surface may be empty.
	user, surface, counter string
	// The position is sent for users who have a history. A play lasts as long.
	position
	// sent is set once it has been sent, so that it is a repeat from then on.
	sent bool
}

// upload is one record, which a user's device sends.
type upload struct {
	topic, user string
	at          time.Time
	messages    []*message
}

func (m *model) newMessage(r *rand.Rand, topic, user string) *message {
	kinds := append(slices.Repeat([]kind{good}, 20), old, old, old, old, future, nameless)
	if topic == sdkTopic {
		kinds = append(kinds, slices.Repeat([]kind{byBot, peek, view}, 4)...)
	}
	e, first := &message{kind: pick(r, kinds...), user: user, surface: pick(r, "home", "home", "search", "push", ""), counter: "play"}, r.IntN(len(ids))
	at := m.w.now().Add(-upTo(r, pick(r, time.Second, time.Second, 2*time.Hour, 72*time.Hour)))
	switch e.kind {
	case good:
		e.counter = pick(r, "play", "play", "play", "click", "like", "exposure")
	case old: // some are about to leave the 30 days, or have just left them
		at = at.Add(-pick(r, 7*day+time.Hour, 9*day, 27*day, 29*day, 31*day, 400*day))
	case future:
		at = at.Add(1000 * day)
	}
	e.videos, e.position = []string{ids[first]}, position{at.UnixMilli(), r.Int64N(1000)}
	if e.kind == good && topic == sdkTopic && r.IntN(4) == 0 {
		e.videos = append(e.videos, ids[(first+1)%len(ids)])
	}
	m.messages++
	if m.w.repeats && (topic == sdkTopic || r.IntN(4) > 0) {
		e.id = fmt.Sprint("e", m.messages)
	}
	return e
}

// moves reports whether the message has a watch position.
func (e *message) moves() bool {
	return (e.kind == good || e.kind == old) && slices.Contains(users, e.user)
}

func (e *message) json() string {
	text := fmt.Sprintf(`{"ts":%d`, e.ts)
	if e.user != "" {
		text += fmt.Sprintf(`,"user_id":%q`, e.user)
	}
	if e.surface != "" {
		text += fmt.Sprintf(`,"attrs":{"surface":%q}`, e.surface)
	}
	if e.id != "" {
		text += fmt.Sprintf(`,"event_id":%q`, e.id)
	}
	if len(e.videos) > 1 {
		text += `,"video_id":[` + strings.Join(e.videos, ",") + "]"
	} else if e.kind != nameless {
		text += `,"video_id":` + e.videos[0]
	}
	switch e.kind {
	case peek, view:
		return text + fmt.Sprintf(`,"type":%q}`, e.kind)
	case byBot:
		return text + `,"type":"play","bot":true}`
	}
	if e.moves() {
		text += fmt.Sprintf(`,"position_ms":%d`, e.ms)
	}
	if e.counter == "play" {
		text += fmt.Sprintf(`,"play_ms":%d`, e.ms)
	}
	return text + fmt.Sprintf(`,"type":%q}`, e.counter)
}

// acts returns the events that the message is, if it is counted.
func (e *message) acts(early bool) (acts []act) {
	for _, id := range e.videos {
		a := act{video: id, user: e.user, surface: e.surface, counter: e.counter, at: time.UnixMilli(e.ts), early: early}
		if e.counter == "play" && (e.kind == good || e.kind == old) {
			a.playMS = e.ms
		}
		acts = append(acts, a)
	}
	return acts
}

// sendCrowd sends one record in which so many users play a video that its sketches are stored apart.
func (m *model) sendCrowd(r *rand.Rand) {
	u, id := upload{topic: m.w.client.Topics.Events}, pick(r, ids...)
	at := m.w.now().Add(-upTo(r, pick(r, time.Second, 2*time.Hour, 7*day, 40*day)))
	for _, n := range r.Perm(60)[:45] {
		u.messages = append(u.messages, &message{kind: good, videos: []string{id}, user: fmt.Sprint("fan", n), counter: "play", position: position{ts: at.UnixMilli()}})
	}
	m.send(r, u)
}

// sendPast sends one record that gives a video and a user so many hours and days that their old buckets are stored closed.
func (m *model) sendPast(r *rand.Rand) {
	u, id := upload{topic: m.w.client.Topics.Events, user: "di"}, pick(r, ids...)
	for range 24 {
		at := m.w.now().Add(-upTo(r, pick(r, 26*time.Hour, 8*day, 32*day)))
		u.messages = append(u.messages, &message{kind: good, videos: []string{id}, user: u.user, surface: "home", counter: "play", position: position{ts: at.UnixMilli()}})
	}
	m.send(r, u)
}

// sendBinge sends one record in which a user does more than their profile keeps.
func (m *model) sendBinge(r *rand.Rand) {
	u := upload{topic: m.w.client.Topics.Events, user: "cy"}
	for range profilePairs + 30 {
		at := m.w.now().Add(-upTo(r, 4*time.Hour))
		u.messages = append(u.messages, &message{kind: good, videos: []string{pick(r, ids...)}, user: u.user, counter: "click", position: position{ts: at.UnixMilli()}})
	}
	m.send(r, u)
}

// sendEvents sends a few records: new ones, retries, and retries that have a new message among the old.
func (m *model) sendEvents(r *rand.Rand) {
	for range 1 + r.IntN(3) {
		u := upload{topic: m.w.client.Topics.Events, user: pick(r, pick(r, users, senders)...), at: m.w.now()}
		if m.w.sdk && r.IntN(4) > 0 {
			u.topic = sdkTopic
		}
		if r.IntN(24) == 0 {
			m.account.read++
			m.bad[originOf(m.produce(r, u, `{"ts":177`))] = true
			continue
		}
		fresh := pick(r, 1, 1, 2, 4)
		m.retriable = slices.DeleteFunc(m.retriable, func(sent upload) bool { return u.at.Sub(sent.at) > retryWithin })
		if len(m.retriable) > 0 && r.IntN(3) == 0 {
			u, fresh = pick(r, m.retriable...), r.IntN(2)
			u.messages = slices.Clone(u.messages[r.IntN(len(u.messages)):])
		}
		for range fresh {
			u.messages = append(u.messages, m.newMessage(r, u.topic, u.user))
		}
		m.send(r, u)
		u.messages = slices.DeleteFunc(u.messages, func(e *message) bool { return e.id == "" })
		if len(u.messages) > 0 {
			m.retriable = append(m.retriable, u)
		}
	}
}

func (m *model) send(r *rand.Rand, u upload) {
	var elements []string
	var refused []int
	first := len(m.acts)
	for i, e := range u.messages {
		elements = append(elements, e.json())
		if !m.expect(u, e) {
			refused = append(refused, i+1)
		}
	}
	value, alone := "["+strings.Join(elements, ",")+"]", len(elements) == 1 && r.IntN(4) > 0
	if alone {
		value = elements[0]
	} else if u.topic == sdkTopic {
		value = `{"batch":` + value + "}"
	}
	record := m.produce(r, u, value)
	origin := originOf(record)
	m.mu.Lock()
	defer m.mu.Unlock()
	for i := first; i < len(m.acts); i++ {
		m.acts[i].partition, m.acts[i].offset = kafka.Partition{Topic: record.Topic, Number: record.Partition}, record.Offset
	}
	for _, element := range refused {
		if alone {
			m.bad[origin] = true
		} else {
			m.bad[fmt.Sprint(origin, "#", element)] = true
		}
	}
}

// expect notes what must come of sending a message, and reports false if that is a dead letter.
func (m *model) expect(u upload, e *message) bool {
	repeated, n, at := e.sent, int64(len(e.videos)), time.UnixMilli(e.ts)
	e.sent = true
	acts := e.acts(!m.w.allCount())
	if e.moves() {
		for _, id := range e.videos {
			m.watch(u.user, id, e.position)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.account.read += n
	if !repeated && (e.kind == good || e.kind == old || e.kind == view) {
		m.acts = append(m.acts, acts...)
	}
	unwanted := e.kind == byBot || e.kind == peek
	switch {
	case e.kind == future && repeated && m.keyed(u.topic): // its first copy is the dead letter
		m.account.repeats += n
	case e.kind == future, e.kind == nameless, e.kind == view && m.w.wrong:
		return false
	case unwanted && !m.w.wrong:
		m.account.ignored += n
	case repeated:
		m.account.repeats += n
		m.w.tally.add(retried)
	default:
		m.account.accepted = append(m.account.accepted, slices.Repeat([]time.Time{at}, int(n))...)
		if at.Before(m.w.longest().start(m.w.now().Add(-maxSkew))) {
			m.account.expired += n
		}
		if unwanted {
			m.miscounted = append(m.miscounted, acts...)
		}
	}
	return true
}

// keyed reports whether each user's records share a partition of a topic.
func (m *model) keyed(topic string) bool { return m.w.repeats && (topic != sdkTopic || !m.w.rekeyed) }

// produce writes a record.
func (m *model) produce(r *rand.Rand, u upload, value string) *kgo.Record {
	record := &kgo.Record{Topic: u.topic, Partition: r.Int32N(2), Value: []byte(value), Timestamp: m.w.now()}
	if m.keyed(u.topic) {
		record.Key, record.Partition = []byte(u.user), int32(slices.Index(senders, u.user)%2)
	}
	check(m.w.t, m.w.producer.ProduceSync(m.w.t.Context(), record).FirstErr())
	m.w.sent = m.account.read
	m.w.log.Info("sent", "origin", originOf(record), "value", strings.ReplaceAll(value, `"`, ""))
	return record
}

func originOf(record *kgo.Record) string {
	return fmt.Sprintf("%s/%d/%d", record.Topic, record.Partition, record.Offset)
}

// doubt notes that retention has deleted the events from the given offsets on, which the workers may not have counted.
func (m *model) doubt(from kafka.Positions) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for i, a := range m.acts {
		m.acts[i].doubtful = a.offset >= from[a.partition]
	}
}

// miscount has a process count some traffic under the wrong mapping, before the faults begin.
func (m *model) miscount(r *rand.Rand) {
	w := m.w
	w.locked(func() {
		w.wrong = true
		w.start(0)
	})
	for range 5 {
		m.sendEvents(r)
	}
	ctx, cancel := context.WithTimeout(w.t.Context(), time.Minute)
	defer cancel()
	check(w.t, w.observer(m.store).WaitCounted(ctx, nil))
	w.end()
	w.locked(func() { w.wrong, w.off, w.miscountedBy = false, false, w.now() })
	// Whether a copy is a repeat of an event that was read under another mapping is not promised.
	m.retriable = slices.DeleteFunc(m.retriable, func(u upload) bool {
		return slices.ContainsFunc(u.messages, func(e *message) bool { return e.kind == view })
	})
}
