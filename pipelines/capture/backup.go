package capture

import (
	"context"
	"encoding/json"
	"fmt"

	"freshet/internal/kafka"
	"freshet/internal/wire"
	"freshet/sinks/topics/catalog"
)

// SavedPosition returns the worker's latest checkpoint for a backup, or nil if it has none.
// Every change before that position is in the catalog topic.
func SavedPosition(ctx context.Context, log *kafka.Log, logID string) (json.RawMessage, error) {
	checkpoints := newCheckpointStore(log, logID)
	defer checkpoints.close()
	if err := checkpoints.catchUp(ctx); err != nil || checkpoints.latest.Epoch == 0 {
		return nil, err
	}
	return json.Marshal(checkpoints.latest)
}

// CheckPosition returns an error if RestorePosition could not read what it is given.
func CheckPosition(saved json.RawMessage) error {
	_, err := parsePosition(saved)
	return err
}

// RestorePosition makes the worker of another deployment go on from what SavedPosition returned.
// A reload of the tables that was unfinished starts again.
func RestorePosition(ctx context.Context, log *kafka.Log, logID string, saved json.RawMessage) error {
	c, err := parsePosition(saved)
	if err != nil {
		return err
	}
	if c.Epoch, err = catalog.NextEpoch(ctx, log); err != nil {
		return err
	}
	c.Generation = fmt.Sprintf("%d.%d", c.Epoch, c.Position.Reloads)
	return newCheckpointStore(log, logID).save(ctx, c)
}

func parsePosition(saved json.RawMessage) (c checkpoint, err error) {
	if err = json.Unmarshal(saved, &c); err == nil || c.Format > format {
		err = wire.CheckFormat("capture's saved position", c.Format, format)
	}
	return c, err
}
