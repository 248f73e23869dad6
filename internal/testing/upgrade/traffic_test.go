//go:build upgrade

package upgrade

import (
	"encoding/binary"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"freshet/internal/testing/testbed"
)

const (
	appPartitions = 4
	ownPartitions = 2
	videoCount    = 40
	userCount     = 6
)

func videoID(n int) string { return fmt.Sprintf("v%02d", n) }

// video returns a new state of a video. v01 to v05 are the episodes of a show, and half of the others begin a show of their own.
func (r *rig) video(id string) *video {
	words := []string{"night", "market", "river", "noodles", "harbour"}
	v := &video{
		ID: id, AuthorID: fmt.Sprint("a", r.random.IntN(4)), Title: words[r.random.IntN(5)] + " " + words[r.random.IntN(5)],
		Tags: []string{fmt.Sprint("t", r.random.IntN(3)), "all"}, Enabled: true, DurationMS: 100_000,
		PublishedAt: r.model.began.Add(-time.Duration(1+r.random.IntN(100_000)) * time.Minute).Truncate(time.Second),
	}
	if id[len(id)-1]%2 == 0 {
		v.ShowID, v.Season, v.Episode = "show-"+id, 2, 1
	}
	for n := range 5 {
		if id == videoID(n+1) {
			v.ShowID, v.Season, v.Episode = "s1", 1, n+1
		}
	}
	return v
}

// fillCatalogue adds every video.
func (n *node) fillCatalogue() {
	all := make([]*video, videoCount)
	for i := range all {
		all[i] = n.rig.video(videoID(i))
	}
	n.putVideos(all...)
}

// putVideos adds or replaces videos at the catalogue's source.
func (n *node) putVideos(videos ...*video) {
	r, lines := n.rig, []string{}
	for _, v := range videos {
		r.model.videos[v.ID] = v
		row := plainJSON(v).(object)
		row["tags"] = asJSON(v.Tags)
		switch r.source {
		case fromHTTP:
			lines = append(lines, asJSON(v))
		case fromDebezium:
			row["published_at"] = v.PublishedAt.UnixMilli()
			r.produce("rows", 0, debezium("c", "after", row))
		case fromMySQL:
			r.mysql.Exec("REPLACE INTO videos (id, author_id, title, tags, enabled, published_at, duration_ms, show_id, season, episode) VALUES (?,?,?,?,?,?,?,?,?,?)",
				v.ID, v.AuthorID, v.Title, row["tags"], v.Enabled, v.PublishedAt, v.DurationMS, row["show_id"], row["season"], row["episode"])
		}
	}
	if r.source == fromHTTP {
		n.write(http.MethodPost, "/v1/videos", strings.Join(lines, "\n"))
	}
}

func (n *node) deleteVideo(id string) {
	r := n.rig
	r.model.videos[id] = nil
	switch r.source {
	case fromHTTP:
		n.write(http.MethodDelete, "/v1/videos/"+id, "")
	case fromDebezium:
		r.produce("rows", 0, debezium("d", "before", object{"id": id, "author_id": "a0"}))
	case fromMySQL:
		r.mysql.Exec("DELETE FROM videos WHERE id = ?", id)
	}
}

func debezium(op, image string, row object) string {
	return asJSON(object{"op": op, image: row, "source": object{"db": "shop", "table": "videos"}})
}

// changeCatalogue edits, disables and deletes some videos of the second half. An edit may bring one back.
func (n *node) changeCatalogue() {
	r := n.rig
	pick := func() string { return videoID(videoCount/2 + r.random.IntN(videoCount/2)) }
	disabled := r.video(pick())
	disabled.Enabled = false
	n.putVideos(r.video(pick()), r.video(pick()), disabled)
	n.deleteVideo(pick())
}

// message sends a message of the content centre about a video.
func (r *rig) message(action string, version int, fields any) {
	m := plainJSON(fields).(object)
	m["action"], m["version"] = action, version
	r.produce("messages", version%2, asJSON(m))
}

// events returns random events of some types, in every horizon. Plays have a user and a position.
func (r *rig) events(count int, types ...string) []event {
	spans := [][2]time.Duration{{time.Minute, 15 * time.Minute}, {2 * time.Hour, 20 * time.Hour}, {26 * time.Hour, 160 * time.Hour}}
	events := make([]event, count)
	for i := range events {
		span := spans[r.random.IntN(len(spans))]
		age := span[0] + time.Duration(r.random.Int64N(int64(span[1]-span[0])))
		e := event{TS: r.model.began.Add(-age).UnixMilli(), VideoID: videoID(r.random.IntN(videoCount)), Type: types[r.random.IntN(len(types))]}
		if e.Type == "play" {
			e.UserID, e.PlayMS, e.PositionMS = fmt.Sprint("u", r.random.IntN(userCount)), 1+r.random.Int64N(90_000), 1+r.random.Int64N(90_000)
		}
		events[i] = e
	}
	return events
}

// inApp returns an event as the topic "app" spells it.
func (e event) inApp() object {
	record := plainJSON(e).(object)
	record["item"], record["action"] = e.VideoID, e.Type
	delete(record, "video_id")
	delete(record, "type")
	return record
}

// send writes events to one partition of the topic "app".
func (r *rig) send(partition int, events ...event) {
	values := make([]string, len(events))
	for i, e := range events {
		values[i] = asJSON(e.inApp())
	}
	r.produce("app", partition, values...)
	r.model.receive(events...)
}

// traffic sends events to every partition of the topic "app", and some over HTTP. The mapping may not know the extra types.
func (n *node) traffic(extraTypes ...string) {
	r := n.rig
	for partition := range appPartitions {
		r.send(partition, r.events(40, append(extraTypes, "view", "click", "play", "like", "comment", "share")...)...)
	}
	posted, lines := r.events(40, "exposure", "click", "play", "share"), []string{}
	for _, e := range posted {
		lines = append(lines, asJSON(e))
	}
	n.write(http.MethodPost, "/v1/events", strings.Join(lines, "\n"))
	r.model.receive(posted...)
}

// eventsFile returns events, and a CSV file of them.
func (r *rig) eventsFile() ([]event, string) {
	events, text := r.events(60, "exposure", "click"), "ts,video_id,type,user_id\n"
	for i, e := range events {
		text += fmt.Sprintf("%d,%s,%s,u%d\n", e.TS, e.VideoID, e.Type, i%userCount)
	}
	return events, r.file("events.csv", text)
}

func (n *node) putPosition(user, id string, position int64) {
	w := watch{VideoID: id, PositionMS: position, TS: n.rig.model.began.UnixMilli() - 100_000 + position}
	n.write(http.MethodPut, "/v1/users/"+user+"/history/"+id, asJSON(object{"position_ms": w.PositionMS, "ts": w.TS}))
	n.rig.model.watch(user, w)
}

func (n *node) deletePosition(user, id string) {
	n.write(http.MethodDelete, "/v1/users/"+user+"/history/"+id, "")
	n.rig.model.watch(user, watch{VideoID: id, removed: true})
}

func (n *node) erase(user string) {
	n.write(http.MethodDelete, "/v1/users/"+user+"/history", "")
	for i := range videoCount {
		n.rig.model.watch(user, watch{VideoID: videoID(i), removed: true})
	}
}

// The ids of the Avro schemas in the registry.
const (
	plainSchema = iota + 1
	// aliasedSchema has play_ms only as an alias of a field.
	aliasedSchema
	// dashedSchema has a dash in its namespace.
	dashedSchema
)

func startRegistry(t *testing.T) (url string) {
	const layout = `{"type":"record","name":"Event","namespace":%q,"fields":[{"name":"ts","type":"long"},` +
		`{"name":"item","type":"string"},{"name":"action","type":"string"},{%s,"type":"long"}]}`
	registry := testbed.NewRegistry(t)
	registry.Put(plainSchema, testbed.Schema{Text: fmt.Sprintf(layout, "app", `"name":"play_ms"`)})
	registry.Put(aliasedSchema, testbed.Schema{Text: fmt.Sprintf(layout, "app", `"name":"watch_ms","aliases":["play_ms"]`)})
	registry.Put(dashedSchema, testbed.Schema{Text: fmt.Sprintf(layout, "app.video-events", `"name":"play_ms"`)})
	registry.Start()
	return registry.URL
}

// inAvro returns an event as a record of one of those schemas.
func (e event) inAvro(schema int) string {
	b := binary.AppendVarint(nil, e.TS)
	for _, text := range []string{e.VideoID, e.Type} {
		b = append(binary.AppendVarint(b, int64(len(text))), text...)
	}
	return string(testbed.Frame(schema, binary.AppendVarint(b, e.PlayMS)...))
}
