package reindex

import (
	"context"
	"fmt"
	"slices"
	"time"

	"freshet/internal/health"
	"freshet/internal/ops/status"
)

// listedFor is a little longer than a process that was killed stays in the list of running ones.
const listedFor = 12 * time.Second

// awaitUpgrade refuses to create an index while a process of the first release runs, since that process would stop at its format.
func (r *run) awaitUpgrade(ctx context.Context) error {
	if _, exists := r.state.built(r.targets); !r.SharedFormat || exists && r.state.Identity == r.Identity {
		return nil
	}
	for began := time.Now(); ; {
		processes, err := r.Observer.Fleet.List(ctx)
		i := slices.IndexFunc(processes, func(p status.Process) bool { return p.FirstRelease })
		if err != nil || i < 0 {
			return err
		}
		err = fmt.Errorf("process %d on %s is of the first release, and would stop at the format of a new index: upgrade it first", processes[i].PID, processes[i].Host)
		r.Waiting(err)
		if time.Since(began) > listedFor || !health.Sleep(ctx, time.Second) {
			return err
		}
	}
}
