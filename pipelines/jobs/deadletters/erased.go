package deadletters

// The topic keeps a letter until it expires, even if its user is erased. This file finds such letters, so that they are neither shown nor replayed.

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"freshet/pipelines/jobs/behaviour"
	"freshet/pipelines/stats"
	"freshet/sinks/topics/checkpoints"
	"freshet/sinks/topics/deadletter"
	"freshet/sources/events"
	"freshet/sources/registry"
)

// owner is a user whom a letter's record names.
type owner struct {
	user []byte
	// since is the time of their event or, if that is later or unknown, of the letter. An erasure from then on covers the event.
	since int64
}

func ownerOf(e *events.Event, written time.Time) owner {
	since := written.UnixMilli()
	if e.TS > 0 {
		since = min(since, e.TS)
	}
	return owner{slices.Clone(e.UserID), since}
}

// owners returns the users of the events that a letter is about, as far as they can be read. With whole
// set, it returns those of all the events in its record. It fails only if the schema registry is unavailable.
func (r *readers) owners(ctx context.Context, l deadletter.Letter, written time.Time, now int64, whole bool) (all []owner, _ error) {
	origin, _ := deadletter.ParseOrigin(l.Origin)
	if r.Archive == nil || l.Worker != checkpoints.Worker && l.Worker != stats.Name {
		return nil, nil
	}
	reader := cmp.Or(r.byTopic[origin.Topic], r.canonical)
	var items []events.Item
	if l.Worker == checkpoints.Worker {
		var err error
		if items, err = reader.decode(ctx, origin, l.Value, now); errors.Is(err, registry.ErrUnavailable) {
			return nil, err
		}
	}
	if !whole {
		items = itemsAt(items, placeOf(origin))
	}
	for i := range items {
		// Most envelopes have one user, who is then listed once.
		switch o, last := ownerOf(&items[i].Event, written), len(all)-1; {
		case len(o.user) == 0:
		case last >= 0 && slices.Equal(all[last].user, o.user):
			all[last].since = min(all[last].since, o.since)
		default:
			all = append(all, o)
		}
	}
	if len(all) == 0 && (whole || len(items) == 0 || items[0].Place == events.Place{}) {
		for _, user := range reader.decoder.UsersNamed(l.Value) {
			all = append(all, owner{[]byte(user), written.UnixMilli()})
		}
	}
	return all, nil
}

// lookUp asks the archive about some owners, so that anyErased can be called with them.
func lookUp(ctx context.Context, erasures *behaviour.Erasures, owners []owner) error {
	for _, o := range owners {
		if err := erasures.Note(ctx, o.user); err != nil {
			return err
		}
	}
	return erasures.Ask(ctx)
}

func anyErased(erasures *behaviour.Erasures, owners []owner) bool {
	return slices.ContainsFunc(owners, func(o owner) bool { return erasures.At(o.user) >= o.since })
}

// findErased looks up the users of all the letters that are to be replayed. Doing that for one letter at a time would take many times as long.
func (r *Lease) findErased(ctx context.Context) error {
	if r.Archive == nil {
		return nil
	}
	err := scan(ctx, r.Log, r.Filter, func(l deadletter.Letter, written time.Time) error {
		if r.taken.has(l.Origin) {
			return nil
		}
		owners, err := r.readers.owners(ctx, l, written, r.now, false)
		for i := 0; i < len(owners) && err == nil; i++ {
			err = r.erasures.Note(ctx, owners[i].user)
		}
		r.checked = max(r.checked, written.UnixMilli())
		return err
	})
	if err != nil {
		return err
	}
	return r.erasures.Ask(ctx)
}
