package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"text/tabwriter"
)

// target is a comparison, with the ratio that Freshet aims for.
type target struct {
	name, title, unit string
	goal              float64
	lessIsBetter      bool
}

var targets = []target{
	{"window_cpu", "Windows: CPU", "events/CPU-s", 8, false},
	{"window_limit", "Windows: against only fetching", "events/CPU-s", 0.6, false},
	{"window_memory", "Windows: memory", "MiB", 4, true},
	{"live_cpu", "Live events into Redis", "events/CPU-s", 5, false},
	{"stats_rate", "Deltas into Redis", "deltas/s", 5, false},
	{"index_rate", "Documents into the index", "documents/s", 0.9, false},
	{"capture_cpu", "Binlog to Kafka", "rows/CPU-s", 5, false},
	{"dump_cpu", "Table to Kafka", "rows/CPU-s", 5, false},
	{"recovery", "Recovery from kill -9", "s", 30, true},
}

func targetOf(name string) target {
	return targets[slices.IndexFunc(targets, func(t target) bool { return t.name == name })]
}

// ratio is above 1 if Freshet is ahead.
func (t target) ratio(ours, theirs float64) float64 {
	if ours <= 0 || theirs <= 0 {
		return 0
	}
	if t.lessIsBetter {
		return theirs / ours
	}
	return ours / theirs
}

// runs are the values of one measurement.
type runs []float64

func (r runs) median() float64 {
	if len(r) == 0 {
		return 0
	}
	sorted := slices.Sorted(slices.Values(r))
	return (sorted[(len(r)-1)/2] + sorted[len(r)/2]) / 2
}

func (r runs) String() string {
	if len(r) < 2 {
		return short(r.median())
	}
	return fmt.Sprintf("%s (%s-%s)", short(r.median()), short(slices.Min(r)), short(slices.Max(r)))
}

// short writes three significant digits.
func short(v float64) string {
	suffix := ""
	for _, s := range []string{"k", "M", "G"} {
		if v >= 999.5 {
			v, suffix = v/1000, s
		}
	}
	return strconv.FormatFloat(v, 'g', 3, 64) + suffix
}

// result is an entry of bench.json. The medians and the ratio follow from Runs, which is by contender.
type result struct {
	Name     string          `json:"name"`
	Freshet  float64         `json:"freshet"`
	Peer     float64         `json:"peer,omitempty"`
	Ratio    float64         `json:"ratio,omitempty"`
	Unit     string          `json:"unit"`
	BestPeer string          `json:"best_peer,omitempty"`
	Runs     map[string]runs `json:"runs"`
}

// summarize sets the medians, the best peer and the ratio from Runs.
func (r *result) summarize() {
	r.Freshet, r.Peer, r.Ratio, r.BestPeer = r.Runs[freshet].median(), 0, 0, ""
	for _, name := range peerNames {
		value := r.Runs[name].median()
		if value > 0 && (r.BestPeer == "" || targetOf(r.Name).ratio(value, r.Peer) > 1) {
			r.Peer, r.Ratio, r.BestPeer = value, targetOf(r.Name).ratio(r.Freshet, value), name
		}
	}
}

// report holds the results, including those of earlier invocations, and saves each new one at once.
type report struct {
	dir               string
	compared, figures []*result
	// replaced holds each result name and contender whose saved runs this invocation has already replaced.
	replaced map[[2]string]bool
	err      error
}

func (r *report) files() map[string]*[]*result {
	return map[string]*[]*result{"bench.json": &r.compared, "bench-pipeline.json": &r.figures}
}

func openReport(dir string) (*report, error) {
	r := &report{dir: dir, replaced: map[[2]string]bool{}}
	for name, list := range r.files() {
		data, err := os.ReadFile(filepath.Join(dir, name))
		if err == nil {
			err = json.Unmarshal(data, list)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("%s: %w; remove it to start afresh", name, err)
		}
		*list = slices.DeleteFunc(*list, func(old *result) bool { return old == nil || old.Runs == nil })
	}
	return r, os.MkdirAll(filepath.Join(dir, "docs"), 0o755)
}

// add records a contender's run for a target.
func (r *report) add(name, contender string, value float64) {
	r.put(&r.compared, name, targetOf(name).unit, contender, value)
}

// figure records a run of a measurement that has no peer.
func (r *report) figure(name, unit string, value float64) {
	r.put(&r.figures, name, unit, freshet, value)
}

// percentiles records the p50 and the p99 of some waits, in seconds.
func (r *report) percentiles(name string, waits []float64) {
	sorted := slices.Sorted(slices.Values(waits))
	r.figure(name+"_p50", "s", sorted[len(sorted)/2])
	r.figure(name+"_p99", "s", sorted[len(sorted)*99/100])
}

func (r *report) put(list *[]*result, name, unit, contender string, value float64) {
	log.Printf("%s: %s %s %s", name, contender, short(value), unit)
	entry := find(*list, name)
	if entry == nil {
		entry = &result{Name: name, Unit: unit, Runs: map[string]runs{}}
		*list = append(*list, entry)
	}
	if key := [2]string{name, contender}; !r.replaced[key] {
		r.replaced[key], entry.Runs[contender] = true, nil
	}
	entry.Runs[contender] = append(entry.Runs[contender], value)
	entry.summarize()
	r.err = r.save()
}

func find(list []*result, name string) *result {
	if i := slices.IndexFunc(list, func(r *result) bool { return r.Name == name }); i >= 0 {
		return list[i]
	}
	return nil
}

func (r *report) save() (err error) {
	for name, list := range r.files() {
		if len(*list) > 0 {
			data, failure := json.MarshalIndent(*list, "", "  ")
			err = errors.Join(err, failure, os.WriteFile(filepath.Join(r.dir, name), append(data, '\n'), 0o644))
		}
	}
	if drawn := chart(r.compared); drawn != nil {
		err = errors.Join(err, os.WriteFile(filepath.Join(r.dir, "docs", "bench.svg"), drawn, 0o644))
	}
	return err
}

// print writes the table: medians, with the least and the greatest run.
func (r *report) print(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "\nname\tunit\tfreshet\tpeer\t\tratio\ttarget")
	for _, t := range targets {
		entry := find(r.compared, t.name)
		if entry == nil {
			continue
		}
		verdict := map[bool]string{true: "met", false: "not met"}[entry.Ratio >= t.goal]
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\t%v, %s\n",
			t.name, t.unit, entry.Runs[freshet], entry.BestPeer, entry.Runs[entry.BestPeer], short(entry.Ratio), t.goal, verdict)
		for _, name := range variants {
			if ours := entry.Runs[name]; len(ours) > 0 {
				fmt.Fprintf(w, "  %s\t\t%s\t%s\t\t%s\t\n", name, ours, entry.BestPeer, short(t.ratio(ours.median(), entry.Peer)))
			}
		}
		for _, name := range peerNames {
			if theirs := entry.Runs[name]; len(theirs) > 0 && name != entry.BestPeer {
				fmt.Fprintf(w, "\t\t\t%s\t%s\t%s\t\n", name, theirs, short(t.ratio(entry.Freshet, theirs.median())))
			}
		}
	}
	for _, entry := range r.figures {
		fmt.Fprintf(w, "%s\t%s\t%s\t\t\t\t\n", entry.Name, entry.Unit, entry.Runs[freshet])
	}
	return w.Flush()
}
