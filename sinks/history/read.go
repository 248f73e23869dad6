package history

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"freshet/internal/health"
	"freshet/internal/video"
)

// MaxLimit bounds a Query's Limit, and so how long a page holds Redis up.
const MaxLimit = 5000

// Query picks some videos of one of a user's lists. Its result leaves out those that were deleted, and is in video.LastFirst order.
type Query struct {
	List video.List
	// Videos, unless nil, are the only ones wanted.
	Videos []string
	// Completed asks for those marks too. Without it a viewing has only positions, and its Last is the time of its Latest.
	Completed bool
	// After, if set, is a cursor: only the videos that follow its time and id in that order are wanted.
	After *video.Watch
	// Limit is from 1 to MaxLimit.
	Limit int
}

// After returns the cursor of the page that follows a viewing.
func After(v video.Viewing) *video.Watch { return &video.Watch{VideoID: v.VideoID, TS: v.Last()} }

// Pick answers the query from a whole list, as Redis would.
func (q Query) Pick(list []video.Watch) []video.Viewing {
	wanted := make(map[string]bool, len(q.Videos))
	for _, id := range q.Videos {
		wanted[id] = true
	}
	return q.page(slices.DeleteFunc(video.Viewings(list), func(v video.Viewing) bool { return q.Videos != nil && !wanted[v.VideoID] }))
}

func (q Query) page(all []video.Viewing) []video.Viewing {
	for i := 0; i < len(all) && !q.Completed; i++ {
		all[i].Completed = 0
	}
	all = slices.DeleteFunc(all, func(v video.Viewing) bool {
		return v.Last() == 0 || q.After != nil && video.NewestFirst(*After(v), *q.After) <= 0
	})
	slices.SortFunc(all, video.LastFirst)
	return all[:min(len(all), q.Limit)]
}

// Read answers a query in one round trip, perhaps from a replica. After ErrNotLoaded, call Load.
func (s *Store) Read(ctx context.Context, user string, q Query) ([]video.Viewing, error) {
	m := s.stateOfMaster(ctx, user)
	if m.down() {
		return nil, wrap("read", errDown)
	} else if !m.trusted() {
		return nil, ErrNotLoaded
	}
	found, err := s.read(ctx, s.reader, user, q, m.id)
	if err != nil && s.reader != s.master && !health.IsPermanent(err) {
		return nil, ErrNotLoaded // the master may do better than a replica
	}
	return found, err
}

// ReadMaster answers a query from the master, if the user is loaded there under the replication id that Load returned.
func (s *Store) ReadMaster(ctx context.Context, user string, q Query, replicationID string) ([]video.Viewing, error) {
	found, err := s.read(ctx, s.master, user, q, replicationID)
	if errors.Is(err, errDamaged) {
		err = errors.Join(s.Unload(ctx, user), ErrNotLoaded)
	}
	return found, err
}

// errDamaged means that an entry is malformed. The user is still marked as loaded, so Load does nothing until Unload has run.
var errDamaged = errors.Join(ErrNotLoaded, errors.New("an entry is unreadable"))

func (s *Store) read(ctx context.Context, client redis.UniversalClient, user string, q Query, replicationID string) ([]video.Viewing, error) {
	ctx, cancel := s.withTimeout(ctx)
	defer cancel()
	fetch := s.fetchPage
	if q.Videos != nil {
		fetch = s.fetchVideos
	}
	text, found, err := fetch(ctx, client, user, q)
	if err != nil && !errors.Is(err, errDamaged) {
		if strings.Contains(err.Error(), "WRONGTYPE") {
			return nil, ErrNotLoaded
		}
		return nil, wrap("read", err)
	}
	st, newer := parseState(text)
	switch {
	case newer != nil:
		return nil, newer
	case !st.loaded || st.replicationID != replicationID:
		return nil, ErrNotLoaded
	case err != nil:
		return nil, err
	}
	if st.renew < st.until && time.Now().UnixMilli() >= st.renew {
		select {
		case s.renewals <- renewal{user, q.List, st}:
		default: // the next read asks again
		}
	}
	return q.page(found), nil
}

// viewingMarks are the cells that a viewing is read from, in the order in which the page script returns them.
var viewingMarks = [...]video.Mark{video.Unmarked, video.Restarted, video.Completed}

// addCell adds a video's cell of one kind to its viewing. A cell under a mark's id that is no mark belongs to another video.
func addCell(v *video.Viewing, m video.Mark, cell string) {
	switch w := decodeCell(v.VideoID, cell); {
	case m == video.Unmarked:
		v.Watch = w
	case w.Deleted && m == video.Restarted:
		v.Restarted = w.TS
	case w.Deleted:
		v.Completed = w.TS
	}
}

func (s *Store) fetchVideos(ctx context.Context, client redis.UniversalClient, user string, q Query) (state string, found []video.Viewing, err error) {
	fields := append(make([]string, 0, 1+len(viewingMarks)*len(q.Videos)), stateField)
	for _, id := range q.Videos {
		for _, m := range viewingMarks {
			fields = append(fields, m.Key(id))
		}
	}
	reply, err := client.HMGet(ctx, s.hash(user, q.List), fields...).Result()
	if err != nil {
		return "", nil, err
	}
	state, _ = reply[0].(string)
	found = make([]video.Viewing, len(q.Videos))
	for i, id := range q.Videos {
		found[i].VideoID = id
		for j, m := range viewingMarks {
			if cell, ok := reply[1+i*len(viewingMarks)+j].(string); len(cell) == cellBytes {
				addCell(&found[i], m, cell)
			} else if ok {
				return state, nil, errDamaged
			}
		}
	}
	return state, found, nil
}

func (s *Store) fetchPage(ctx context.Context, client redis.UniversalClient, user string, q Query) (state string, found []video.Viewing, err error) {
	args := []any{q.Limit, q.Completed}
	if q.After != nil {
		args = append(args, q.After.TS, q.After.VideoID)
	}
	reply, err := pageScript.RunRO(ctx, client, s.keys(user, q.List), args...).Slice()
	if err != nil || len(reply) < 3 {
		return "", nil, err
	}
	state, _ = reply[0].(string)
	ids, _ := reply[1].(string)
	cells, _ := reply[2].(string)
	if ids == "" {
		return state, nil, nil
	}
	n := strings.Count(ids, "\xff") + 1
	if len(cells) != n*len(viewingMarks)*cellBytes {
		return state, nil, errDamaged
	}
	found = make([]video.Viewing, 0, n)
	for id := range strings.SplitSeq(ids, "\xff") {
		v := video.Viewing{Watch: video.Watch{VideoID: id}}
		for _, m := range viewingMarks {
			addCell(&v, m, cells[:cellBytes])
			cells = cells[cellBytes:]
		}
		found = append(found, v)
	}
	return state, found, nil
}
