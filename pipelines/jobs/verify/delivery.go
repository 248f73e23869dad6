package verify

import (
	"context"
	"fmt"
	"time"

	"freshet/internal/ops/delivery"
	"freshet/pipelines/jobs/deadletters"
)

// checkDelivery compares what aggregate and the replays of dead letters have sent with what the shards
// received. The other comparisons cannot see such a loss, since they all start from the log.
func (p *pass) checkDelivery(ctx context.Context) error {
	if !p.Delivery {
		return nil
	}
	replays, err := deadletters.Sent(ctx, p.Log)
	if err != nil {
		return err
	}
	goal, err := delivery.Now(ctx, p.Log, replays...)
	if err != nil {
		return err
	}
	var found delivery.Report
	err = p.Observer.Until(ctx, p.Waiting, func(ctx context.Context) (err error) {
		found, err = goal.Check(ctx, p.Store, time.Now())
		if err == nil && found.Behind > 0 {
			err = fmt.Errorf("stats is behind on %d shards", found.Behind)
		}
		return err
	})
	if err != nil {
		return err
	}
	p.report.Delivery = &found
	for _, loss := range found.Losses {
		p.report.add(Difference{InRedis, Lost, fmt.Sprint("shard ", loss.Shard), loss.String()})
	}
	return nil
}
