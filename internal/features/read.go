package features

import (
	"context"
	"unsafe"

	"freshet/internal/video"
	"freshet/sinks/shard"
)

// reading is one call of Read.
type reading struct {
	*Reader
	now    int64
	answer Answer
	// found is what the latest round trip gave.
	found   []shard.Values
	heads   []*shard.Head
	scratch video.Stats
}

// Read returns the features as they are at the minute now. It fetches once, and once more for Request.Profiles
// and Request.AuthorsOfVideos together.
func (r *Reader) Read(ctx context.Context, q Request, now int64) (Answer, error) {
	read := &reading{Reader: r, now: now}
	err := read.listed(ctx, q)
	if err == nil && (q.Profiles || q.AuthorsOfVideos) {
		err = read.related(ctx, q)
	}
	if err != nil {
		return Answer{}, err
	}
	read.answer.Since = Since(r.Features, read.heads, now)
	return read.answer, nil
}

func (r *reading) fetch(ctx context.Context, l *lookups) (err error) {
	r.found = nil
	if len(l.list) > 0 {
		r.found, err = r.Source.Fetch(ctx, l.list)
	}
	for i := range r.found {
		r.heads = append(r.heads, r.found[i].Head)
	}
	return err
}

// listed reads the ids that a request lists.
func (r *reading) listed(ctx context.Context, q Request) error {
	l := newLookups(r.Source.Shards(), len(q.Videos))
	rows, videos := make([]slot, len(q.Videos)), make([]slot, len(q.Videos))
	for i, id := range q.Videos {
		rows[i], videos[i] = l.row(id), l.keys(l.shardOf(id), id, video.KeyOf(video.ImportedVideoKind, id))
	}
	users := make([]slot, len(q.Users))
	for i, id := range q.Users {
		users[i] = l.keys(l.shardOf(id), video.KeyOf(video.UserKind, id), video.KeyOf(video.ImportedUserKind, id))
	}
	authors := l.authors(q.Authors, r.Features.Authors)
	err := r.fetch(ctx, l)
	if err != nil {
		return err
	}

	r.answer.Videos, r.answer.Users = make([]*Video, len(videos)), make([]User, len(users))
	for i, id := range q.Videos {
		if r.answer.Videos[i], err = r.video(id, rows[i], videos[i]); err != nil {
			return shard.Unreadable(id, err)
		}
	}
	for i, id := range q.Users {
		if r.answer.Users[i], err = r.user(id, users[i]); err != nil {
			return shard.Unreadable(video.KeyOf(video.UserKind, id), err)
		}
	}
	return r.addAuthors(authors)
}

// related reads what is known only from the first round trip: the videos' authors, and the rows of the users' videos.
func (r *reading) related(ctx context.Context, q Request) error {
	l := newLookups(r.Source.Shards(), 0)
	var authors authorSlots
	var tasted map[string]slot
	if q.AuthorsOfVideos {
		authors = l.authors(r.unlistedAuthors(), r.Features.Authors)
	}
	if q.Profiles {
		tasted = r.lookUpTastes(l)
	}
	if err := r.fetch(ctx, l); err != nil {
		return err
	}
	if err := r.addAuthors(authors); err != nil || !q.Profiles {
		return err
	}
	return r.addProfiles(tasted)
}

// unlistedAuthors returns the videos' distinct authors that the answer lacks.
func (r *reading) unlistedAuthors() (ids []string) {
	seen := make(map[string]bool, len(r.answer.Authors)+len(r.answer.Videos))
	for i := range r.answer.Authors {
		seen[r.answer.Authors[i].ID] = true
	}
	for _, v := range r.answer.Videos {
		if v != nil && !seen[v.Row.AuthorID] {
			ids, seen[v.Row.AuthorID] = append(ids, v.Row.AuthorID), true
		}
	}
	return ids
}

// view returns a stored value's bytes without a copy, for a decoder that neither changes nor keeps them.
// Of a busy video's many kilobytes, usually only the totals at the start are read.
func view(value string) []byte { return unsafe.Slice(unsafe.StringData(value), len(value)) }

func (r *reading) value(s slot, offset int) string { return r.found[s.lookup].Stats[s.at+offset] }

func (r *reading) row(id string, s slot) (*video.Video, error) {
	row, err := video.DecodeRow(id, view(r.found[s.lookup].Rows[s.at]))
	return row.Video, err
}

func (r *reading) imported(s slot, offset int) ([]byte, error) {
	return video.ImportedJSON([]byte(r.value(s, offset)))
}

func (r *reading) addStats(t *video.Totals, s slot, offset int) error {
	head := r.found[s.lookup].Head
	return t.AddStored(view(r.value(s, offset)), r.now, head.Counters, &head.Features, &r.scratch)
}

func (r *reading) video(id string, row, stats slot) (*Video, error) {
	stored, err := r.row(id, row)
	if err != nil || stored == nil {
		return nil, err
	}
	v := &Video{Subject{ID: id, Stats: r.Features.NewTotals(r.Counters)}, stored}
	if v.Imported, err = r.imported(stats, 1); err != nil {
		return nil, err
	}
	return v, r.addStats(&v.Stats, stats, 0)
}

func (r *reading) addAuthors(s authorSlots) (err error) {
	authors := make([]Subject, len(s.ids))
	for i, id := range s.ids {
		authors[i] = Subject{ID: id, Stats: r.Features.OnlyHorizons().NewTotals(r.Counters)}
		if authors[i].Imported, err = r.imported(s.imported[i], 0); err != nil {
			return shard.Unreadable(video.KeyOf(video.ImportedAuthorKind, id), err)
		}
	}
	for _, part := range s.parts {
		for i, id := range s.ids {
			if r.value(part, i) == "" {
				continue
			}
			if err := r.addStats(&authors[i].Stats, part, i); err != nil {
				return shard.Unreadable(video.KeyOf(video.AuthorKind, id), err)
			}
		}
	}
	if r.answer.Authors != nil {
		authors = append(r.answer.Authors, authors...)
	}
	r.answer.Authors = authors
	return nil
}

func (r *reading) user(id string, stats slot) (u User, err error) {
	u.Subject = Subject{ID: id, Stats: r.Features.OnlyHorizons().NewTotals(r.Counters)}
	if u.Imported, err = r.imported(stats, 1); err != nil || !r.Features.Users {
		return u, err
	}
	head := r.found[stats.lookup].Head
	if _, err := r.scratch.Decode(view(r.value(stats, 0)), len(head.Counters)); err != nil {
		return u, err
	}
	r.scratch.Extend(&head.Features)
	u.Stats.Add(&r.scratch, r.now, head.Counters)
	u.Videos = r.weigh(&r.scratch.Taste, head.Counters)
	return u, nil
}

// Since returns Answer.Since for the shards that have the given heads.
func Since(f video.Features, heads []*shard.Head, now int64) map[string]int64 {
	since := map[string]int64{}
	for _, id := range f.Options() {
		var latest int64
		for _, head := range heads {
			minute, counted := head.Features.Since[id]
			if !counted || id == video.AuthorsOption && !head.Settled() {
				minute = now
			}
			latest = max(latest, minute)
		}
		if len(heads) > 0 {
			since[video.OptionName(id)] = latest
		}
	}
	return since
}
