package simulation

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"freshet/internal/history"
	"freshet/internal/video"
	historyworker "freshet/pipelines/history"
	"freshet/sinks/archive"
	historystore "freshet/sinks/history"
)

var users = []string{"ann", "bo"}

// cells is an archive that, like Cassandra, keeps the greatest cell of each user and video.
type cells struct {
	mu     sync.Mutex
	byUser map[string]map[string]string
}

// processArchive is one process's link to the archive. The workers use only these three of its methods.
type processArchive struct {
	archive.Archive
	p *process
}

func (a processArchive) Put(_ context.Context, entries []archive.Entry) error {
	c := a.p.w.archive
	return a.p.do(store, func() error {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, e := range entries {
			if c.byUser[e.User] == nil {
				c.byUser[e.User] = map[string]string{}
			}
			c.byUser[e.User][e.VideoID] = max(c.byUser[e.User][e.VideoID], string(archive.Cell(e.Watch)))
		}
		return nil
	})
}

func (a processArchive) Load(_ context.Context, user string, list video.List, _ int) (archive.History, error) {
	return a.read(user, list, "")
}

func (a processArchive) Get(_ context.Context, user, videoID string) (archive.History, error) {
	return a.read(user, video.Everything, videoID)
}

// read answers slowly, so that writes fall between what hydration reads and what it stores.
func (a processArchive) read(user string, list video.List, only string) (archive.History, error) {
	c, found := a.p.w.archive, archive.Collector{List: list}
	c.mu.Lock()
	row := maps.Clone(c.byUser[user])
	c.mu.Unlock()
	time.Sleep(300 * time.Millisecond)
	for id, cell := range row {
		if only == "" || slices.Contains(video.Keys(only), id) {
			check(a.p.w.t, found.Add(id, []byte(cell)))
		}
	}
	return found.History(), a.p.do(store, func() error { return nil })
}

// position is where a user stands in a video, as the model has it.
type position struct{ ts, ms int64 }

func (m *model) watch(user, id string, p position) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if old := m.watched[[2]string{user, id}]; p.ts > old.ts || p.ts == old.ts && p.ms > old.ms {
		m.watched[[2]string{user, id}] = p
	}
}

// request makes a request of one process after another until one acknowledges it.
func (m *model) request(r *rand.Rand, do func(*process, *history.Service) error) {
	for ; ; time.Sleep(100 * time.Millisecond) {
		var p *process
		m.w.locked(func() { p = m.w.slots[r.IntN(2)] })
		if p.serve(func(k *history.Service) error { return do(p, k) }) == nil {
			return
		}
	}
}

// player writes and deletes a user's entries as the HTTP API does, for videos that no event names.
// Another goroutine reads meanwhile.
func (m *model) player(storm context.Context, r *rand.Rand, user string) {
	ctx, episode := m.w.t.Context(), 0
	for ; storm.Err() == nil; time.Sleep(upTo(r, 900*time.Millisecond)) {
		id := fmt.Sprint("episode ", episode)
		if r.IntN(4) == 0 {
			m.request(r, func(p *process, k *history.Service) error { return k.Delete(ctx, user, id, p.now()) })
			m.mu.Lock()
			delete(m.watched, [2]string{user, id})
			m.mu.Unlock()
			episode++
			continue
		}
		at := position{m.w.now().Truncate(2 * time.Second).UnixMilli(), r.Int64N(1000)} // so that some times tie
		m.request(r, func(_ *process, k *history.Service) error {
			return k.Put(ctx, user, video.Watch{VideoID: id, TS: at.ts, PositionMS: at.ms})
		})
		m.watch(user, id, at)
	}
}

func (m *model) read(r *rand.Rand, user string) (found []video.Watch) {
	m.request(r, func(_ *process, k *history.Service) (err error) {
		found, err = k.Read(m.w.t.Context(), user, historystore.Query{Limit: 100})
		return err
	})
	return found
}

func (m *model) compareHistories(r *rand.Rand) error {
	got := map[[2]string]position{}
	for _, user := range users {
		for _, w := range m.read(r, user) {
			got[[2]string{user, w.VideoID}] = position{w.TS, w.PositionMS}
		}
	}
	if !maps.Equal(got, m.watched) {
		commits, _ := m.w.client.Committed(m.w.t.Context(), historyworker.Name)
		ends, _ := m.w.client.Ends(m.w.t.Context(), m.w.client.Topics.Events)
		return fmt.Errorf("the histories are %v, want %v; the worker is at %v of %v", got, m.watched, commits, ends)
	}
	return nil
}
