package shard

import (
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"strings"

	"freshet/internal/video"
	"freshet/internal/wire"
)

// Each shard stores, for every show, a list of the episodes that belong to that shard. So a list has
// one writer, changes atomically with the rows and is rebuilt with them. The lists are fields of the
// shard's meta hash: one HMGET reads them together with the phase that says whether they are
// complete, and Redis cannot evict one without the other.
const showField = "show:"

// A list has boundedFormat only while one of its episodes has an availability. The first release refuses such a list,
// as it does that episode's row, and so never drops the bounds. It can read and write all other lists.
const (
	episodesFormat = 1
	boundedFormat  = 2
)

// An episode's flags. Its availability follows them if isBounded is set.
const (
	isEnabled = 1 << iota
	isBounded
)

func bounded(e video.Episode) bool { return e.Availability != video.Availability{} }

// relisting holds, by show and then by video, an episode's new value, or nil if it has left the show.
type relisting map[string]map[string]*video.Episode

func (r relisting) set(show, id string, e *video.Episode) {
	if r[show] == nil {
		r[show] = map[string]*video.Episode{}
	}
	r[show][id] = e
}

// Relist keeps the shows' episode lists in step with a row that changes. Nil stands for no video.
func (b *Batch) Relist(old, now *video.Video) {
	was, is := old != nil && old.ShowID != "", now != nil && now.ShowID != ""
	if !was && !is || was && is && old.ShowID == now.ShowID && video.EpisodeOf(old) == video.EpisodeOf(now) {
		return
	}
	if b.shows == nil {
		b.shows = relisting{}
	}
	if was {
		b.shows.set(old.ShowID, old.ID, nil)
	}
	if is {
		b.shows.set(now.ShowID, now.ID, new(video.EpisodeOf(now)))
	}
}

// relist returns the meta hash's new lists as pairs of field and value. An empty value removes the field.
func (w *Writer) relist(ctx context.Context, changes relisting) ([]any, error) {
	if len(changes) == 0 {
		return nil, nil
	}
	shows := slices.Collect(maps.Keys(changes))
	reply, err := w.store.client.HMGet(ctx, w.store.keys[w.shard][0], showFields(shows, "token")...).Result()
	if err != nil {
		return nil, explain(err)
	}
	stored := texts(reply)
	if stored[0] != w.token {
		return nil, ErrMoved
	}
	pairs := make([]any, 0, 2*len(shows))
	for i, show := range shows {
		list, err := decodeEpisodes(nil, stored[1+i])
		if errors.Is(err, wire.ErrMalformed) {
			return nil, errors.Join(ErrDamaged, err)
		} else if err != nil {
			return nil, err
		}
		list = slices.DeleteFunc(list, func(e video.Episode) bool {
			_, changed := changes[show][e.ID]
			return changed
		})
		for _, e := range changes[show] {
			if e != nil {
				list = append(list, *e)
			}
		}
		slices.SortFunc(list, video.CompareEpisodes)
		pairs = append(pairs, showField+show, encodeEpisodes(list))
	}
	return pairs, nil
}

// Episodes returns each show's episodes in order, disabled and unavailable ones too, or ErrNotReady.
// It asks every shard, in one round trip.
func (s *Store) Episodes(ctx context.Context, shows ...string) ([][]video.Episode, error) {
	if len(shows) == 0 {
		return nil, nil
	}
	metas, err := s.readMetas(ctx, s.All(), showFields(shows, "phase", "n:rows")...)
	if err != nil {
		return nil, err
	}
	lists := make([][]video.Episode, len(shows))
	for n, stored := range metas {
		if corrupt := strings.HasPrefix(stored[1], "-"); corrupt || !Phase(stored[0]).Servable() {
			return nil, ErrNotReady
		}
		for i := range shows {
			var err error
			if lists[i], err = decodeEpisodes(lists[i], stored[2+i]); errors.Is(err, wire.ErrMalformed) {
				return nil, errors.Join(ErrNotReady, s.MarkCorrupt(ctx, n))
			} else if err != nil {
				return nil, err
			}
		}
	}
	for _, list := range lists {
		slices.SortFunc(list, video.CompareEpisodes)
	}
	return lists, nil
}

func showFields(shows []string, fields ...string) []string {
	for _, show := range shows {
		fields = append(fields, showField+show)
	}
	return fields
}

func encodeEpisodes(list []video.Episode) []byte {
	if len(list) == 0 {
		return []byte{}
	}
	version := byte(episodesFormat)
	if slices.ContainsFunc(list, bounded) {
		version = boundedFormat
	}
	b := wire.AppendHeader(nil, version)
	for _, e := range list {
		b = wire.AppendBytes(b, e.ID)
		for _, n := range [...]int64{e.Season, e.Number, e.Published} {
			b = binary.AppendVarint(b, n)
		}
		b = append(wire.AppendUint(b, e.DurationMS), 0)
		if e.Enabled {
			b[len(b)-1] |= isEnabled
		}
		if bounded(e) {
			b[len(b)-1] |= isBounded
			b = binary.AppendVarint(binary.AppendVarint(b, e.Availability.From), e.Availability.Until)
		}
	}
	return b
}

// decodeEpisodes appends what encodeEpisodes wrote to list.
func decodeEpisodes(list []video.Episode, stored string) ([]video.Episode, error) {
	if stored == "" {
		return list, nil
	}
	r := wire.Open("a show's episode list", []byte(stored), boundedFormat)
	for r.More() {
		e := video.Episode{ID: r.Text(), Season: r.Int(), Number: r.Int(), Published: r.Int(), DurationMS: r.Uint()}
		flags := r.Uint()
		e.Enabled = flags&isEnabled != 0
		if flags&isBounded != 0 {
			e.Availability = video.Availability{From: r.Int(), Until: r.Int()}
		}
		list = append(list, e)
	}
	return list, r.Close()
}
