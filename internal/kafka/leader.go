package kafka

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"freshet/internal/health"
)

const (
	// rivalEvery is how often a worker checks whether its rival runs.
	rivalEvery = 2 * time.Second
	// handoverWithin is how long a killed rival may take to drop out of its group. After that, an operator is needed.
	handoverWithin = 30 * time.Second
)

// Election makes one of a worker's processes the leader: the member of the worker's consumer group that
// is assigned the meta topic's only partition. A paused leader can wake after it was replaced, so a
// leader must fence its own writes. Its commits are fenced by the group's generation.
type Election struct {
	Log    *Log
	Worker string
	// Topics are those to which the leader commits offsets, besides the meta topic.
	Topics []string
	// Rival is another worker. Nobody leads while its consumer group has a member.
	Rival string
	// Conflict and Remedy are the start and the end of the error that says so.
	Conflict error
	Remedy   string
}

// Run calls lead whenever this process is elected, with a context that ends when it stops being the leader.
// It returns when ctx ends, or with lead's first permanent error.
//
// Of two rivals, the one that started first keeps running, because the second waits outside its group.
// If both join at once, at least one sees the other before it calls lead, and leaves again.
func (e Election) Run(ctx context.Context, report health.Reporter, lead func(context.Context, *Claim) error) error {
	for e.awaitNoRival(ctx, report) {
		membership, leave := context.WithCancel(ctx)
		err := e.Log.ConsumeGroup(membership, e.Worker, []string{e.Log.Topics.Meta}, report, func(ctx context.Context, claim *Claim) error {
			check := func(ctx context.Context) error {
				err := e.CheckRival(ctx)
				if errors.Is(err, e.Conflict) {
					leave()
				}
				return err
			}
			if err := check(ctx); err != nil {
				return err
			}
			// The leader keeps checking, because a rival from an earlier release joins without checking first.
			defer health.Background(ctx, func(ctx context.Context) {
				for health.Sleep(ctx, rivalEvery) {
					_ = check(ctx) // if Kafka is down, lead reports that
				}
			})()
			return lead(ctx, claim)
		}, e.Topics...)
		leave()
		if err != nil {
			return err
		}
		health.Sleep(ctx, rand.N(rivalEvery)) // so that two rivals that left together do not rejoin together
	}
	return nil
}

// CheckRival returns an error that wraps Conflict if the rival's consumer group has a member.
func (e Election) CheckRival(ctx context.Context) error {
	members, err := e.Log.members(ctx, e.Rival)
	if len(members) == 0 {
		return err
	}
	return fmt.Errorf("%w, and %s is running on %s. %s", e.Conflict, e.Rival, strings.TrimPrefix(members[0].ClientHost, "/"), e.Remedy)
}

// awaitNoRival reports a problem for as long as the rival runs. It returns false if ctx ends first.
func (e Election) awaitNoRival(ctx context.Context, report health.Reporter) bool {
	defer report.Report(nil)
	for began := time.Now(); ctx.Err() == nil; health.Sleep(ctx, rivalEvery) {
		switch err := e.CheckRival(ctx); {
		case err == nil:
			return true
		case errors.Is(err, e.Conflict) && time.Since(began) > handoverWithin:
			report.Report(health.Stop("%w", err))
		case ctx.Err() == nil:
			report.Report(err)
		}
	}
	return false
}
