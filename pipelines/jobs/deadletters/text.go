package deadletters

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"freshet/internal/video"
)

// plain returns text for a terminal: quoted if it holds anything that one might act on.
func plain(text string) string {
	if !utf8.ValidString(text) || strings.ContainsFunc(text, func(c rune) bool { return !unicode.IsPrint(c) }) {
		return strconv.Quote(text)
	}
	return text
}

func byWorker(counts map[string]int64) string {
	var parts []string
	for _, worker := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%s %d", plain(worker), counts[worker]))
	}
	return strings.Join(parts, ", ")
}

func (l Letter) state() string {
	if l.Replayed {
		return "replayed"
	}
	return "waiting"
}

// String returns the listing for people, without a final newline.
func (list Listing) String() string {
	var lines []string
	for _, l := range list.Items {
		lines = append(lines, fmt.Sprintf("%s  %-8s  %-9s  %s\n    %s", l.Time.Format(time.RFC3339), l.state(), plain(l.Worker), plain(l.Origin), plain(l.Reason)))
	}
	total := fmt.Sprintf("%d waiting", list.Waiting)
	if list.Waiting > 0 {
		total += " (" + byWorker(list.WaitingByWorker) + ")"
	}
	return strings.Join(append(lines, fmt.Sprintf("%s, %d replayed; %d shown.", total, list.Replayed, len(list.Items))), "\n")
}

// String returns the letter for people, without a final newline.
func (l Letter) String() string {
	size := fmt.Sprintf("%d bytes", l.Size)
	if len(l.Raw) < l.Size {
		size += fmt.Sprintf(", of which the first %d are kept", len(l.Raw))
	}
	return fmt.Sprintf("origin  %s\ntime    %s\nworker  %s\nreason  %s\nstate   %s\nsize    %s\n\n%s",
		plain(l.Origin), l.Time.Format(time.RFC3339), plain(l.Worker), plain(l.Reason), l.state(), size, plain(string(l.Raw)))
}

// String returns the outcome for people, without a final newline.
func (o Outcome) String() string {
	verb := "Replayed"
	if o.DryRun {
		verb = "Would replay"
	}
	oldest := "7 days"
	if o.reach > video.Week {
		oldest = "every horizon"
	}
	lines := []string{fmt.Sprintf("%s %d events: %d counted, %d older than %s. %d were replayed before, and %d are still bad.",
		verb, o.Counted+o.Expired, o.Counted, o.Expired, oldest, o.Before, o.StillBad)}
	if o.Repeats+o.Ignored > 0 {
		lines = append(lines, fmt.Sprintf("Not counted: %d repeats of other events, and %d that the mapping ignores.", o.Repeats, o.Ignored))
	}
	if o.Erased > 0 {
		lines = append(lines, fmt.Sprintf("Not counted: %d of users who were erased.", o.Erased))
	}
	if o.Resumed > 0 {
		lines = append(lines, fmt.Sprintf("%s also the last %d events of a replay that was cut short.", verb, o.Resumed))
	}
	for _, f := range o.Failures {
		lines = append(lines, "  "+plain(f.Origin)+": "+plain(f.Reason))
	}
	if more := o.StillBad - int64(len(o.Failures)); more > 0 {
		lines = append(lines, fmt.Sprintf("  and %d more", more))
	}
	if len(o.NotEvents) > 0 {
		lines = append(lines, "Left as they are, not being events: "+byWorker(o.NotEvents)+". Correct those videos at their source.")
	}
	return strings.Join(lines, "\n")
}
