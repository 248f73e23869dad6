package shard

import (
	"context"
	"strconv"
	"strings"

	"freshet/internal/video"
)

// censusField is the field of the meta hash that says how many of a shard's rows hold a video.
//
// Its value is that number and the token of the write that stored it. A release that keeps no
// such count changes the token and leaves the field, so the count is then seen to be out of date.
// The next writer that does keep it counts the rows again.
const censusField = "videos"

// census is a shard's number of videos as of one token.
type census struct {
	videos int
	token  string
}

func parseCensus(text string) census {
	number, token, _ := strings.Cut(text, " ")
	if videos, err := strconv.Atoi(number); err == nil {
		return census{videos, token}
	}
	return census{}
}

func (c census) holdsAt(token string) bool { return token != "" && c.token == token }

// CountVideo keeps the number of videos in step with a row that changes from what is stored. Nil stands
// for no video. A scan may return a row twice, so a second call for one id changes nothing.
func (b *Batch) CountVideo(id string, stored, now *video.Video) {
	if (stored == nil) == (now == nil) {
		return
	}
	if b.exists == nil {
		b.exists = map[string]bool{}
	}
	b.exists[id] = now != nil
}

// recount returns the census field and the value that it has once b is written under the token next.
// It returns nothing while a snapshot is being loaded, since a snapshot may hold a row twice.
func (w *Writer) recount(ctx context.Context, head Head, b *Batch, next string) ([]any, error) {
	if head.Phase == "" {
		return nil, nil
	}
	c := w.census
	if !c.holdsAt(w.token) {
		videos, err := w.countVideos(ctx)
		if err != nil {
			return nil, err
		}
		c.videos = videos
	}
	for _, exists := range b.exists {
		if exists {
			c.videos++
		} else {
			c.videos--
		}
	}
	// If the write fails, the writer never has the token next, and so does not use this count.
	w.census = census{c.videos, next}
	return []any{censusField, strconv.Itoa(c.videos) + " " + next}, nil
}

// countVideos takes the stored count if that is current, and otherwise reads every row.
func (w *Writer) countVideos(ctx context.Context) (int, error) {
	reply, err := w.store.client.HMGet(ctx, w.store.keys[w.shard][0], "token", censusField, "n:rows").Result()
	if err != nil {
		return 0, explain(err)
	}
	fields := texts(reply)
	if fields[0] != w.token {
		return 0, ErrMoved
	}
	if c := parseCensus(fields[1]); c.holdsAt(w.token) {
		return c.videos, nil
	}
	rows, _ := strconv.Atoi(fields[2]) // an absent field is 0
	if rows <= 0 {
		return 0, nil
	}
	deleted := map[string]bool{} // a scan may return a row twice
	err = w.scan(ctx, RowsPart, func(id, value string) error {
		// A row that does not decode is reported by whoever needs its content.
		if row, err := video.DecodeRow(id, []byte(value)); err == nil && row.Video == nil {
			deleted[id] = true
		}
		return nil
	})
	return rows - len(deleted), err
}

// Videos returns how many videos each shard holds: disabled ones too, but not deleted ones. An entry is
// nil if the shard cannot be served, or was last written by a release that keeps no count.
func (s *Store) Videos(ctx context.Context) ([]*int, error) {
	metas, err := s.readMetas(ctx, s.All(), "token", censusField, "phase")
	if err != nil {
		return nil, err
	}
	counts := make([]*int, len(metas))
	for n, fields := range metas {
		if c := parseCensus(fields[1]); c.holdsAt(fields[0]) && Phase(fields[2]).Servable() {
			counts[n] = &c.videos
		}
	}
	return counts, nil
}
