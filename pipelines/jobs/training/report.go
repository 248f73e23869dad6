package training

import (
	"fmt"
	"strings"
	"time"
)

// Report is the result of an export.
type Report struct {
	Output  string `json:"output"`
	Rows    int64  `json:"rows"`
	Columns int    `json:"columns"`
	// Events counts the events that add to some counter, and First and Last bound their times.
	Events int64     `json:"events"`
	First  time.Time `json:"first,omitzero"`
	Last   time.Time `json:"last,omitzero"`
	// These count the events that were left out.
	Repeats  int64 `json:"repeats"`
	Ignored  int64 `json:"ignored"`
	Rejected int64 `json:"rejected"`
	// Erased counts the exposures that have no row because their user was erased.
	Erased int64 `json:"erased"`
	// These count the rows that have no user, whose video the catalogue lacks, and whose labels pass the end of the log.
	NoUser       int64    `json:"no_user"`
	UnknownVideo int64    `json:"unknown_video"`
	Incomplete   int64    `json:"incomplete"`
	Warnings     []string `json:"warnings,omitempty"`
}

func (r *Report) addEvent(ts int64) {
	at := time.UnixMilli(ts).UTC()
	if r.Events == 0 || at.Before(r.First) {
		r.First = at
	}
	if at.After(r.Last) {
		r.Last = at
	}
	r.Events++
}

func (r *Report) addRow(x *example) {
	r.Rows++
	if len(x.UserID) == 0 {
		r.NoUser++
	}
	if !x.catalogued() {
		r.UnknownVideo++
	}
	if !x.complete {
		r.Incomplete++
	}
}

func (r *Report) warn(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
}

// whyEmpty explains an export that has no row.
func (r *Report) whyEmpty() string {
	return "there is no exposure to write: check that the mapping gives the type exposure, and any --since and --until\n" + r.details()
}

func (r Report) String() string {
	return fmt.Sprintf("wrote %d rows of %d columns to %s\n%s", r.Rows, r.Columns, r.Output, r.details())
}

func (r *Report) details() string {
	lines := []string{fmt.Sprintf("read %d events", r.Events)}
	if r.Events > 0 {
		lines[0] += fmt.Sprintf(", from %s to %s", r.First.Format(time.RFC3339), r.Last.Format(time.RFC3339))
	}
	count := func(n int64, what string) {
		if n > 0 {
			lines = append(lines, fmt.Sprintf("%s: %d", what, n))
		}
	}
	count(r.Repeats, "repeats dropped")
	count(r.Ignored, "events ignored")
	count(r.Erased, "exposures of erased users left out")
	count(r.NoUser, "rows without a user, and so without labels")
	count(r.UnknownVideo, "rows of videos that the catalogue lacks, and so without an author")
	count(r.Incomplete, "rows whose 30 minutes pass the end of the log, with labels_complete 0")
	for _, warning := range r.Warnings {
		lines = append(lines, "warning: "+warning)
	}
	return strings.Join(lines, "\n")
}
