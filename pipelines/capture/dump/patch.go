package dump

import (
	"context"

	"freshet/sources/mysql"
)

// patchLag replaces a greater MaxLag in a patch, which must delay live changes less than a whole dump may.
const patchLag = 500

// Patch sends some videos as a dump would: under marks, so that they cannot undo a change that is made meanwhile.
// It writes the marks and then calls read, which passes the rows to send. A row with no video removes that video.
// A patch saves no checkpoint, and removes no other video. It returns once its rows are in the catalog topic.
func (j *Job) Patch(ctx context.Context, read func(send func([]mysql.Row) error) error) (err error) {
	job := *j
	job.Settings.MaxLag = min(job.Settings.MaxLag, patchLag)
	r := &run{Job: &job, patch: true, ends: make([]int64, j.Log.Shards())}
	if r.checkpoint.T1, err = markT1(ctx, j.Log); err != nil {
		return err
	}
	if err := read(func(rows []mysql.Row) error { return r.send(ctx, mysql.Chunk{Rows: rows}) }); err != nil {
		return err
	}
	return r.awaitSent(ctx)
}
