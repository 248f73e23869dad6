package video

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
)

// Features are the statistics that a deployment keeps beyond each video's counts for a week. The zero value has none.
// What `aggregate` sends depends on them, so they are stored, in JSON, with each micro-batch's rules.
type Features struct {
	// Month and AllTime turn on the horizons LastMonth and AllTime.
	Month      bool       `json:"30d,omitempty"`
	AllTime    bool       `json:"all,omitempty"`
	Dimensions Dimensions `json:"dimensions,omitempty"`
	Authors    bool       `json:"authors,omitempty"`
	Users      bool       `json:"users,omitempty"`
	Viewers    bool       `json:"viewers,omitempty"`
}

// IsZero reports whether no feature is on.
func (f Features) IsZero() bool {
	return f.Reach() == Week && len(f.Dimensions) == 0 && !f.Authors && !f.Users && !f.Viewers
}

// Reach returns how long counts must be kept.
func (f Features) Reach() Reach {
	switch {
	case f.AllTime:
		return Always
	case f.Month:
		return Month
	}
	return Week
}

// horizonLists has the result of Features.Horizons for each choice of Month and AllTime.
var horizonLists = map[[2]bool][]int{
	{false, false}: {LastHour, LastDay, LastWeek},
	{true, false}:  {LastHour, LastDay, LastWeek, LastMonth},
	{false, true}:  {LastHour, LastDay, LastWeek, AllTime},
	{true, true}:   {LastHour, LastDay, LastWeek, LastMonth, AllTime},
}

// Horizons returns the horizons that are on, shortest first. The caller must not change the list.
func (f Features) Horizons() []int { return horizonLists[[2]bool{f.Month, f.AllTime}] }

// OnlyHorizons returns the features that shape the totals of an author or a user.
func (f Features) OnlyHorizons() Features { return Features{Month: f.Month, AllTime: f.AllTime} }

// The options, by the names under which Kept says since when each has been counted. The longer
// horizons go by their own names, and a dimension by dimensionOption followed by its name.
const (
	AuthorsOption   = "authors"
	UsersOption     = "users"
	ViewersOption   = ViewersName
	dimensionOption = "by:"
)

// Options returns an id for each feature that is on. It is the option's name. A dimension's also has "#" and a
// hash of its values, since a change to those changes what counts as Other.
func (f Features) Options() (ids []string) {
	for _, h := range f.Horizons()[BuiltinHorizons:] {
		ids = append(ids, HorizonNames[h])
	}
	for _, d := range f.Dimensions {
		values := strings.Join(slices.Sorted(slices.Values(d.Values)), "\xff")
		ids = append(ids, fmt.Sprintf("%s%s#%x", dimensionOption, d.Name, crc32.ChecksumIEEE([]byte(values))))
	}
	for i, on := range [...]bool{f.Authors, f.Users, f.Viewers} {
		if on {
			ids = append(ids, [...]string{AuthorsOption, UsersOption, ViewersOption}[i])
		}
	}
	return ids
}

// MissedBy returns what f lacks if events were counted with other features up to and including a minute.
// That is, for the id of each option that lacks any events, the first minute that lacks none.
func (f Features) MissedBy(used Features, minute int64) map[string]int64 {
	missed, had := map[string]int64{}, used.Options()
	for _, id := range f.Options() {
		switch {
		case slices.Contains(had, id), id == AuthorsOption:
		case !slices.Contains(HorizonNames[:], id):
			missed[id] = minute + 1
		case !used.AllTime: // only the events that were expired are missing
			missed[id] = used.Reach().Oldest(minute)
		}
	}
	return missed
}

// OptionName returns the name in an option's id.
func OptionName(id string) string {
	name, _, _ := strings.Cut(id, "#")
	return name
}

// Other is the value of a dimension for an event whose own value is not listed, or that has none.
const Other = "other"

// Dimension is an attr of events by whose value a video's counts are split.
type Dimension struct {
	Name string `json:"name"`
	// Values are those that the user listed, and then Other.
	Values []string `json:"values"`
}

// Dimensions are sorted by name. A segment is one value of one dimension, and is named like "surface:home".
type Dimensions []Dimension

// Segments returns how many segments there are.
func (ds Dimensions) Segments() (n int) {
	for _, d := range ds {
		n += len(d.Values)
	}
	return n
}

// Names returns the name of each segment, in the order of Totals.Segments.
func (ds Dimensions) Names() (names []string) {
	for _, d := range ds {
		for _, value := range d.Values {
			names = append(names, d.Name+":"+value)
		}
	}
	return names
}

// Index returns a segment's place in Names, or -1.
func (ds Dimensions) Index(segment string) int {
	name, value, _ := strings.Cut(segment, ":")
	first := 0
	for _, d := range ds {
		if d.Name != name {
			first += len(d.Values)
		} else if i := slices.Index(d.Values, value); i >= 0 {
			return first + i
		}
	}
	return -1
}
