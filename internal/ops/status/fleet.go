package status

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"freshet/internal/health"
	"freshet/internal/kafka"
	"freshet/internal/video"
)

const (
	announceEvery = time.Second
	// goneAfter is how long a process that has gone silent is still listed.
	goneAfter = 10 * time.Second
	// handOver is how long other processes take to notice that a process has left their groups.
	handOver = 4 * time.Second
	// closedFormat is the format of statistics with closed buckets.
	closedFormat = 3
)

// Process is what one running process announces about itself.
type Process struct {
	ID       string           `json:"id"`
	Host     string           `json:"host"`
	PID      int              `json:"pid"`
	Workers  []string         `json:"workers"`
	Started  time.Time        `json:"started"`
	Seen     time.Time        `json:"seen"`
	Problems []health.Problem `json:"problems,omitempty"`
	Warnings []health.Problem `json:"warnings,omitempty"`
	// Partitions is how many partitions each worker holds. A worker that is joining its group is left out.
	Partitions map[string]int `json:"partitions,omitempty"`
	// Metrics are what each worker publishes, such as the limiter's rate.
	Metrics map[string]any `json:"figures,omitempty"`
	// Features are those that its settings turn on.
	Features video.Features `json:"features,omitzero"`
	// FirstRelease is set by List on a process that has not been upgraded yet.
	FirstRelease bool `json:"-"`
}

// entry is a Process as the hash holds it.
type entry struct {
	Process
	// Heard is Redis's time at the announcement. The first release gives only Seen, by its host's clock.
	Heard time.Time `json:"heard,omitzero"`
	// StatsFormat is the latest format of statistics that it can read, or 0 if that is below 3.
	StatsFormat int `json:"stats_format,omitempty"`
	// Left marks the last entry of a process that has stopped.
	Left bool `json:"left,omitempty"`
}

// Fleet is the list of running processes, in a Redis hash. It serves the status; no worker depends on it.
type Fleet struct {
	client redis.UniversalClient
	key    string
}

// NewFleet returns the fleet of the deployment whose keys start with prefix.
func NewFleet(client redis.UniversalClient, prefix string) Fleet {
	return Fleet{client, prefix + ":fleet"}
}

// now reads Redis's clock, so that a process whose own clock is wrong is listed like any other.
func (f Fleet) now(ctx context.Context) time.Time {
	now, err := f.client.Time(ctx).Result()
	if err != nil { // Redis is down, or an ACL forbids the command
		now = time.Now()
	}
	return now.UTC()
}

// Announce keeps a process listed, with its partitions, problems, warnings and metrics, until ctx ends.
func (f Fleet) Announce(ctx context.Context, self Process, board *health.Board, partitions func() map[string]int) {
	for ok := true; ok; ok = health.Tick(ctx, announceEvery) {
		self.Seen, self.Partitions = time.Now().UTC(), partitions()
		self.Problems, self.Warnings, self.Metrics = board.Problems(), board.Warnings(), board.Metrics()
		f.put(ctx, self.ID, entry{Process: self})
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	f.put(ctx, self.ID, entry{Left: true})
}

func (f Fleet) put(ctx context.Context, id string, e entry) {
	e.Heard, e.StatsFormat = f.now(ctx), closedFormat
	if data, err := json.Marshal(e); err == nil {
		f.client.HSet(ctx, f.key, id, data) // the error is ignored, since the workers report it if Redis is down
	}
}

// List returns the running processes, oldest first.
func (f Fleet) List(ctx context.Context) ([]Process, error) {
	processes, _, err := f.list(ctx)
	return processes, err
}

// Runs reports whether any process runs a worker.
func (f Fleet) Runs(ctx context.Context, worker string) (bool, error) {
	processes, err := f.List(ctx)
	return (&Status{Processes: processes}).Running(worker) > 0, err
}

// Upgraded reports whether some processes run, and all of them can read statistics with closed buckets.
func (f Fleet) Upgraded(ctx context.Context) (bool, error) {
	entries, err := f.client.HGetAll(ctx, f.key).Result()
	if err != nil {
		return false, fmt.Errorf("redis: %w", err)
	}
	running, now := false, f.now(ctx)
	for _, data := range entries {
		e, silent, mayRun := parseEntry(data, now)
		if mayRun && !e.Left && e.StatsFormat < closedFormat {
			return false, nil
		}
		running = running || mayRun && !e.Left && silent <= goneAfter
	}
	return running, nil
}

// parseEntry also returns how long the process has been silent, and whether it may still be running.
// One of the first release seems silent for as long as its host's clock is behind, so it is given that much more.
func parseEntry(data string, now time.Time) (e entry, silent time.Duration, mayRun bool) {
	err := json.Unmarshal([]byte(data), &e)
	silent, limit := now.Sub(e.Heard), goneAfter
	if e.Heard.IsZero() {
		silent, limit, e.FirstRelease = time.Since(e.Seen), goneAfter+kafka.MaxSkew, true
	}
	return e, silent, err == nil && silent <= limit
}

// list also reports whether a process has only just stopped, so that its partitions are still being handed over.
func (f Fleet) list(ctx context.Context) (processes []Process, handingOver bool, err error) {
	entries, err := f.client.HGetAll(ctx, f.key).Result()
	if err != nil {
		return nil, false, fmt.Errorf("redis: %w", err)
	}
	processes, now := []Process{}, f.now(ctx)
	for id, data := range entries {
		switch e, silent, mayRun := parseEntry(data, now); {
		case !mayRun:
			f.client.HDel(ctx, f.key, id)
		case silent > goneAfter:
		case e.Left:
			handingOver = handingOver || silent < handOver
		default:
			processes = append(processes, e.Process)
		}
	}
	slices.SortFunc(processes, func(a, b Process) int { return cmp.Or(a.Started.Compare(b.Started), cmp.Compare(a.ID, b.ID)) })
	return processes, handingOver, nil
}

// stopped returns the reason of a worker that has given up, if there is one.
func (f Fleet) stopped(ctx context.Context) error {
	processes, _ := f.List(ctx) // if Redis is down, no worker is known to have stopped
	for _, p := range processes {
		for _, problem := range p.Problems {
			if problem.Stopped {
				return health.Stop("%s has stopped: %s", problem.Worker, problem.Reason)
			}
		}
	}
	return nil
}
