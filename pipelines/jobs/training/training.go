// Package training exports a row for each exposure: the features as they stood before it, and what the user did next.
//
// The job sorts the events by time through temporary files, and replays them into a shard in memory. Features are read from
// that shard by the code that serves them, and it has been given only the events before the exposure's minute, so
// nothing later can leak into them. Only the labels look ahead.
package training

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"freshet/internal/features"
	"freshet/internal/video"
	"freshet/pipelines/jobs/export"
	"freshet/pipelines/jobs/importer"
	"freshet/sinks/index"
)

// progressEvery is how many records or events pass between two reports of progress.
const progressEvery = 1 << 12

// Job is one export.
type Job struct {
	// File says how to read files. Its Path is the log. Without one, the events come from the Deployment's topics.
	File importer.Options
	// Videos is the catalogue's file. Without one, the catalogue is the Deployment's, if there is a Deployment.
	Videos string
	// DropIf is the deployment's rule, which applies to a file's events as it would after an import.
	DropIf     string
	Deployment *Deployment
	// Features says which features to give. Its Source is not used.
	Features features.Reader
	Priors   index.Priors
	// Since and Until, where set, bound the exposures to write. Events outside them still count in features and labels.
	Since, Until time.Time
	Output       string
	// Progress, if set, is told what the job is doing.
	Progress func(step string, done, total int64)
}

// Validate reports what is wrong with the output's name.
func (j *Job) Validate() error {
	if _, err := formatOf(j.Output); err != nil {
		return err
	}
	output, _ := os.Stat(j.Output)
	for _, path := range []string{j.File.Path, j.Videos} {
		if input, err := os.Stat(path); err == nil && os.SameFile(input, output) {
			return fmt.Errorf("the output %s would replace the input: name another file", j.Output)
		}
	}
	return nil
}

// Run writes the output, which appears only once it is whole.
func (j Job) Run(ctx context.Context) (Report, error) {
	if err := j.Validate(); err != nil {
		return Report{}, err
	}
	if j.Progress == nil {
		j.Progress = func(string, int64, int64) {}
	}
	j.File.Counters = j.Features.Counters
	r := &run{Job: j, state: newState(j.Features), report: Report{Output: j.Output}, codec: codec{features: j.Features.Features, width: len(j.Features.Counters)}}
	defer r.sorted.close()
	err := export.Replace(j.Output, func(to io.Writer) error { return r.export(ctx, to) })
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("the export was stopped, and %s is not written: %w", j.Output, err)
	}
	return r.report, err
}

// run is the state of one Run.
type run struct {
	Job
	state  *state
	codec  codec
	sorted sorter
	// end is the time up to which the log is known, in epoch milliseconds.
	end    int64
	report Report
}

func (r *run) export(ctx context.Context, to io.Writer) error {
	if err := r.read(ctx); err != nil {
		return err
	}
	columns, renamed := columnsOf(&r.Features, r.Priors)
	r.report.Columns, r.report.Warnings = len(columns), append(r.report.Warnings, renamed...)
	newTable, _ := formatOf(r.Output)
	out := newTable(to, columns)
	if err := r.replay(ctx, columns, out); err != nil {
		return err
	}
	if r.report.Rows == 0 {
		return errors.New(r.report.whyEmpty())
	}
	return out.close()
}

// read sorts the events, and gives the state its catalogue and the erasures.
func (r *run) read(ctx context.Context) (err error) {
	if r.Videos != "" {
		err = r.readVideos(ctx)
	} else if r.Deployment != nil {
		err = r.readCatalogue(ctx)
	}
	if err != nil {
		return err
	}
	if r.Deployment == nil {
		return r.readFile(ctx)
	}
	return r.readTopics(ctx)
}

// add takes one good event, in any order.
func (r *run) add(ctx context.Context, e *video.Event) error {
	r.end = max(r.end, e.TS)
	if !e.Counted() {
		return nil
	}
	r.report.addEvent(e.TS)
	return r.sorted.add(ctx, r.codec.encode(e))
}
