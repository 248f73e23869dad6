package setup

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"

	"freshet/internal/ops/doctor"
	"freshet/sources/events"
)

// shown is how many decoded records of each source the user sees.
const shown = 3

var marks = map[Certainty]string{Doubtful: "?", Needed: "!"}

// String returns the mappings and some decoded samples, for a terminal.
func (d *Draft) String() string {
	var text strings.Builder
	if t := d.Table; t != nil {
		var lines []string
		for _, v := range t.trial.Videos[:min(shown, len(t.trial.Videos))] {
			line, _ := json.Marshal(v) // a valid video always marshals
			lines = append(lines, string(line))
		}
		heading := "Videos, from the table"
		if d.drafted {
			text.WriteString("The catalogue has several tables, so this is mysql.query:\n")
			for line := range strings.Lines(d.config.MySQL.Query) {
				fmt.Fprintf(&text, "   %s\n", doctor.Printable(strings.TrimSuffix(line, "\n")))
			}
			heading = "\nVideos, from that query on"
		} else if d.config.MySQL.Query != "" {
			heading = "Videos, from"
		}
		t.describe(&text, heading, "rows", lines)
	}
	for _, t := range d.Topics {
		var lines []string
		seen := map[string]bool{}
		for _, e := range t.trial.Events {
			// Show one event for each combination of counters, which tells more than the first few events would.
			kind := ""
			for _, n := range e.Counts {
				kind += strconv.FormatBool(n > 0)
			}
			if !seen[kind] && len(lines) < 2*shown {
				seen[kind], lines = true, append(lines, strings.Split(strings.TrimSpace(string(events.AppendCanonical(nil, &e, d.config.Counters()))), "\n")...)
			}
		}
		t.describe(&text, "Events, from the topic", "events", lines)
	}
	return text.String() + "? marks a guess to check, and ! a setting that you must make."
}

func (s *Source) describe(text *strings.Builder, heading, what string, decoded []string) {
	fmt.Fprintf(text, "%s %s\n", heading, doctor.Printable(s.Name))
	table := tabwriter.NewWriter(text, 0, 0, 2, ' ', 0)
	for _, c := range s.Choices {
		why := c.Why
		if c.Certainty == Given {
			why = "as you set it"
		}
		fmt.Fprintf(table, " %1s %s\t%s\t%s\n", marks[c.Certainty], doctor.Printable(c.Key), doctor.Printable(cmp.Or(c.Value, "(none)")), doctor.Printable(why))
	}
	_ = table.Flush() // it writes to memory
	switch {
	case s.Problem != "":
		fmt.Fprintf(text, " ! %s\n", doctor.Printable(s.Problem))
	case s.shape.records == 0:
		fmt.Fprintf(text, "It has no %s yet.\n", what)
	case s.trial.Tried > 0:
		fmt.Fprintf(text, "This reads %s, as in:\n", s.trial.Account(what))
		for _, line := range decoded {
			fmt.Fprintf(text, "   %.400s\n", doctor.Printable(line))
		}
		for _, r := range s.trial.Worst() {
			fmt.Fprintf(text, " ? %d refused, as in: %s\n", r.Count, doctor.Printable(r.Reason))
		}
	}
	text.WriteString("\n")
}
