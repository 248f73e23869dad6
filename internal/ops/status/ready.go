package status

import (
	"context"
	"fmt"
	"slices"
	"time"

	"freshet/internal/health"
	"freshet/sinks/shard"
)

// kafkaEvery is how often ReportKafka checks Kafka.
const kafkaEvery = 2 * time.Second

// needs returns everything that any of the named workers needs.
func (o *Observer) needs(names []string) (all Needs) {
	for _, w := range o.Workers {
		if n := w.Needs; slices.Contains(names, w.Name) {
			all = Needs{append(all.Topics, n.Topics...), all.Redis || n.Redis, all.Shards || n.Shards, all.Index || n.Index}
		}
	}
	return all
}

// Ready reports why a process that runs the given workers cannot work now. It asks only the backends
// that those workers need, so a stage in trouble does not make the processes of other stages unready.
func (o *Observer) Ready(ctx context.Context, workers []string) error {
	needs := o.needs(workers)
	if err := o.Log.Check(ctx).ProblemWith(needs.Topics...); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	if needs.Redis || needs.Shards {
		shards, err := o.Store.Survey(ctx, o.Store.All(), nil)
		if err != nil {
			return err
		}
		shards = slices.DeleteFunc(shards, func(s shard.Summary) bool { return s.Phase.Servable() })
		if needs.Shards && len(shards) > 0 {
			loader := o.Workers.readerOf(ShardLogs)
			if runs, err := o.Fleet.Runs(ctx, loader); err == nil && !runs && !slices.Contains(workers, loader) {
				return fmt.Errorf("no process runs %s, which loads the shards into Redis: start `freshet run %[1]s`", loader)
			}
			return fmt.Errorf("%w: %d shards to go", shard.ErrNotReady, len(shards))
		}
	}
	if !needs.Index {
		return nil
	}
	return o.readTargets(ctx, &reading{})
}

// ReportKafka reports any problem with the topics that the workers need, until ctx ends.
// The problem is thus logged even while the process has nothing to write.
func (o *Observer) ReportKafka(ctx context.Context, workers []string, report health.Reporter) {
	for topics := o.needs(workers).Topics; health.Tick(ctx, kafkaEvery); {
		report.Report(o.Log.Check(ctx).ProblemWith(topics...))
	}
}
