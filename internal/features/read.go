package features

import (
	"context"
	"errors"
	"slices"
	"sync"
	"unsafe"

	"freshet/internal/video"
	"freshet/sinks/shard"
)

// reading is one call of Read, and the memory that a later call can reuse.
type reading struct {
	*Reader
	now    int64
	answer *Answer
	// lookups are those of the latest round trip, and found is what it gave. That may point into buffer.
	lookups lookups
	found   []shard.Values
	buffer  shard.Buffer
	heads   []*shard.Head
	scratch video.Stats
}

var readings = sync.Pool{New: func() any { return new(reading) }}

// Read returns the features as they are at the minute now. It fetches once, and once more for Request.Profiles
// and Request.AuthorsOfVideos together. It starts again in the rare case that it needs closed hours, as just after the top of an hour.
func (r *Reader) Read(ctx context.Context, q Request, now int64) (Answer, error) {
	var a Answer
	if err := r.ReadInto(ctx, q, now, &a); err != nil {
		return Answer{}, err
	}
	return a, nil
}

// ReadInto is Read, but overwrites an answer. If that came from the same Reader, its memory is reused.
func (r *Reader) ReadInto(ctx context.Context, q Request, now int64, a *Answer) error {
	if a.from != r {
		*a = Answer{from: r}
	}
	read := readings.Get().(*reading)
	defer func() {
		read.Reader, read.answer, read.found = nil, nil, nil
		readings.Put(read)
	}()
	read.Reader, read.now, read.answer = r, now, a
	err := read.all(ctx, q, false)
	if errors.Is(err, video.ErrNeedsClosed) {
		err = read.all(ctx, q, true)
	}
	a.Since = Since(r.Features, read.heads, now)
	return err
}

// all answers a request from statistics that are whole, or that lack their closed hours.
func (r *reading) all(ctx context.Context, q Request, whole bool) error {
	r.heads, r.lookups.whole = r.heads[:0], whole
	err := r.listed(ctx, q)
	if err == nil && (q.Profiles || q.AuthorsOfVideos) {
		err = r.related(ctx, q)
	}
	return err
}

// begin returns empty lookups for the next round trip.
func (r *reading) begin() *lookups {
	r.lookups.reset(r.Source.Shards())
	return &r.lookups
}

func (r *reading) fetch(ctx context.Context) (err error) {
	switch store, inRedis := r.Source.(*shard.Store); {
	case len(r.lookups.list) == 0:
		r.found = nil
	case inRedis:
		r.found, err = store.FetchInto(ctx, &r.buffer, r.lookups.list)
	default:
		r.found, err = r.Source.Fetch(ctx, r.lookups.list)
	}
	for i := range r.found {
		r.heads = append(r.heads, r.found[i].Head)
	}
	return err
}

// listed reads the ids that a request lists.
func (r *reading) listed(ctx context.Context, q Request) error {
	l := r.begin()
	rows, videos := make([]slot, len(q.Videos)), make([]slot, len(q.Videos))
	for i, id := range q.Videos {
		rows[i], videos[i] = l.row(id), l.keys(l.shardOf(id), id, video.KeyOf(video.ImportedVideoKind, id))
	}
	users := make([]slot, len(q.Users))
	for i, id := range q.Users {
		users[i] = l.keys(l.shardOf(id), video.KeyOf(video.UserKind, id), video.KeyOf(video.ImportedUserKind, id))
	}
	authors := l.authors(q.Authors, r.Features.Authors)
	err := r.fetch(ctx)
	if err != nil {
		return err
	}

	a := r.answer
	a.Videos, a.Authors, a.Users = make([]*Video, len(videos)), a.Authors[:0], make([]User, len(users))
	a.videos = slices.Grow(a.videos[:0], len(videos))[:len(videos)]
	for i, id := range q.Videos {
		if a.Videos[i], err = r.video(&a.videos[i], id, rows[i], videos[i]); err != nil {
			return shard.Unreadable(id, err)
		}
	}
	for i, id := range q.Users {
		if a.Users[i], err = r.user(id, users[i]); err != nil {
			return shard.Unreadable(video.KeyOf(video.UserKind, id), err)
		}
	}
	return r.addAuthors(authors)
}

// related reads what is known only from the first round trip: the videos' authors, and the rows of the users' videos.
func (r *reading) related(ctx context.Context, q Request) error {
	l := r.begin()
	var authors authorSlots
	var tasted map[string]slot
	if q.AuthorsOfVideos {
		authors = l.authors(r.unlistedAuthors(), r.Features.Authors)
	}
	if q.Profiles {
		tasted = r.lookUpTastes(l)
	}
	if err := r.fetch(ctx); err != nil {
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
// Usually only the totals at the start are read.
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

// reset makes a subject of an earlier answer, or a zero one, the subject of an id.
func (r *reading) reset(s *Subject, id string, f video.Features) {
	s.ID = id
	if s.Stats.Counters == nil {
		s.Stats = f.NewTotals(r.Counters)
	} else {
		s.Stats.Clear()
	}
}

// video fills in v and returns it, or returns nil if the catalogue lacks the video.
func (r *reading) video(v *Video, id string, row, stats slot) (_ *Video, err error) {
	v.Row, err = r.row(id, row)
	if err != nil || v.Row == nil {
		return nil, err
	}
	r.reset(&v.Subject, id, r.Features)
	if v.Imported, err = r.imported(stats, 1); err != nil {
		return nil, err
	}
	return v, r.addStats(&v.Stats, stats, 0)
}

func (r *reading) addAuthors(s authorSlots) (err error) {
	had := len(r.answer.Authors)
	r.answer.Authors = slices.Grow(r.answer.Authors, len(s.ids))[:had+len(s.ids)]
	authors := r.answer.Authors[had:]
	for i, id := range s.ids {
		r.reset(&authors[i], id, r.Features.OnlyHorizons())
		if authors[i].Imported, err = r.imported(s.imported[i], 0); err != nil {
			return shard.Unreadable(video.KeyOf(video.ImportedAuthorKind, id), err)
		}
	}
	for _, part := range s.parts {
		for i, value := range r.found[part.lookup].Stats[part.at:][:len(authors)] {
			if value == "" {
				continue
			}
			if err := r.addStats(&authors[i].Stats, part, i); err != nil {
				return shard.Unreadable(video.KeyOf(video.AuthorKind, s.ids[i]), err)
			}
		}
	}
	return nil
}

func (r *reading) user(id string, stats slot) (u User, err error) {
	u.Subject = Subject{ID: id, Stats: r.Features.OnlyHorizons().NewTotals(r.Counters)}
	if u.Imported, err = r.imported(stats, 1); err != nil || !r.Features.Users {
		return u, err
	}
	head := r.found[stats.lookup].Head
	if _, err := r.scratch.DecodeAt(view(r.value(stats, 0)), len(head.Counters), r.now, &head.Features); err != nil {
		return u, err
	}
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
