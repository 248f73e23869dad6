// Package status measures how far the workers are behind, from the backends rather than from any
// one process, and waits for them to catch up.
package status

import (
	"context"
	"slices"
	"time"

	"freshet/internal/health"
	"freshet/internal/kafka"
	"freshet/internal/video"
	"freshet/sinks/index"
	"freshet/sinks/shard"
)

// askTimeout is how long a backend has to answer before it is reported as down.
const askTimeout = 3 * time.Second

// Index is what this package needs of a search engine.
type Index interface {
	Targets(ctx context.Context) ([]index.Target, error)
	Refresh(ctx context.Context, target index.Target) error
}

// Observer looks at one deployment.
type Observer struct {
	Log   *kafka.Log
	Store *shard.Store
	Index Index
	Fleet Fleet
	// EventTopics are the behaviour topics.
	EventTopics []string
	Workers     Workers
	// Target is the time in which input should be searchable. If it is 0, there is no limit.
	Target time.Duration
	// DecayWithin is the time in which the index worker should get through its queue of small moves. If it is 0, there is no limit.
	DecayWithin time.Duration
	// Features are those of the observer's own settings. Unmapped names the dimensions that no topic's mapping fills.
	Features video.Features
	Unmapped []string
}

// Status is a deployment's lag and health.
type Status struct {
	// Healthy is set unless the verdict is a problem.
	Healthy bool    `json:"healthy"`
	Verdict Verdict `json:"verdict"`
	// Problems lists causes before their effects.
	Problems    []health.Problem `json:"problems"`
	Warnings    []health.Problem `json:"warnings"`
	Freshness   Freshness        `json:"freshness"`
	Events      Events           `json:"events"`
	Stats       Stats            `json:"stats"`
	Features    Features         `json:"features,omitzero"`
	Index       Indexing         `json:"index"`
	DeadLetters int64            `json:"dead_letters"`
	// DeadLettersWritten also counts those that the topic no longer holds.
	DeadLettersWritten int64 `json:"dead_letters_written"`
	// Groups has each worker whose Input is Topics, if it runs or has run.
	Groups    map[string]Group `json:"groups,omitempty"`
	Backends  Backends         `json:"backends"`
	Processes []Process        `json:"processes"`
}

// Backends says which backends answered. A number that depends on one that did not is incomplete.
type Backends struct {
	Kafka bool `json:"kafka"`
	Redis bool `json:"redis"`
	Index bool `json:"index"`
}

// Stats is the state of the shards.
type Stats struct {
	Shards int `json:"shards"`
	// Rebuilding is how many shards cannot be served.
	Rebuilding int `json:"rebuilding"`
	// Applied is how many catalog and delta records are in Redis, and Lag how many are not yet.
	Applied int64 `json:"applied"`
	Lag     int64 `json:"lag"`
	// Rows counts the videos in the shards, including the deleted ones.
	Rows int `json:"rows"`
	// Videos leaves out the deleted ones. It is nil while a shard's count is not known.
	Videos *int `json:"videos"`
	// Unknown is what the shards hold for ids that the catalogue lacks.
	Unknown shard.Unknown `json:"unknown"`
	// Lost is how many counts were sent to the shards and never arrived, and would still be in a horizon.
	Lost int64 `json:"lost"`
}

// Indexing is the state of the index's queues.
type Indexing struct {
	// Due counts the videos waiting for the serving index, by reason.
	Due     map[string]int `json:"due"`
	Targets []index.Target `json:"targets"`
	// Fills has each index that is being filled from Redis.
	Fills []Fill `json:"fills,omitempty"`
}

// Fill is how many videos have been written to a new index, out of all that it must hold.
type Fill struct {
	Index string `json:"index"`
	Done  int    `json:"done"`
	Total int    `json:"total"`
}

// Group is how far a worker's consumer group has come in its topics, in offsets.
type Group struct {
	Done int64 `json:"done"`
	Lag  int64 `json:"lag"`

	begun      bool
	partitions int
}

// Running returns how many processes run a worker.
func (s *Status) Running(worker string) (n int) {
	for _, p := range s.Processes {
		if slices.Contains(p.Workers, worker) {
			n++
		}
	}
	return n
}

// Collect returns the status now. A backend that does not answer becomes a problem in it, not an error.
func (o *Observer) Collect(ctx context.Context) Status { return o.assess(ctx, &stopwatch{}).Status }

// assess reads the deployment and gives the verdict. The stopwatch carries freshness from one call to the next.
func (o *Observer) assess(ctx context.Context, watch *stopwatch) *reading {
	r := o.read(ctx)
	if !watch.started {
		watch.start(r.at, o.ages(ctx, r))
	}
	r.Freshness = watch.observe(r)
	r.judgeFeatures(o.Workers, o.Features, o.Unmapped)
	r.findOverdue(o.Workers, o.Target, o.DecayWithin)
	r.judge(o.Workers, o.Target)
	return r
}
