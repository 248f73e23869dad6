package shard

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"freshet/internal/video"
	"freshet/sinks/redisconn"
)

// Class is the reason why a video is due to be written to an index. Lower classes are written first.
type Class int

// The classes.
const (
	// Catalog means that the video's row changed.
	Catalog Class = iota
	// Stats means that the video has new counts.
	Stats
	// Decay means that the video's totals changed because time passed, or that its new counts are only a small move.
	Decay
	// Fill means that many videos are written at once: the index is new, the shard was rebuilt or backfilled,
	// or a dump or a large change has replaced their rows.
	Fill
	// Classes is how many there are.
	Classes
)

func (c Class) String() string { return [...]string{"catalog", "stats", "decay", "fill"}[c] }

// Queue names the videos of one shard that are due for one target index for one reason.
type Queue struct {
	Shard  int
	Target string
	Class  Class
}

func (q Queue) name() string { return q.Target + ":" + q.Class.String() }

// Backlog is the state of a Queue.
type Backlog struct {
	Due int
	// Done is a version of the shard. Every change up to it has left the queue.
	Done video.Offsets
	// Hurry is the version up to which Store.Hurry has asked for the queue to be written.
	Hurry video.Offsets
}

// Summary is a shard at a glance.
type Summary struct {
	Shard   int
	Phase   Phase
	Offsets video.Offsets
	// Deferred is the latest version that put small moves in the Decay queues. It is zero if none has.
	Deferred video.Offsets
	// Rows counts the shard's rows, including those of deleted videos.
	Rows int
	// Targets are the ids of the indices that the shard keeps queues for. A new index is listed under
	// a staging name until all the videos are queued for it.
	Targets []string
	// Backlogs has the queues of each target asked for, in that order.
	Backlogs [][Classes]Backlog
}

// Survey summarises the given shards, with the queues of the given targets.
func (s *Store) Survey(ctx context.Context, shards []int, targets []string) ([]Summary, error) {
	fields := []string{"phase", "version", "n:rows", "targets", deferredField}
	for _, target := range targets {
		for class := range Classes {
			name := Queue{Target: target, Class: class}.name()
			fields = append(fields, "n:due:"+name, "n:work:"+name, "done:"+name)
		}
		fields = append(fields, "hurry:"+Queue{Target: target, Class: Decay}.name())
	}
	metas, err := s.readMetas(ctx, shards, fields...)
	if err != nil {
		return nil, err
	}
	number := func(text string) int {
		n, _ := strconv.Atoi(text) // an absent field is 0
		return n
	}
	summaries := make([]Summary, len(shards))
	for i, v := range metas {
		sum := Summary{
			Shard: shards[i], Phase: Phase(v[0]), Offsets: parseVersion(v[1]), Rows: number(v[2]),
			Targets: strings.Fields(v[3]), Deferred: parseVersion(v[4]), Backlogs: make([][Classes]Backlog, len(targets)),
		}
		if sum.Rows < 0 { // MarkCorrupt has been called
			sum.Phase, sum.Rows = "", 0
		}
		v = v[5:]
		for t := range targets {
			for class := range Classes {
				sum.Backlogs[t][class] = Backlog{Due: number(v[0]) + number(v[1]), Done: parseVersion(v[2])}
				v = v[3:]
			}
			sum.Backlogs[t][Decay].Hurry, v = parseVersion(v[0]), v[1:]
		}
		summaries[i] = sum
	}
	return summaries, nil
}

// SetTargetsStep does one short step of SetTargets, and reports whether more steps are needed. It does
// nothing if the shard is not Ready, or if its targets are no longer those in the summary.
func (s *Store) SetTargetsStep(ctx context.Context, seen Summary, targets []string) (more bool, err error) {
	args := appendAll([]any{strings.Join(seen.Targets, " ")}, targets)
	more, err = setTargetsScript.Run(redisconn.Impatient(ctx), s.client, s.keys[seen.Shard], args...).Bool()
	if redisconn.IsMigrating(err) {
		return false, nil
	}
	return more, explain(err)
}

// SetTargets makes a shard keep queues for exactly these target indices. A new target starts with every video due.
func (s *Store) SetTargets(ctx context.Context, shard int, targets []string) error {
	for {
		seen, err := s.Survey(ctx, []int{shard}, nil)
		if err != nil {
			return err
		}
		if more, err := s.SetTargetsStep(ctx, seen[0], targets); !more {
			return err
		}
	}
}

// Want asks for some videos of a queue.
type Want struct {
	Queue
	Count int
}

// Taken holds videos handed out from a queue. They stay in it until they are acknowledged.
type Taken struct {
	Queue
	Entries []Entry
	// Done is the queue's Backlog.Done.
	Done video.Offsets
	// Withheld, if set, is why a Ready shard hands out nothing for now.
	Withheld error
	// Baselines is for the caller to set before Ack.
	Baselines Baselines
	// version is the shard's when the videos were picked. They are read at that version or a later one.
	version video.Offsets
	// receipt identifies this take. Ack has no effect if the queue has been taken from since.
	receipt string
	// held counts the videos that were taken and left out of Entries.
	held int
}

// Take hands out due videos, as they are now. A shard that is not Ready gives none.
func (s *Store) Take(ctx context.Context, wants []Want) ([]Taken, error) {
	ctx, token := redisconn.Impatient(ctx), newToken()
	calls := make([]redisconn.Call, len(wants))
	for i, w := range wants {
		calls[i] = redisconn.Call{Keys: s.keys[w.Shard], Args: []any{w.Target, w.Class.String(), w.Count, token}}
	}
	var withheld, picked []Taken
	var lookups []Lookup
	for i, cmd := range redisconn.RunAll(ctx, s.client, takeScript, calls) {
		reply, err := cmd.Slice()
		switch q := wants[i].Queue; {
		case redisconn.IsMigrating(err):
			withheld = append(withheld, Taken{Queue: q, Withheld: explain(err)})
		case err != nil:
			return nil, explain(err)
		case len(reply) > 0:
			ids, state := texts(reply[0]), texts(reply[1:])
			head, err := parseHead(state[0])
			if err != nil {
				return nil, s.markIfDamaged(ctx, q.Shard, err)
			}
			picked = append(picked, Taken{Queue: q, version: head.Offsets, Done: parseVersion(state[1]), receipt: state[2]})
			lookups = append(lookups, Lookup{Shard: q.Shard, RowIDs: ids, Keys: ids, WithoutClosedHours: true})
		}
	}
	all, err := s.readTaken(ctx, picked, lookups)
	return append(all, withheld...), err
}

// readTaken gives each Taken the videos of its lookup. It leaves out a shard that has meanwhile ceased to be Ready, or gone back in a failover.
func (s *Store) readTaken(ctx context.Context, picked []Taken, lookups []Lookup) (all []Taken, _ error) {
	if len(picked) == 0 {
		return nil, nil
	}
	buffer := buffers.Get().(*Buffer)
	defer buffers.Put(buffer)
	found, err := s.FetchInto(ctx, buffer, lookups)
	if errors.Is(err, ErrNotReady) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	// A video needs its closed hours only if one has just left a horizon, and the stats worker has not yet seen to that.
	var again []Taken
	var whole []Lookup
	for i, values := range found {
		t, l := picked[i], lookups[i]
		if values.Head.Phase != Ready || !values.Head.Offsets.Covers(t.version) {
			continue
		}
		switch err := t.decode(l.RowIDs, values); {
		case err == nil:
			all = append(all, t)
		case errors.Is(err, video.ErrNeedsClosed) && l.WithoutClosedHours:
			l.WithoutClosedHours = false
			again, whole = append(again, picked[i]), append(whole, l)
		default:
			return nil, s.markIfDamaged(ctx, t.Shard, err)
		}
	}
	rest, err := s.readTaken(ctx, again, whole)
	return append(all, rest...), err
}

func (s *Store) markIfDamaged(ctx context.Context, shard int, err error) error {
	if errors.Is(err, ErrDamaged) {
		return errors.Join(err, s.MarkCorrupt(ctx, shard))
	}
	return err
}

// decode sets the entries. Their old buckets stay closed, since a document needs only the totals.
func (t *Taken) decode(ids []string, values Values) error {
	head := values.Head
	t.Entries = make([]Entry, len(ids))
	for i, id := range ids {
		e := &t.Entries[i]
		_, err := e.DecodePart(head, RowsPart, id, []byte(values.Rows[i]))
		if err == nil {
			_, err = e.Stats.DecodeAt([]byte(values.Stats[i]), len(head.Counters), head.Clock, &head.Features)
		}
		if err != nil {
			return Unreadable(id, err)
		}
	}
	// The stats worker is about to estimate these videos' viewers again, under the same version. One version must
	// never stand for two documents, so they stay in the queue until then.
	t.Entries = slices.DeleteFunc(t.Entries, func(e Entry) bool { return e.Row.Live() && e.Stats.Viewers.Due(head.Clock) })
	t.held = len(ids) - len(t.Entries)
	return nil
}

// Ack removes from their queues the entries that each Taken still lists. A video that changed
// after it was taken stays due.
func (s *Store) Ack(ctx context.Context, all []Taken) error {
	var calls []redisconn.Call
	for _, t := range all {
		if t.Withheld != nil {
			continue
		}
		args := append(make([]any, 0, 5+len(t.Entries)), t.Target, t.Class.String(), t.receipt, t.held, int(t.Baselines))
		for j := range t.Entries {
			args = append(args, &t.Entries[j].ID)
		}
		if t.Baselines == UpdateBaselines {
			args = appendBaselines(args, t.Entries)
		}
		calls = append(calls, redisconn.Call{Keys: s.keys[t.Shard], Args: args})
	}
	for _, cmd := range redisconn.RunAll(redisconn.Impatient(ctx), s.client, ackScript, calls) {
		// The videos of a shard that is migrating stay in their queue, and are written again.
		if err := cmd.Err(); err != nil && !redisconn.IsMigrating(err) {
			return explain(err)
		}
	}
	return nil
}
