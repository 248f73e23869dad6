package aggregate

import (
	"context"
	"encoding/json"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/singleflight"

	"freshet/internal/kafka"
	"freshet/internal/wire"
)

// upgradeKey is the key, in the meta topic, of the version of the decoding rules that the deployment has moved to.
const upgradeKey = "decoding-rules"

// upgrade decides which version of the decoding rules new batches use.
//
// Freshet's first release cannot repeat a batch that has later rules, and any member of the group may have to
// repeat any batch. So the first rules stay in use for as long as that release is a member. The step to the
// later ones is recorded and never undone, so that an old process that starts by mistake changes nobody's counting.
type upgrade struct {
	log    *kafka.Log
	done   atomic.Bool
	checks singleflight.Group
}

// version returns the version for a claim's batches. A change of the group's members ends every claim, so a claim asks only once.
func (u *upgrade) version(ctx context.Context) (int, error) {
	var err error
	if !u.done.Load() {
		_, err, _ = u.checks.Do("", func() (any, error) { return nil, u.try(ctx) })
	}
	if u.done.Load() {
		return rulesFormat, nil
	}
	return firstRules, err
}

// try takes the step, if it is recorded already or no old process is in the way.
func (u *upgrade) try(ctx context.Context) error {
	meta := u.log.Table(u.log.Topics.Meta)
	data, err := meta.Get(ctx, upgradeKey)
	if err != nil {
		return err
	}
	var step struct{ Format int }
	if json.Unmarshal(data, &step) == nil && step.Format >= rulesFormat {
		err = wire.CheckFormat("the deployment's record of its decoding rules", step.Format, rulesFormat)
	} else {
		var old bool
		if old, err = u.log.RunsFirstRelease(ctx, Name); old || err != nil {
			return err
		}
		err = meta.Put(ctx, upgradeKey, fmt.Appendf(nil, `{"format":%d}`, rulesFormat))
	}
	u.done.Store(err == nil)
	return err
}
