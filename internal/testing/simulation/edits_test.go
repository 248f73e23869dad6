package simulation

// This file has the input other than events: changes to the catalogue, imported features and erasures.

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/video"
	"freshet/sinks/topics/catalog"
	"freshet/sinks/topics/deltas"
)

var (
	ids     = []string{"0", "1", "2", "3", "4"}
	authors = []string{"a", "b", "c", "d"}
	// senders are the users who send events. The first have a watch history, and the last is anonymous.
	senders = append(slices.Clip(users), "cy", "di", "ed", "")
)

// What came of the input, for the tally.
const (
	pruned action = "a dump pruned a video"
	erased action = "a user was erased"
	forgot action = "a profile was full"
)

// subject is a video, an author or a user.
type subject struct{ kind, id string }

func (s subject) String() string { return s.kind + " " + s.id }

func (m *model) subjects() (all []subject) {
	for kind, list := range [][]string{ids, authors, senders[:len(senders)-1]} {
		for _, id := range list {
			all = append(all, subject{[]string{"video", "author", "user"}[kind], id})
		}
	}
	return all
}

func newVideo(r *rand.Rand, id string) video.Video {
	return video.Video{ID: id, AuthorID: pick(r, authors...), Enabled: r.IntN(6) > 0, Tags: pick(r, nil, []string{"food"}, []string{"food", "pets"})}
}

func (m *model) changeVideo(r *rand.Rand, id string) {
	if r.IntN(6) == 0 {
		check(m.w.t, catalog.DeleteVideo(m.w.t.Context(), m.w.client, id))
		delete(m.catalogue, id)
	} else {
		m.catalogue[id] = newVideo(r, id)
		check(m.w.t, catalog.PutVideos(m.w.t.Context(), m.w.client, []video.Video{m.catalogue[id]}))
	}
	m.w.log.Info("changed", "video", id, "author", m.catalogue[id].AuthorID)
}

// dump reloads the catalogue, in which some videos have changed or gone unseen. One video changes meanwhile, and that change wins.
func (m *model) dump(r *rand.Rand) {
	log, live := m.w.client, pick(r, ids...)
	marks, err := catalog.MarkAll(m.w.t.Context(), log)
	check(m.w.t, err)
	m.changeVideo(r, live)
	var records []*kgo.Record
	for _, id := range ids {
		v, found := newVideo(r, id), r.IntN(3) > 0
		if found {
			records = append(records, (&catalog.Change{Kind: catalog.Dumped, ID: id, Video: &v, At: marks[video.Shard(id, len(marks))]}).Record(log))
		}
		if _, present := m.catalogue[id]; id != live && found {
			m.catalogue[id] = v
		} else if id != live && present {
			delete(m.catalogue, id)
			m.w.tally.add(pruned)
		}
	}
	for n, at := range marks {
		records = append(records, (&catalog.Change{Kind: catalog.Prune, At: at}).RecordFor(log, n))
	}
	check(m.w.t, log.Produce(m.w.t.Context(), records...))
	m.w.log.Info("dumped", "catalogue", m.catalogue)
}

// importFeature sets or removes one imported feature.
func (m *model) importFeature(r *rand.Rand) {
	s, name, value, now := pick(r, m.subjects()...), pick(r, "x", "y"), r.IntN(4), m.w.now()
	members := fmt.Appendf(nil, `{%q:%d}`, name, value)
	if m.imported[s] == nil {
		m.imported[s] = map[string]int{}
	}
	if value == 0 {
		members = fmt.Appendf(nil, `{%q:null}`, name)
		delete(m.imported[s], name)
	} else if s.kind != "user" || now.After(m.erased[s.id]) {
		m.imported[s][name] = value
	}
	kind := map[string]video.KeyKind{"video": video.ImportedVideoKind, "author": video.ImportedAuthorKind, "user": video.ImportedUserKind}[s.kind]
	log, key := m.w.client, deltas.ImportKey(kind, s.id, now.UnixMilli(), members)
	check(m.w.t, log.Produce(m.w.t.Context(), deltas.Command(log.Topics.Deltas, video.Shard(s.id, log.Shards()), 0, nil, key)))
	m.w.log.Info("imported", "of", s, "members", string(members))
}

// erase erases a user's figures, though some of their events are still on their way and others will come late.
func (m *model) erase(user string) {
	log, now := m.w.client, m.w.now()
	check(m.w.t, log.Produce(m.w.t.Context(), deltas.Erasure(log.Topics.Deltas, log.Shards(), user, now.UnixMilli())))
	m.erased[user] = now
	delete(m.imported, subject{"user", user})
	m.w.tally.add(erased)
	m.w.log.Info("erased", "user", user, "at", now.UnixMilli())
}
