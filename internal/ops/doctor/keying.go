package doctor

import (
	"bytes"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"freshet/sources/events"
)

// Keying says whether the copies of an event land in one partition of a topic.
type Keying struct {
	// Together is set if they do, and Apart if they need not. Neither is set if the sample does not show it.
	Together, Apart bool
	Why             string
}

// senderNames match the fields that keep their value when an SDK sends an event again.
var senderNames = regexp.MustCompile(`(user|viewer|member|account|device|anonymous|visitor|distinct|client|install|installation|session|pseudo)\.?(id|uuid|key)$|(^|\.)(uid|did|idfv|idfa)$`)

// Keying judges a topic with the given number of partitions.
func (v *Evidence) Keying(partitions int) Keying {
	together := func(why string) Keying { return Keying{Together: true, Why: why} }
	apart := func(why string) Keying { return Keying{Apart: true, Why: why} }
	if partitions == 1 {
		return together("it has one partition")
	}
	copies := v.groups(func(s *sighting) (any, bool) { return s.identity(), len(s.ID) > 0 }, v.samePartition)
	if split := copies.all - copies.passed; split > 0 {
		return apart(fmt.Sprintf("the copies of %s lie in several partitions", count(split, "sampled event")))
	}
	if field := v.keyField(); field != "" {
		return together("it is keyed by " + field)
	}
	var keyed poll
	for _, r := range v.records {
		keyed.add(len(r.Key) > 0)
	}
	keys := v.groups(func(s *sighting) (any, bool) {
		key := v.records[s.record].Key
		return string(key), len(key) > 0 && len(s.UserID) > 0
	}, func(a, b *sighting) bool { return bytes.Equal(a.UserID, b.UserID) && v.samePartition(a, b) })
	users := v.groups(byUser, v.samePartition)
	switch {
	case keyed.agrees(1) && keys.agrees(10):
		return together("each of its keys belongs to one user, as a device does")
	case users.all > 0 && !users.agrees(1):
		return apart(fmt.Sprintf("the events of %s lie in several partitions", count(users.all-users.passed, "sampled user")))
	case users.agrees(10) && v.usersReturning() >= 10:
		return together("each sampled user's events lie in one partition")
	case keyed.all > 0 && !keyed.agrees(1):
		return apart(fmt.Sprintf("%d of %s have no key", keyed.all-keyed.passed, count(keyed.all, "sampled record")))
	}
	return Keying{Why: "its keys match no user or device in the records, and too few users recur in the sample"}
}

func (v *Evidence) samePartition(a, b *sighting) bool {
	return v.records[a.record].Partition == v.records[b.record].Partition
}

func byUser(s *sighting) (any, bool) { return string(s.UserID), len(s.UserID) > 0 }

// groups sorts the events into groups, leaving out those for which groupOf is not ok. It counts the groups that span several
// records, and as passed those whose events are all like the group's first.
func (v *Evidence) groups(groupOf func(*sighting) (group any, ok bool), like func(a, b *sighting) bool) (p poll) {
	first, passed := map[any]*sighting{}, map[any]bool{}
	for i := range v.events {
		s := &v.events[i]
		group, ok := groupOf(s)
		if old := first[group]; ok && old == nil {
			first[group] = s
		} else if ok && old.record != s.record {
			soFar, known := passed[group]
			passed[group] = (soFar || !known) && like(old, s)
		}
	}
	for _, ok := range passed {
		p.add(ok)
	}
	return p
}

// usersReturning counts the users who come back to their partition after another partition has had a record. A producer
// without keys fills one partition at a time, so records that are neighbours share a partition whoever sent them.
func (v *Evidence) usersReturning() int {
	// runs numbers each stretch of neighbouring records that share a partition.
	runs := make([]int, len(v.records))
	for i := 1; i < len(runs); i++ {
		runs[i] = runs[i-1]
		if v.records[i].Partition != v.records[i-1].Partition {
			runs[i]++
		}
	}
	users := v.groups(byUser, func(a, b *sighting) bool { return runs[a.record] == runs[b.record] })
	return users.all - users.passed
}

// keyField returns the field that the records are keyed by, or "". It considers only fields that keep their value when an event
// is sent again. Records may differ in which they use, as with userId and anonymousId, and then it returns the commonest.
func (v *Evidence) keyField() string {
	names, matches := v.mapping.Names(), map[string]int{}
	mapped := slices.Concat(events.Paths(names.UserID), events.Paths(names.VideoID), events.Paths(names.EventID))
	matched := 0
	for _, s := range v.events {
		// A JSON serialiser puts a key in quotes.
		key, found := string(bytes.Trim(v.records[s.record].Key, `"`)), false
		senders := slices.DeleteFunc(s.fields.Paths(), func(name string) bool {
			return s.fields.Text(name) != key || slices.Contains(mapped, name) || !senderNames.MatchString(bareName(name))
		})
		for _, name := range append(senders, mapped...) {
			if key != "" && s.fields.Text(name) == key {
				matches[name], found = matches[name]+1, true
			}
		}
		if found {
			matched++
		}
	}
	if !(poll{matched, len(v.events)}).agrees(1) {
		return ""
	}
	return slices.MaxFunc(slices.Sorted(maps.Keys(matches)), func(a, b string) int { return matches[a] - matches[b] })
}
