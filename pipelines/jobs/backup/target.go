package backup

// This file decides whether a deployment may be restored into, and keeps it from being used while that is unfinished.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"freshet/internal/health"
	"freshet/internal/kafka"
	"freshet/internal/wire"
	"freshet/pipelines/stats"
	"freshet/sinks/archive"
	"freshet/sinks/shard"
)

const markerKey, markerFormat = "restore", 1

// marker is the record of a restore in the meta topic. It is written before anything else, and again after everything.
type marker struct {
	Format int `json:"format"`
	// Backup is the manifest's id. It is empty if the deployment has no marker.
	Backup string `json:"backup"`
	// Loaded is set once all of the backup is written, and Finished once the further erasures are too.
	Loaded   bool `json:"loaded"`
	Finished bool `json:"finished"`
}

func readMarker(ctx context.Context, log *kafka.Log) (m marker, _ error) {
	data, err := log.Table(log.Topics.Meta).Get(ctx, markerKey)
	if err != nil || data == nil {
		return m, err
	}
	if err = json.Unmarshal(data, &m); err == nil || m.Format > markerFormat {
		err = wire.CheckFormat("the record of a restore", m.Format, markerFormat)
	}
	return m, err
}

// mark returns the step that writes the marker.
func (r *restoring) mark(loaded, finished bool) step {
	return func(ctx context.Context) error {
		data, _ := json.Marshal(marker{markerFormat, r.manifest.ID, loaded, finished}) // numbers and strings always marshal
		return r.Log.Table(r.Log.Topics.Meta).Put(ctx, markerKey, data)
	}
}

// hasRun reports whether the deployment's stats worker has ever run, as far as its group remembers.
func hasRun(ctx context.Context, log *kafka.Log) (bool, error) {
	commits, err := log.Committed(ctx, stats.Name, kafka.Partition{Topic: log.Topics.Catalog})
	return len(commits) > 0, err
}

// CheckNotRestoring returns a permanent error if a restore into the deployment has begun and not finished.
// Freshet's topics must exist.
func CheckNotRestoring(ctx context.Context, log *kafka.Log) error {
	// The meta topic of a deployment that has run can be long, and reading it would slow every start.
	if ran, _ := hasRun(ctx, log); ran {
		return nil
	}
	m, err := readMarker(ctx, log)
	if err == nil && m.Backup != "" && !m.Finished {
		return health.Stop("a restore into this deployment has not finished: wait for it or, if it has stopped, run the same `freshet restore` again")
	}
	return err
}

// checkTarget refuses a deployment that holds anything but an earlier attempt at the same restore. It returns that attempt's marker.
func (r *restoring) checkTarget(ctx context.Context) (earlier marker, _ error) {
	var names []string
	for _, own := range r.Log.Own() {
		if own.Name != r.Log.Topics.Clock {
			names = append(names, own.Name)
		}
	}
	topics, err := r.Log.Describe(ctx, names...)
	if _, exists := topics[r.Log.Topics.Meta]; exists {
		earlier, err = readMarker(ctx, r.Log)
	}
	if err != nil {
		return earlier, err
	}
	checks := []step{
		func(ctx context.Context) error { return r.checkTopics(ctx, slices.Sorted(maps.Keys(topics))) }, r.checkRedis, r.checkIndex, r.checkArchive,
	}
	if earlier.Backup == r.manifest.ID {
		checks = []step{r.checkNeverRun, r.checkRedis, r.checkIndex}
	}
	for _, check := range checks {
		if err := check(ctx); err != nil {
			return earlier, err
		}
	}
	if own, exists := topics[r.Log.Topics.Events]; exists && own.Partitions != len(r.manifest.Events) {
		return earlier, fmt.Errorf("the topic %s has %d partitions, and the backup needs %d, so that copies of an event meet: delete the topic if it is empty, or give another kafka.prefix", r.Log.Topics.Events, own.Partitions, len(r.manifest.Events))
	}
	return earlier, nil
}

func notEmpty(what, setting string) error {
	return fmt.Errorf("a backup is restored only into a new deployment, and %s. Nothing was written. Give it another %s, or another data_dir if that is embedded", what, setting)
}

func (r *restoring) checkTopics(ctx context.Context, names []string) error {
	if len(names) == 0 {
		return nil
	}
	ends, err := r.Log.Ends(ctx, names...)
	for _, name := range names {
		for p, end := range ends {
			if p.Topic == name && end > 0 {
				return notEmpty("the topic "+name+" has had records", "kafka.prefix")
			}
		}
	}
	return err
}

func (r *restoring) checkNeverRun(ctx context.Context) error {
	ran, err := hasRun(ctx, r.Log)
	if ran {
		return notEmpty("this one has run since the backup was restored into it", "kafka.prefix")
	}
	return err
}

func (r *restoring) checkRedis(ctx context.Context) error {
	shards, err := r.Store.Survey(ctx, r.Store.All(), nil)
	if slices.ContainsFunc(shards, func(s shard.Summary) bool { return s.Phase != "" || s.Rows > 0 }) {
		return notEmpty("Redis holds shards", "redis.prefix")
	}
	return err
}

func (r *restoring) checkIndex(ctx context.Context) error {
	targets, err := r.Index.Targets(ctx)
	if len(targets) > 0 {
		return notEmpty("the index "+targets[0].Name+" exists", "elasticsearch.alias")
	}
	return err
}

func (r *restoring) checkArchive(ctx context.Context) error {
	errFound := errors.New("an entry is found")
	err := r.Archive.Scan(ctx, 1, func(archive.Entry) error { return errFound })
	if errors.Is(err, errFound) {
		return notEmpty("the archive holds watch history", "cassandra.keyspace")
	}
	return err
}
