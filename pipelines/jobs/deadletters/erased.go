package deadletters

// The topic keeps a letter until it expires, even if its user is erased. This file finds such letters, so that they are neither shown nor replayed.

import (
	"context"
	"errors"
	"slices"
	"time"

	"freshet/pipelines/jobs/behaviour"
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
	// own is set if the letter is about their event, and not about another in the same record.
	own bool
}

func ownerOf(e *events.Event, written time.Time, own bool) owner {
	since := written.UnixMilli()
	if e.TS > 0 {
		since = min(since, e.TS)
	}
	return owner{slices.Clone(e.UserID), since, own}
}

// owners returns the users of a letter's record, as far as they can be read. It fails only if the schema registry is unavailable.
func (r *readers) owners(ctx context.Context, l deadletter.Letter, written time.Time, now int64) (all []owner, _ error) {
	origin, _ := deadletter.ParseOrigin(l.Origin)
	if l.Worker != checkpoints.Worker || r.Archive == nil {
		return nil, nil
	}
	reader := r.byTopic[origin.Topic]
	if reader == nil {
		reader = r.canonical
	}
	items, err := reader.decode(ctx, origin, l.Value, now)
	if errors.Is(err, registry.ErrUnavailable) {
		return nil, err
	}
	at := placeOf(origin)
	for i := range items {
		e, own := &items[i].Event, holds(at, items[i].Place) || holds(items[i].Place, at)
		// Most envelopes have one user, so the same owner is listed once in a row.
		if o := ownerOf(e, written, own); len(e.UserID) > 0 && (len(all) == 0 || !o.addsNothingTo(all[len(all)-1])) {
			all = append(all, o)
		}
	}
	if len(all) == 0 {
		for _, user := range reader.decoder.UsersNamed(l.Value) {
			all = append(all, ownerOf(&events.Event{UserID: []byte(user)}, written, true))
		}
	}
	return all, nil
}

func (o owner) addsNothingTo(other owner) bool {
	return slices.Equal(o.user, other.user) && o.since >= other.since && (other.own || !o.own)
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

func ownOnly(owners []owner) []owner {
	return slices.DeleteFunc(slices.Clone(owners), func(o owner) bool { return !o.own })
}

// ownersOf returns the users of the events that a letter is about.
func (r *Lease) ownersOf(ctx context.Context, l deadletter.Letter, written time.Time) ([]owner, error) {
	owners, err := r.readers.owners(ctx, l, written, r.now)
	return ownOnly(owners), err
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
		owners, err := r.ownersOf(ctx, l, written)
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
