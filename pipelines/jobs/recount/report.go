package recount

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"freshet/internal/video"
)

// shownChanges is how many of the videos that changed most a Report names.
const shownChanges = 10

// Report says what a recount has changed, or would change.
type Report struct {
	DryRun bool `json:"dry_run"`
	// Since and Until are the span as it was widened to the edges of the stored buckets.
	Since time.Time `json:"since"`
	Until time.Time `json:"until"`
	// Records were read from the topics, and Bad of the events in them cannot be read. Neither is limited to the span.
	Records int64 `json:"records"`
	Bad     int64 `json:"bad"`
	// Replayed is how many dead-lettered events were counted before the corrections were worked out.
	Replayed int64 `json:"replayed"`
	// Videos is how many were corrected, and Largest has those whose number of events changed most.
	Videos  int64    `json:"videos"`
	Largest []Change `json:"largest"`
	// Segments and Viewers say in how many of those videos these were corrected, and Users how many users were.
	Segments int64 `json:"segments,omitempty"`
	Viewers  int64 `json:"viewers,omitempty"`
	Users    int64 `json:"users,omitempty"`
	// Filled names the options that now count from Since, rather than from later.
	Filled []string `json:"filled,omitempty"`
	// LeftAlone names the options whose figures were not counted again.
	LeftAlone []string `json:"left_alone,omitempty"`

	counters video.Counters
	features video.Features
}

// Change is a video's counts in the span, by counter, before and after the recount.
type Change struct {
	Video  string           `json:"video_id"`
	Before map[string]int64 `json:"before"`
	After  map[string]int64 `json:"after"`

	// size is by how much the events changed, and then the play time.
	size [2]int64
}

func (r *Report) notePass(p *pass) {
	r.Records, r.Bad, r.counters, r.features = p.read, p.unreadable, p.Counters, p.counted()
	if p.Features.Users && !r.features.Users {
		r.LeftAlone = withName(r.LeftAlone, video.UsersOption)
	}
	for _, t := range p.targets {
		for _, name := range t.leftAlone {
			r.LeftAlone = withName(r.LeftAlone, name)
		}
	}
	if since := timeOf(p.span.from); r.Since.IsZero() || since.Before(r.Since) {
		r.Since = since
	}
	r.Until = timeOf(p.span.to)
}

// withName adds a name to a sorted list, unless it is there.
func withName(names []string, name string) []string {
	if i, found := slices.BinarySearch(names, name); !found {
		return slices.Insert(names, i, name)
	}
	return names
}

// noteVideo is told which of a video's figures change.
func (r *Report) noteVideo(counts, segments, viewers bool) {
	if counts || segments || viewers {
		r.Videos++
	}
	if segments {
		r.Segments++
	}
	if viewers {
		r.Viewers++
	}
}

func (r *Report) noteChange(id string, counters video.Counters, before, after []int64) {
	change := Change{Video: id}
	for c := range counters {
		if moved := max(after[c]-before[c], before[c]-after[c]); c == video.PlayMS {
			change.size[1] = moved
		} else {
			change.size[0] += moved
		}
	}
	i, _ := slices.BinarySearchFunc(r.Largest, change, func(a, b Change) int {
		return cmp.Or(slices.Compare(b.size[:], a.size[:]), strings.Compare(a.Video, b.Video))
	})
	if i == shownChanges {
		return
	}
	change.Before, change.After = map[string]int64{}, map[string]int64{}
	for c, name := range counters {
		change.Before[name], change.After[name] = before[c], after[c]
	}
	r.Largest = slices.Insert(r.Largest[:min(len(r.Largest), shownChanges-1)], i, change)
}

// String returns the report for people, without a final newline.
func (r Report) String() string {
	verb, count, since := "corrected", "now count", r.Since.Format(time.RFC3339)
	if r.DryRun {
		verb, count = "would correct", "would count"
	}
	if r.Since.Unix() == 0 {
		since = "the beginning"
	}
	lines := []string{fmt.Sprintf("recounted the events from %s to %s, out of %d records; %s %d videos",
		since, r.Until.Format(time.RFC3339), r.Records, verb, r.Videos)}
	for _, change := range r.Largest {
		var parts []string
		for _, name := range r.counters {
			if change.Before[name] != change.After[name] {
				parts = append(parts, fmt.Sprintf("%s %d -> %d", name, change.Before[name], change.After[name]))
			}
		}
		lines = append(lines, fmt.Sprintf("  %q: %s", change.Video, cmp.Or(strings.Join(parts, ", "), "the same counts, at other times")))
	}
	if parts := r.featureParts(); parts != nil {
		lines = append(lines, verb+" "+strings.Join(parts, ", "))
	}
	if r.Filled != nil {
		lines = append(lines, fmt.Sprintf("these %s from %s: %s", count, since, strings.Join(r.Filled, ", ")))
	}
	if r.LeftAlone != nil {
		lines = append(lines, "not counted again: "+strings.Join(r.LeftAlone, ", ")+
			"; a recount covers only the features in its configuration, and with --video no user")
	}
	if r.Replayed > 0 {
		lines = append(lines, fmt.Sprintf("%d dead-lettered events of the span were replayed first", r.Replayed))
	}
	if r.Bad > 0 {
		lines = append(lines, fmt.Sprintf("%d events in the topics cannot be read under the present mapping, and count as nothing; `freshet doctor` says why", r.Bad))
	}
	return strings.Join(lines, "\n")
}

// featureParts says how much was corrected of each feature that is on.
func (r Report) featureParts() (parts []string) {
	if len(r.features.Dimensions) > 0 {
		parts = append(parts, fmt.Sprintf("the dimensions of %d videos", r.Segments))
	}
	if r.features.Viewers {
		parts = append(parts, fmt.Sprintf("the viewers of %d videos", r.Viewers))
	}
	if r.features.Users {
		parts = append(parts, fmt.Sprintf("%d users", r.Users))
	}
	return parts
}
