// Command bench measures Freshet beside Flink, Kafka Streams and Debezium, on the servers that
// scripts/servers runs. Each program that it measures is a contender: Freshet, or a peer to compare it with.
// docs/performance.md gives the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// options are the flags.
type options struct {
	tiny                     bool
	only, peers              []string
	out, profile, baseline   string
	runs, shards             int
	events, videos, check    int
	rows, panes, docs, burst int
	live, ids, banned, week  int
	aged                     int
	growth                   []int
	warm, stretch, steady    time.Duration
}

// suite is a set of results that share their input.
type suite struct {
	names []string
	run   func(*rig, context.Context) error
}

var suites = []suite{
	{[]string{"window_cpu", "window_limit", "window_memory", "cores"}, (*rig).windows},
	{[]string{"repeats"}, (*rig).repeats},
	{[]string{"capture_cpu", "dump_cpu"}, (*rig).catalogue},
	{[]string{"single_table"}, (*rig).singleTable},
	{[]string{"joined"}, (*rig).joined},
	{[]string{"live_cpu", "stats_rate"}, (*rig).agedVideos},
	{[]string{"feature_cost"}, (*rig).featureCost},
	{[]string{"index_rate"}, (*rig).indexRate},
	{[]string{"features"}, (*rig).features},
	{[]string{"recovery"}, (*rig).recovery},
	{[]string{"pipeline"}, (*rig).pipeline},
	{[]string{"freshness"}, (*rig).freshness},
	{[]string{"growth"}, (*rig).growWithVideos},
	{[]string{"embedded"}, (*rig).embedded},
}

var peerNames = []string{"flink-local", "flink-keyed", "flink-sql", "streams", "fetcher", "flink-redis", "debezium", "hincrby", "loader"}

// variants are other ways to run Freshet, whose figures stand beside window_cpu. -peers chooses them too.
var variants = []string{portable, withFeatures}

func main() {
	log.SetFlags(log.Ltime)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if args := os.Args[1:]; len(args) == 3 && args[0] == fetchCommand {
		err = fetchAll(ctx, args[1], args[2])
	} else if len(args) == 5 && args[0] == bareCommand {
		err = serveBare(ctx, args[1], args[2], args[3], args[4])
	} else {
		err = run(ctx, args)
	}
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		log.Fatal(err)
	}
}

func run(ctx context.Context, args []string) error {
	o, err := parse(args)
	if err != nil {
		return err
	}
	r, err := newRig(ctx, o)
	if err != nil {
		return err
	}
	defer r.close()
	// The other suites still run after one has failed.
	for _, s := range suites {
		if ctx.Err() != nil || !slices.ContainsFunc(s.names, o.wants) {
			continue
		}
		began := time.Now()
		end := r.scope()
		failure := s.run(r, ctx)
		end()
		if failure != nil {
			log.Printf("%s failed: %v", s.names[0], failure)
			err = errors.Join(err, fmt.Errorf("%s failed", s.names[0]))
		}
		log.Printf("%s took %.0f s", strings.Join(s.names, ", "), time.Since(began).Seconds())
	}
	return errors.Join(err, r.report.print(os.Stdout), r.report.err, ctx.Err())
}

func parse(args []string) (*options, error) {
	o, f := &options{}, flag.NewFlagSet("bench", flag.ContinueOnError)
	var names []string
	for _, s := range suites {
		names = append(names, s.names...)
	}
	f.BoolVar(&o.tiny, "tiny", false, "check at a tiny size that everything works; the figures mean nothing")
	contenders := slices.Concat(peerNames, variants)
	only := f.String("only", strings.Join(names, ","), "what to measure, or targets for all the comparisons; other results are kept")
	peers := f.String("peers", strings.Join(contenders, ","), "the peers and the variants of Freshet to run, or none; the others' figures are kept")
	f.StringVar(&o.out, "out", ".", "the `folder` for bench.json, bench-pipeline.json and docs/bench.svg; with -tiny, a temporary one")
	f.StringVar(&o.profile, "profile", "", "a `folder` for CPU profiles of Freshet")
	f.StringVar(&o.baseline, "baseline", "8afed4a", "the `commit` that single_table compares this checkout with")
	f.IntVar(&o.runs, "runs", 3, "runs of each contender")
	f.IntVar(&o.shards, "shards", 64, "kafka.shards")
	f.IntVar(&o.events, "events", 30_000_000, "events for the windows")
	f.IntVar(&o.ids, "ids", 7_000_000, "events with ids for repeats, before a tenth of them are sent again")
	f.IntVar(&o.videos, "videos", 1_000_000, "videos that events are about, and in the pipeline's catalogue")
	f.IntVar(&o.check, "check", 500_000, "generated events, and at most as many of KuaiRand's rows, whose totals are compared")
	f.IntVar(&o.rows, "rows", 2_000_000, "rows for capture_cpu and dump_cpu; single_table takes a quarter of them")
	f.IntVar(&o.banned, "banned", 100_000, "videos of the author that joined bans; other authors have a fifth as many")
	f.IntVar(&o.panes, "panes", 2_000_000, "deltas for stats_rate")
	f.IntVar(&o.aged, "aged", 50_000, "videos with a week of statistics, for live_cpu and stats_rate")
	f.IntVar(&o.docs, "docs", 200_000, "documents for index_rate")
	f.IntVar(&o.week, "week", 2_000_000, "events in the week that features reads, about a hundredth as many videos")
	f.IntVar(&o.burst, "burst", 3_000_000, "events in each backlog that the whole pipeline works off")
	f.IntVar(&o.live, "live", 20_000, "events a second for live_cpu, and while latency is measured")
	growth := f.String("growth", "1000000,10000000", "the catalogue sizes to compare")
	f.DurationVar(&o.warm, "warm", 12*time.Second, "the longest warm-up")
	f.DurationVar(&o.stretch, "stretch", 10*time.Second, "the longest stretch that a run is measured over")
	f.DurationVar(&o.steady, "steady", 60*time.Second, "how long latency is measured, and each run of live_cpu")
	f.DurationVar(&patience, "patience", patience, "how long to wait for a contender that makes no progress")
	if err := f.Parse(args); err != nil {
		return nil, err
	}
	if o.tiny {
		tiny := strings.Fields("-out= -runs=1 -shards=4 -events=50000 -videos=2000 -check=30000 -rows=5000 -panes=20000 -docs=2000 " +
			"-ids=50000 -aged=1000 -banned=2000 -burst=20000 -live=1000 -week=20000 -growth=3000 -steady=2s")
		if err := f.Parse(append(tiny, args...)); err != nil {
			return nil, err
		}
	}
	o.only, o.peers = strings.Split(*only, ","), strings.Split(*peers, ",")
	err := errors.Join(checkNames("-only", o.only, append(names, "targets")), checkNames("-peers", o.peers, append(contenders, "none")))
	if o.wants("targets") {
		for _, t := range targets {
			o.only = append(o.only, t.name)
		}
	}
	for text := range strings.SplitSeq(*growth, ",") {
		n, _ := strconv.Atoi(text) // 0 is refused below
		o.growth = append(o.growth, n)
	}
	switch {
	case f.NArg() > 0:
		err = errors.Join(err, fmt.Errorf("unexpected argument %q", f.Arg(0)))
	case min(o.runs, o.shards, int(o.warm), int(o.stretch), int(o.steady)) < 1:
		err = errors.Join(err, errors.New("-runs, -shards and the durations must be above 0"))
	case min(o.events, o.ids, o.videos, o.check, o.rows, o.panes, o.docs, o.burst, o.live, o.banned, o.week, o.aged, slices.Min(o.growth)) < 1000:
		err = errors.Join(err, errors.New("every size must be a number of at least 1000"))
	}
	return o, err
}

func checkNames(flag string, given, known []string) error {
	for _, name := range given {
		if !slices.Contains(known, name) {
			return fmt.Errorf("%s: %q is not one of %s", flag, name, strings.Join(known, ", "))
		}
	}
	return nil
}

func (o *options) wants(name string) bool { return slices.Contains(o.only, name) }

// includes reports whether a contender is to be run.
func (o *options) includes(name string) bool {
	return name == freshet || slices.Contains(o.peers, name)
}
