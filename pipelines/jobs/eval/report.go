package eval

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"freshet/internal/video"
)

// Report is the result of a replay. Rates are from 0 to 1.
type Report struct {
	Events int `json:"events"`
	Videos int `json:"videos"`
	// Clicks is how many of the ClicksInPeriod were scored. The first of them was at From, and the last at Until.
	Clicks         int       `json:"clicks"`
	ClicksInPeriod int       `json:"clicks_in_period"`
	From           time.Time `json:"from"`
	Until          time.Time `json:"until"`
	// NewUserClicks are those of users who had no history and no profile yet.
	NewUserClicks int `json:"new_user_clicks"`
	Limit         int `json:"limit"`
	// By is the dimension whose value each click passed to its feed, if any.
	By string `json:"by,omitempty"`
	// Candidates is the mean number of videos recalled for a feed, and Recall how often the clicked one was among them.
	Candidates float64 `json:"candidates"`
	Recall     float64 `json:"recall"`
	// Results has the feed's result first, and then each baseline's.
	Results []Result `json:"results"`
	// Notes are what a reader should know before trusting the results.
	Notes []string `json:"notes,omitempty"`
}

// Result is how one way of ranking did.
type Result struct {
	Name string `json:"name"`
	Hits int    `json:"hits"`
	// HitRate is the share of clicks whose video was in the list.
	HitRate          float64 `json:"hit_rate"`
	KnownUserHitRate float64 `json:"known_user_hit_rate"`
	NewUserHitRate   float64 `json:"new_user_hit_rate"`
	NDCG             float64 `json:"ndcg"`
	// Videos counts the distinct videos in all the lists.
	Videos int `json:"videos"`
	// FeedLead is the feed's hit rate less this one, give or take Margin at 95% confidence.
	FeedLead float64 `json:"feed_lead"`
	Margin   float64 `json:"margin"`
}

// tally adds up trials.
type tally struct {
	log  *Log
	opts Options
	// unlisted counts the clicks whose segment is video.Other.
	unlisted                     int
	clicks, newUsers             int
	candidates, recalled, absent int
	degraded                     map[string]int
	firstFault                   map[string]string
	// clicksOf counts clicks by cluster: one user, or a single click that has no user.
	clicksOf map[int]int
	rankers  []rankerTally
}

type rankerTally struct {
	hits, newUserHits int
	gain              float64
	shown             map[string]bool
	hitsOf            map[int]int
}

func newTally(log *Log, opts Options) *tally {
	t := &tally{log: log, opts: opts, degraded: map[string]int{}, firstFault: map[string]string{}, clicksOf: map[int]int{}}
	for range 1 + len(opts.baselines()) {
		t.rankers = append(t.rankers, rankerTally{shown: map[string]bool{}, hitsOf: map[int]int{}})
	}
	return t
}

func count(n *int, condition bool) {
	if condition {
		*n++
	}
}

func (t *tally) add(tr trial) {
	id, isNew, cluster := t.log.videos[tr.click.video].ID, tr.feed.Trace.History+tr.feed.Trace.Profile == 0, int(tr.click.user)
	t.clicks++
	if cluster == 0 {
		cluster = -t.clicks
	}
	t.clicksOf[cluster]++
	t.candidates += tr.feed.Trace.Recalled
	count(&t.newUsers, isNew)
	count(&t.unlisted, tr.segment == t.opts.by()+":"+video.Other)
	count(&t.recalled, tr.feed.Considered(id))
	count(&t.absent, t.log.catalogued > 0 && int(tr.click.video) >= t.log.catalogued)
	for _, fault := range tr.feed.Degraded {
		t.degraded[fault.Stage]++
		t.firstFault[fault.Stage] = cmp.Or(t.firstFault[fault.Stage], fault.Error)
	}
	for i, list := range tr.lists {
		r := &t.rankers[i]
		for _, shown := range list {
			r.shown[shown] = true
		}
		if at := slices.Index(list, id); at >= 0 {
			r.hits++
			r.hitsOf[cluster]++
			r.gain += 1 / math.Log2(float64(at+2))
			count(&r.newUserHits, isNew)
		}
	}
}

func share(part, whole int) float64 { return float64(part) / float64(max(1, whole)) }

func (t *tally) report() *Report {
	report := &Report{
		Events: len(t.log.events), Videos: len(t.log.videos), Clicks: t.clicks, NewUserClicks: t.newUsers, By: t.opts.by(),
		Candidates: share(t.candidates, t.clicks), Recall: share(t.recalled, t.clicks), Notes: t.notes(),
	}
	ours, clusters := t.rankers[0], slices.Sorted(maps.Keys(t.clicksOf))
	for i, r := range t.rankers {
		result := Result{
			Name: "feed", Hits: r.hits, HitRate: share(r.hits, t.clicks), NDCG: r.gain / float64(t.clicks), Videos: len(r.shown),
			KnownUserHitRate: share(r.hits-r.newUserHits, t.clicks-t.newUsers), NewUserHitRate: share(r.newUserHits, t.newUsers),
			FeedLead: share(ours.hits-r.hits, t.clicks),
		}
		if i > 0 {
			result.Name = t.opts.baselines()[i-1].String()
		}
		// One user's clicks are not independent, so the error is summed user by user.
		var squares float64
		for _, c := range clusters {
			residual := float64(ours.hitsOf[c]-r.hitsOf[c]) - result.FeedLead*float64(t.clicksOf[c])
			squares += residual * residual
		}
		result.Margin = 1.96 * math.Sqrt(squares) / float64(t.clicks)
		report.Results = append(report.Results, result)
	}
	return report
}

func (t *tally) notes() []string {
	notes := slices.Clone(t.log.notes)
	if t.log.catalogued == 0 {
		notes = append(notes, "Without --videos, no video has tags and each is its own author, so the feed cannot follow a taste.")
	}
	if t.absent > 0 {
		notes = append(notes, fmt.Sprintf("%d of the clicks are on videos that the catalogue lacks, and are misses for all.", t.absent))
	}
	if t.unlisted == t.clicks {
		notes = append(notes, fmt.Sprintf("No click has a value of %s that stats.dimensions lists: check events.attrs in the mapping.", t.opts.by()))
	}
	seen := t.log.counters.Indexes(t.opts.SeenTypes)
	if t.newUsers == t.clicks && !slices.ContainsFunc(t.log.events, func(e event) bool { return e.entersHistory(seen) }) {
		notes = append(notes, "No event with a user_id has position_ms or is one of history.seen_types, "+
			"so nobody has a history and every feed is a new user's.")
	}
	for _, stage := range slices.Sorted(maps.Keys(t.degraded)) {
		notes = append(notes, fmt.Sprintf("The %s failed in %d feeds, first with: %s", stage, t.degraded[stage], t.firstFault[stage]))
	}
	return notes
}

// String returns the report for people, without a final newline.
func (r *Report) String() string {
	p := message.NewPrinter(language.English) // groups thousands
	var out strings.Builder
	out.WriteString(p.Sprintf("Read %d events and %d videos. Scored %d of the %d clicks from %s to %s, %d of them by new users.\n\n",
		r.Events, r.Videos, r.Clicks, r.ClicksInPeriod, r.From.Format(time.RFC3339), r.Until.Format(time.RFC3339), r.NewUserClicks))
	rows := []string{fmt.Sprintf("top %d of\thit rate\tknown users\tnew users\tNDCG\tvideos shown\tfeed's lead (95%%)", r.Limit)}
	for i, x := range r.Results {
		row := p.Sprintf("%s\t%.2f%%\t%.2f%%\t%.2f%%\t%.4f\t%d\t", x.Name, 100*x.HitRate, 100*x.KnownUserHitRate, 100*x.NewUserHitRate, x.NDCG, x.Videos)
		if i > 0 {
			row += fmt.Sprintf("%+.2f ± %.2f points", 100*x.FeedLead, 100*x.Margin)
		}
		rows = append(rows, row)
	}
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	_, _ = table.Write([]byte(strings.Join(rows, "\n") + "\n")) // a Builder takes every write
	_ = table.Flush()
	out.WriteString(p.Sprintf("\nThe channels gave %.0f candidates a feed, which held the clicked video %.1f%% of the time.", r.Candidates, 100*r.Recall))
	if r.By != "" {
		out.WriteString("\nEach feed was made for its click's own " + r.By + ".")
	}
	for _, note := range r.Notes {
		out.WriteString("\n" + note)
	}
	return out.String()
}
