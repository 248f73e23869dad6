package verify

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"freshet/internal/ops/delivery"
)

// Place says which store holds the wrong copy.
type Place string

// The places.
const (
	InRedis Place = "redis"
	InIndex Place = "index"
)

// Kind is the way in which a copy is wrong.
type Kind string

// The kinds.
const (
	Missing    Kind = "missing"
	Stale      Kind = "stale"
	Extra      Kind = "extra"
	Duplicated Kind = "duplicated"
	Unreadable Kind = "unreadable"
	// Lost stands for counts that never reached a shard. The Difference's ID names the shard.
	Lost Kind = "lost"
)

const (
	// maxExamples is how many differences of each place and kind a report lists.
	maxExamples = 20
	// maxRemembered bounds the set of videos that were reported. Past it, a video may be counted twice.
	maxRemembered = 200_000
)

// Difference is one video that is wrong in one place. For a user or an author, the ID is like "user 7".
type Difference struct {
	Place  Place  `json:"place"`
	Kind   Kind   `json:"kind"`
	ID     string `json:"id"`
	Detail string `json:"detail"`
}

// Report is the result of a check.
type Report struct {
	Index string `json:"index"`
	// Rows counts the rows read from MySQL, and BadRows those that cannot be videos. Documents leaves out tombstones.
	Rows      int64 `json:"rows"`
	BadRows   int64 `json:"bad_rows"`
	Videos    int64 `json:"videos"`
	Documents int64 `json:"documents"`
	// InFlight counts the videos that seemed to differ but changed while they were checked, and so were not judged.
	InFlight    int64                    `json:"in_flight"`
	Differences int64                    `json:"differences"`
	Counts      map[Place]map[Kind]int64 `json:"counts"`
	Examples    []Difference             `json:"examples"`
	// AuthorsUnchecked lists the shards whose authors' statistics could not be compared.
	AuthorsUnchecked []int `json:"authors_unchecked,omitempty"`
	// Delivery says whether the shards received all that was sent to them. Each of its losses is also a difference.
	Delivery *delivery.Report `json:"delivery,omitempty"`
	// Left is the check that followed a repair, if there was anything to repair.
	Left *Report `json:"left,omitempty"`
}

// Remaining returns how many differences there still are.
func (r Report) Remaining() int64 {
	if r.Left != nil {
		return r.Left.Differences
	}
	return r.Differences
}

func (r Report) String() string {
	read := fmt.Sprintf("%d videos in Redis and %d documents in %s", r.Videos, r.Documents, r.Index)
	if r.Rows > 0 {
		read = fmt.Sprintf("%d rows in MySQL, %s", r.Rows, read)
	}
	lines := []string{fmt.Sprintf("compared %s: %d differences", read, r.Differences)}
	if r.BadRows > 0 {
		lines = append(lines, fmt.Sprintf("%d rows cannot be videos; the dead letters say why", r.BadRows))
	}
	if len(r.AuthorsUnchecked) > 0 {
		lines = append(lines, fmt.Sprintf("the authors' statistics in the shards %v were not compared, "+
			"because a new snapshot was saved between two slices of the shard; run verify again", r.AuthorsUnchecked))
	}
	if d := r.Delivery; d != nil && len(d.Older) > 0 {
		lines = append(lines, "these losses are over 7 days old, and are missing from the longer horizons unless a recount has restored them:")
		for _, loss := range d.Older[:min(len(d.Older), maxExamples)] {
			lines = append(lines, fmt.Sprintf("  shard %d: %s", loss.Shard, loss))
		}
	}
	if d := r.Delivery; d != nil && !d.Since.IsZero() {
		lines = append(lines, fmt.Sprintf("counts that were lost on their way to the shards can be seen only from %s on, "+
			"since an earlier release or a gap kept no record before", d.Since.Format(time.RFC3339)))
	}
	if d := r.Delivery; d != nil && len(d.Unchecked) > 0 {
		lines = append(lines, "the latest counts from "+strings.Join(d.Unchecked, ", ")+" passed through an earlier release, so their loss could not be seen")
	}
	lines = append(lines, r.list()...)
	if r.Left != nil {
		lines = append(append(lines, fmt.Sprintf("after the repair: %d differences", r.Left.Differences)), r.Left.list()...)
	}
	return strings.Join(lines, "\n")
}

func (r Report) list() (lines []string) {
	for _, place := range []Place{InRedis, InIndex} {
		for _, kind := range slices.Sorted(maps.Keys(r.Counts[place])) {
			lines = append(lines, fmt.Sprintf("%s: %d %s", place, r.Counts[place][kind], kind))
			for _, d := range r.Examples {
				if d.Place == place && d.Kind == kind {
					lines = append(lines, fmt.Sprintf("  %q: %s", d.ID, d.Detail))
				}
			}
		}
	}
	return lines
}

// note adds a video's difference to the report, unless the video is there already. So a video is named only
// where it first goes wrong: if it is wrong in Redis, its document is bound to differ too.
func (p *pass) note(d Difference) {
	if p.reported[d.ID] {
		return
	}
	if len(p.reported) < maxRemembered {
		p.reported[d.ID] = true
	}
	p.report.add(d)
}

func (r *Report) add(d Difference) {
	r.Differences++
	r.Counts[d.Place][d.Kind]++
	if r.Counts[d.Place][d.Kind] <= maxExamples {
		r.Examples = append(r.Examples, d)
	}
}
