// Package backup saves a running deployment to a directory, and restores that into a new one.
//
// The statistics are saved as they were at a cut, an offset in each behaviour partition, so that a restored deployment goes
// on from there and counts nothing twice. History and the catalogue are saved after the positions that they were written
// from. They may hold a little more, which does no harm, since writing either again changes nothing.
package backup

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"freshet/internal/kafka"
	"freshet/pipelines/capture"
	"freshet/pipelines/changes"
	"freshet/pipelines/content"
	historyworker "freshet/pipelines/history"
	"freshet/sinks/archive"
	"freshet/sinks/backupdir"
)

const (
	// archiveReaders is how many requests to the archive are in flight.
	archiveReaders = 8
	// reportEvery is how many records pass between two reports of progress.
	reportEvery = 4096
)

// Progress is told what a job is doing. The total is 0 if it is not known.
type Progress func(step string, done, total int64)

// step is one part of a backup or a restore.
type step = func(context.Context) error

// Job is one backup.
type Job struct {
	Log     *kafka.Log
	LogID   string
	Archive archive.Archive
	// Topics are the behaviour topics that aggregate reads.
	Topics   []string
	Now      func() time.Time
	Progress Progress
}

// Run writes a backup to a directory that is new or empty. If it fails, it removes what it has written.
func (j Job) Run(ctx context.Context, dir string) (_ *backupdir.Manifest, err error) {
	began, err := j.Log.ReadClock(ctx, j.Now)
	if err != nil {
		return nil, err
	}
	out, err := backupdir.Create(dir)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, out.Discard())
		}
	}()
	s := &saving{Job: j, out: out, manifest: &backupdir.Manifest{ID: rand.Text(), Began: began.UTC(), LogID: j.LogID, Shards: j.Log.Shards()}}
	if s.scratch, err = openScratch(filepath.Join(dir, "scratch")); err != nil {
		return nil, err
	}
	if err := errors.Join(s.run(ctx), s.scratch.remove()); err != nil {
		return nil, err
	}
	return s.manifest, out.Finish(s.manifest)
}

// saving is the state of one backup.
type saving struct {
	Job
	out      *backupdir.Writer
	manifest *backupdir.Manifest
	scratch  *scratch

	shards []*replica
	cut    cut
	// history has the commits of the history worker from before the archive was read.
	history map[kafka.Partition]kafka.Commit
}

// run takes the steps of a backup. Their order matters:
//
//   - The snapshots are read before the cut is taken, so that they hold no event from beyond it.
//   - Each worker's position is read before what the worker writes.
//   - The shards are folded after the archive is read, so that they have every erasure that it has.
//   - Freshet's own topic is copied last, so that it has every posted event whose position the archive has.
func (s *saving) run(ctx context.Context) error {
	for _, step := range []step{
		s.loadSnapshots, s.takeCut, s.saveCut, s.saveHistory, s.saveCataloguePositions, s.foldShards, s.saveShards, s.saveOwnEvents,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *saving) saveHistory(ctx context.Context) (err error) {
	if s.history, err = s.saveCommits(ctx, historyworker.Name, kafka.DecodePlain); err != nil {
		return err
	}
	var done int64
	err = s.Archive.Scan(ctx, archiveReaders, func(e archive.Entry) error {
		if done%reportEvery == 0 {
			s.Progress("saving watch history", done, 0)
		}
		done++
		return s.out.AddEntry(e)
	})
	if err != nil {
		return fmt.Errorf("save watch history: %w", err)
	}
	return nil
}

func (s *saving) saveCataloguePositions(ctx context.Context) (err error) {
	if _, err := s.saveCommits(ctx, content.Name, kafka.DecodePlain); err != nil {
		return err
	}
	if _, err := s.saveCommits(ctx, changes.Name, changes.Decode); err != nil {
		return err
	}
	s.manifest.Binlog, err = capture.SavedPosition(ctx, s.Log, s.LogID)
	return err
}
