package capture

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"freshet/internal/kafka"
	"freshet/sources/mysql"
)

// Progress lets other commands read and repair capture's checkpoint. It is safe for concurrent use, and must be closed.
type Progress struct {
	source *mysql.Source

	mu          sync.Mutex
	checkpoints *checkpointStore
}

// NewProgress returns the progress of the capture worker that writes to the topics with the given log id.
func NewProgress(source *mysql.Source, log *kafka.Log, logID string) *Progress {
	return &Progress{source: source, checkpoints: newCheckpointStore(log, logID)}
}

// Close ends the connection on which the checkpoints are read.
func (p *Progress) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.checkpoints.close()
}

// Reached returns a check to poll. The check returns nil once the catalog topic holds everything that MySQL
// held when it was first called. Until then, its error says what is missing.
func (p *Progress) Reached() func(context.Context) error {
	var goal *mysql.Position
	var reloads int64
	return func(ctx context.Context) error {
		p.mu.Lock()
		defer p.mu.Unlock()
		if goal == nil {
			end, err := p.source.Current(ctx)
			if err != nil {
				return err
			}
			goal = &end
		}
		if err := p.checkpoints.catchUp(ctx); err != nil {
			return err
		}
		s := p.checkpoints.latest
		switch {
		case s.Epoch == 0:
			return errors.New("capture has not begun")
		case s.Fingerprint != p.source.Fingerprint():
			return errors.New("capture last ran with another mysql.tables, mysql.query or videos mapping than this command's; restart it with these")
		case reloads > 0: // an earlier call saw the position pass the goal; reloads that became due later do not count
		case !s.Position.Covers(*goal):
			return fmt.Errorf("capture is at %.200s, and MySQL was at %.200s", s.Position, goal)
		default:
			reloads = s.Position.Reloads
		}
		if s.ReloadsDone < reloads {
			return fmt.Errorf("capture is loading the tables, after %s", s.Position.Cause)
		}
		return nil
	}
}

// MendGap moves the checkpoint to the end of the binlog if capture cannot resume, because its position was purged
// or an event cannot be read. A stopped worker then continues, and reloads the tables.
//
// It also returns the reload generation, which changes whenever rows may have changed without binlog events,
// as in such a gap. A dump that began in another generation must not be resumed.
func (p *Progress) MendGap(ctx context.Context) (generation string, mended bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for err = errSuperseded; errors.Is(err, errSuperseded); {
		generation, mended, err = p.mend(ctx)
	}
	return generation, mended, err
}

func (p *Progress) mend(ctx context.Context) (generation string, mended bool, err error) {
	if err := p.checkpoints.catchUp(ctx); err != nil || p.checkpoints.latest.Epoch == 0 {
		return "", false, err
	}
	old := p.checkpoints.latest
	if !old.Stuck {
		if err := p.source.Probe(ctx, old.Position); !errors.Is(err, mysql.ErrGap) && !errors.Is(err, mysql.ErrUnreadable) {
			return old.Generation, false, err
		}
	}
	now, err := p.source.Current(ctx)
	if err != nil {
		return "", false, err
	}
	// Have capture reload the tables itself, so that the gap is closed even if the caller's dump never finishes.
	now.Reloads = old.Position.Reloads
	now.Reload("a gap in the binlog")
	old.Stuck = false
	saved, err := p.checkpoints.override(ctx, old, now)
	return saved.Generation, err == nil, err
}
