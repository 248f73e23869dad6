package video

import (
	"maps"
	"slices"
)

// Kept says which features a shard keeps. The shard learns that from its deltas, and not from any settings,
// so that a rebuild gives the same statistics. The zero value is a shard that has never had a feature.
type Kept struct {
	// Used is set once the shard holds anything that Freshet's first release does not know.
	Used bool `json:"used"`
	// Firsts has an entry for each step that the shard's reach has taken: the first minute of the counts that it had then.
	// The reach never goes back, so that a slip in the settings cannot remove all-time counts.
	Firsts []int64 `json:"firsts,omitempty"`
	// Authors is set, for good, once the shard sums its videos by author. Summed says that those sums are up
	// to date. It is unset when they are turned on and after a prune, until every video has been looked at.
	Authors bool `json:"authors,omitempty"`
	Summed  bool `json:"summed,omitempty"`
	// Since has, for the id of each option that is being counted, the minute from which no event is missing.
	Since map[string]int64 `json:"since,omitempty"`
	// Restart is the earliest minute from which an option can count again, after a delta has lacked it.
	Restart int64 `json:"restart,omitempty"`
}

// IsZero reports whether the shard has never had a feature.
func (k *Kept) IsZero() bool { return !k.Used }

// Reach returns how long the shard keeps counts.
func (k *Kept) Reach() Reach { return min(Reach(len(k.Firsts)), Always) }

// Counts reports whether all the given options are being counted.
func (k *Kept) Counts(options []string) bool {
	return !slices.ContainsFunc(options, func(id string) bool {
		_, counted := k.Since[id]
		return !counted
	})
}

// With returns what the shard keeps after a delta that was counted with the given options and closed in the given
// minute. now is the shard's clock. An option that the delta lacks has missed events, so it starts again with the next delta that has it.
func (k *Kept) With(options []string, closed, now int64) Kept {
	next := *k
	next.Used, next.Since = true, map[string]int64{}
	month, all := HorizonNames[LastMonth], HorizonNames[AllTime]
	// The counts that the shard already has go into a longer horizon.
	first := Week.Oldest(now)
	if since, ok := k.Since[month]; ok {
		first = max(since, Month.Oldest(now))
	}
	for _, id := range options {
		since, counted := k.Since[id]
		switch {
		case counted:
		case id == month || id == all:
			since = first
			if earlier, ok := k.Since[all]; ok {
				since = earlier
			}
			for next.Reach() < Month || id == all && next.Reach() < Always {
				next.Firsts = append(slices.Clip(next.Firsts), k.Reach().Oldest(now))
			}
		case id == AuthorsOption: // an author has all that their videos have, so nothing is missing
			next.Authors = true
		default:
			since = max(closed, k.Restart)
		}
		next.Since[id] = since
	}
	for id, since := range k.Since {
		if !slices.Contains(options, id) {
			next.Restart = max(next.Restart, since, closed+1)
		}
	}
	return next
}

// Merged returns what a shard keeps that holds videos of both k's shard and other's. It has yet to sum its authors.
func (k *Kept) Merged(other *Kept) Kept {
	next := Kept{Used: k.Used || other.Used, Firsts: k.Firsts, Authors: k.Authors || other.Authors, Restart: max(k.Restart, other.Restart)}
	if other.Reach() > k.Reach() {
		next.Firsts = other.Firsts
	}
	for id, since := range k.Since {
		if theirs, counted := other.Since[id]; counted {
			if next.Since == nil {
				next.Since = map[string]int64{}
			}
			next.Since[id] = max(since, theirs)
		}
	}
	return next
}

// Filled returns what the shard keeps after a recount has given it every event from a minute on, under the given options.
func (k *Kept) Filled(options []string, from int64) Kept {
	next := *k
	next.Since = maps.Clone(k.Since)
	for id, since := range k.Since {
		if slices.Contains(options, id) {
			next.Since[id] = min(since, from)
		}
	}
	return next
}

// Missed returns what the shard keeps once it is told that an option may lack events from before a minute.
func (k *Kept) Missed(id string, before int64) Kept {
	next := *k
	if since, counted := k.Since[id]; counted && since < before {
		next.Since = maps.Clone(k.Since)
		next.Since[id] = before
	}
	return next
}
