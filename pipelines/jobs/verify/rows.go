package verify

import (
	"context"
	"slices"

	"github.com/cespare/xxhash/v2"

	"freshet/internal/video"
	"freshet/pipelines/capture/dump"
	"freshet/sources/mysql"
)

// maxSuspects is how many suspects are collected before the job waits for the workers and reads them again.
const maxSuspects = 20_000

// checkRows compares the rows in Redis with those in MySQL.
func (p *pass) checkRows(ctx context.Context) error {
	if p.Source == nil {
		return nil
	}
	tables, err := p.Source.Tables(ctx)
	if err != nil {
		return err
	}
	var total int64
	for _, t := range tables {
		total += t.Rows
	}
	seen := newTally()
	suspects := batcher[string]{size: maxSuspects, use: func(ids []string) error { return p.judgeRows(ctx, tables, ids) }}
	for _, t := range tables {
		for chunk := (mysql.Chunk{}); !chunk.Done; {
			p.progress("checking Redis against MySQL", p.report.Rows, total)
			if chunk, err = p.Source.Chunk(ctx, t, chunk.Next, batchSize); err == nil {
				err = p.findSuspectRows(ctx, chunk.Rows, seen, &suspects)
			}
			if err != nil {
				return err
			}
		}
	}
	if _, err := p.unmatched(ctx, seen, func(r *video.Row) bool { return r.Video != nil }, suspects.add); err != nil {
		return err
	}
	return suspects.flush()
}

func (p *pass) findSuspectRows(ctx context.Context, rows []mysql.Row, seen tally, suspects *batcher[string]) error {
	read := len(rows)
	rows = slices.DeleteFunc(rows, func(row mysql.Row) bool { return row.Err != nil })
	p.report.Rows += int64(read)
	p.report.BadRows += int64(read - len(rows))
	ids := make([]string, len(rows))
	for i, row := range rows {
		ids[i] = row.ID
		seen.add(row.ID)
	}
	stored, err := p.inspect(ctx, ids)
	for i := 0; i < len(stored) && err == nil; i++ {
		if !video.Same(stored[i].Row.Video, rows[i].Video) {
			err = suspects.add(ids[i])
		}
	}
	return err
}

// judgeRows reads the suspects from MySQL, waits until Redis has every change up to that moment, and reads them
// from Redis. A row is wrong if it differs then and no record has changed it since before the first read. MySQL is
// also read a second time, because a commit reaches the binlog a moment before queries can see it.
func (p *pass) judgeRows(ctx context.Context, tables []mysql.Table, suspects []string) error {
	ends, err := p.catalogEnds(ctx)
	if err != nil {
		return err
	}
	before := make(map[string]uint64, len(suspects))
	for ids := range slices.Chunk(suspects, batchSize) {
		rows, err := p.Source.LookupIn(ctx, tables, ids)
		if err != nil {
			return err
		}
		for id, row := range rows {
			before[id] = fingerprint(row.Video)
		}
	}
	if err := p.waitStored(ctx); err != nil {
		return err
	}
	for ids := range slices.Chunk(suspects, batchSize) {
		stored, err := p.inspect(ctx, ids)
		if err != nil {
			return err
		}
		rows, err := p.Source.LookupIn(ctx, tables, ids)
		if err != nil {
			return err
		}
		var wrong []string
		for i, id := range ids {
			has, want := &stored[i].Row, rows[id].Video
			switch {
			case stored[i].Unreadable || fingerprint(has.Video) == before[id]:
			case fingerprint(want) != before[id] || has.AsOf >= ends[video.Shard(id, len(ends))]:
				p.report.InFlight++
			default:
				kind, detail := compareRows(has.Video, want)
				p.note(Difference{InRedis, kind, id, detail})
				wrong = append(wrong, id)
			}
		}
		if err := p.repairRows(ctx, tables, wrong); err != nil {
			return err
		}
	}
	return nil
}

// fingerprint hashes a video, so that many suspects take little memory. It is 0 only for nil.
func fingerprint(v *video.Video) uint64 {
	if v == nil {
		return 0
	}
	return xxhash.Sum64(video.AppendVideo(nil, v)) | 1
}

func compareRows(has, want *video.Video) (Kind, string) {
	switch {
	case has == nil:
		return Missing, "MySQL has its row"
	case want == nil:
		return Extra, "MySQL has no such row, or one that cannot be a video"
	}
	return Stale, "its row differs from MySQL's"
}

// repairRows dumps just these videos from MySQL. Like any dump, it cannot overwrite a change that is made meanwhile.
func (p *pass) repairRows(ctx context.Context, tables []mysql.Table, ids []string) error {
	if !p.repair || len(ids) == 0 {
		return nil
	}
	return (&dump.Job{Log: p.Log}).Patch(ctx, func(send func([]mysql.Row) error) error {
		found, err := p.Source.LookupIn(ctx, tables, ids)
		if err != nil {
			return err
		}
		rows := make([]mysql.Row, len(ids))
		for i, id := range ids {
			rows[i] = mysql.Row{ID: id, Video: found[id].Video} // without its fault, so that a repair writes no dead letter
		}
		return send(rows)
	})
}
