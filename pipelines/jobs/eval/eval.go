// Package eval replays a log through the feed's funnel, in memory and in time order, and measures
// how often the feed held what its user went on to click.
package eval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"freshet/internal/serve/feed"
	"freshet/internal/video"
	"freshet/sinks/index"
	"freshet/window"
)

// baseline is what the feed is compared with: plain popularity over one horizon.
type baseline struct {
	sort string
	// dimension, unless it is empty, confines the counts to the click's own value of it.
	dimension string
}

func (b baseline) String() string {
	if b.dimension == "" {
		return "popular by " + b.sort
	}
	return "popular by " + b.sort + " per " + b.dimension
}

func (o Options) baselines() (all []baseline) {
	for _, dimension := range slices.Compact([]string{"", o.by()}) {
		for _, sort := range []string{"click_1h", "click_24h", "click_7d"} {
			all = append(all, baseline{sort, dimension})
		}
	}
	return all
}

// Options describe one replay.
type Options struct {
	// SeenTypes are the events that enter a user's history even without a position.
	SeenTypes []string
	Feed      feed.Settings
	Priors    index.Priors
	// Schema has the features and the filterable attrs, and says whether tags are folded. Its counters are replaced by
	// those of the log, which must have been loaded with the same dimensions.
	Schema index.Schema
	// Weights has each counter's weight in a user's profile.
	Weights []float64
	// By names the dimension whose value each click passes to its feed. The default is the first one, if there is any.
	By string
	// From and Until bound the clicks that are scored. Earlier events only build up the state.
	// They default to the time of the log's middle click, and to its end.
	From, Until time.Time
	// Sample is the most clicks to score. 0 scores them all.
	Sample int
	// Lead is the least time between a feed and the click that it is scored on. It keeps out
	// the exposure that led to the click, which a feed made at the last moment would count.
	Lead time.Duration
	// Progress, if set, is told how many of the clicks are done.
	Progress func(done, total int64)
}

// Validate reports the first option that is out of range, by the name of its flag.
func (o Options) Validate() error {
	switch {
	case o.Sample < 0:
		return errors.New("--sample is negative; 0 scores every click")
	case o.Lead < 0 || o.Lead > 7*24*time.Hour:
		return fmt.Errorf("--lead is %v; it must be from 0s to 168h", o.Lead)
	case !o.Until.IsZero() && !o.From.Before(o.Until):
		return errors.New("--until must be later than --from")
	case o.By != "" && o.dimension() < 0:
		return fmt.Errorf("--by is %q, which stats.dimensions does not list; name a dimension, such as surface, without a value", o.By)
	}
	return nil
}

func (o Options) by() string {
	if o.By == "" && len(o.Schema.Features.Dimensions) > 0 {
		return o.Schema.Features.Dimensions[0].Name
	}
	return o.By
}

// dimension returns the index of the dimension that clicks pass to their feeds, or -1.
func (o Options) dimension() int {
	return slices.IndexFunc(o.Schema.Features.Dimensions, func(d video.Dimension) bool { return d.Name == o.by() })
}

// trial is one click, and what was offered before it.
type trial struct {
	click event
	// segment is the click's, or "" if there are no dimensions.
	segment string
	// lists are the feed's ids and then those of each baseline.
	lists [][]string
	feed  *feed.Feed
}

// Run replays the log.
func Run(ctx context.Context, log *Log, opts Options) (*Report, error) {
	clicks, inPeriod, err := log.clicks(opts)
	if err != nil {
		return nil, err
	}
	tally := newTally(log, opts)
	err = replay(ctx, log, opts, clicks, func(t trial) {
		tally.add(t)
		if opts.Progress != nil {
			opts.Progress(int64(tally.clicks), int64(len(clicks)))
		}
	})
	if err != nil {
		return nil, err
	}
	report := tally.report()
	report.Limit, report.ClicksInPeriod = opts.Feed.Limit, inPeriod
	report.From, report.Until = timeOf(clicks[0]), timeOf(clicks[len(clicks)-1])
	return report, nil
}

func timeOf(e event) time.Time { return time.UnixMilli(e.ts).UTC() }

// clicks returns the clicks to score, and how many they were chosen from.
func (l *Log) clicks(opts Options) (chosen []event, of int, err error) {
	var all []event
	for _, e := range l.events {
		if e.counter == video.Click && (opts.Until.IsZero() || timeOf(e).Before(opts.Until)) {
			all = append(all, e)
		}
	}
	if opts.From.IsZero() && len(all) > 0 {
		opts.From = timeOf(all[len(all)/2])
	}
	all = slices.DeleteFunc(all, func(e event) bool { return timeOf(e).Before(opts.From) })
	if len(all) == 0 {
		return nil, 0, fmt.Errorf("no click to score: the log runs from %s to %s; check --from, --until and the mapping of clicks",
			timeOf(l.events[0]).Format(time.RFC3339), timeOf(l.events[len(l.events)-1]).Format(time.RFC3339))
	}
	chosen = make([]event, min(len(all), cmp.Or(opts.Sample, len(all))))
	for i := range chosen {
		chosen[i] = all[int64(i)*int64(len(all))/int64(len(chosen))]
	}
	return chosen, len(all), nil
}

// replay makes the feed and the baselines for each click, from the world as it was before it.
func replay(ctx context.Context, log *Log, opts Options, clicks []event, visit func(trial)) error {
	w, err := newWorld(log, opts)
	if err != nil {
		return err
	}
	funnel, err := feed.New(opts.Feed, w.schema, opts.Priors, w)
	if err != nil {
		return err
	}
	baselines, dimension := opts.baselines(), opts.dimension()
	for _, click := range clicks {
		if minute := window.Minute(click.ts - opts.Lead.Milliseconds()); minute > w.minute {
			if err := w.advance(minute); err != nil {
				return err
			}
		}
		user, segment := log.users[click.user], ""
		if dimension >= 0 {
			segment = w.splitter.Segment(dimension, log.attrs[click.attrs])
		}
		made, err := funnel.Feed(ctx, feed.Request{User: user, Now: w.Now(), Limit: opts.Feed.Limit, By: segment})
		if err = cmp.Or(ctx.Err(), err); err != nil {
			return err
		}
		t := trial{click: click, segment: segment, feed: made, lists: make([][]string, 1, 1+len(baselines))}
		for _, item := range made.Items {
			t.lists[0] = append(t.lists[0], item.ID)
		}
		for _, b := range baselines {
			q := index.Query{Sort: b.sort}
			if b.dimension != "" {
				q.By = segment
			}
			list, err := popular(ctx, w, user, q, opts.Feed)
			if err != nil {
				return err
			}
			t.lists = append(t.lists, list)
		}
		visit(t)
	}
	return nil
}

// popular returns the top videos in the order of a query. It leaves out what the user has watched, because the feed
// does so too, and would otherwise win for that reason alone.
func popular(ctx context.Context, w *world, user string, q index.Query, s feed.Settings) (ids []string, err error) {
	watched, _, err := w.Watched(ctx, user, s.Watched)
	if err != nil {
		return nil, err
	}
	q.Limit = s.Limit + len(watched)
	found, err := w.Search(ctx, q)
	for _, v := range found.Videos {
		if len(ids) < s.Limit && !slices.Contains(watched, v.ID) {
			ids = append(ids, v.ID)
		}
	}
	return ids, err
}
