package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/configs"
	"freshet/internal/kafka"
	"freshet/internal/video"
	"freshet/pipelines/aggregate"
	"freshet/sinks/elastic"
	"freshet/sinks/index"
	"freshet/sinks/shard"
	"freshet/sinks/topics/catalog"
	"freshet/sinks/topics/checkpoints"
	"freshet/sinks/topics/deltas"
	"freshet/window"
)

const (
	// freshet is Freshet's name as a contender.
	freshet = "freshet"
	binary  = "bin/bench/freshet"
)

// deployment is one Freshet on the real servers. It has the default settings, except for those in settings.
type deployment struct {
	*rig
	id, logID string
	// binary is the build of Freshet that it runs.
	binary   string
	settings map[string]string
	log      *kafka.Log
	store    *shard.Store
	// batches counts the micro-batches that this program has sent in place of an aggregate worker.
	batches int64
}

func (r *rig) deploy(ctx context.Context, more map[string]string) (d *deployment, err error) {
	id, s := r.name(), kafka.Defaults()
	s.Brokers, s.Prefix, s.Shards, s.EventPartitions = strings.Split(r.brokers, ","), id, r.shards, 1
	d = &deployment{rig: r, id: id, binary: binary, store: shard.NewStore(r.redis, id, r.shards), settings: map[string]string{
		"data_dir": r.path(id), "kafka.brokers": r.brokers, "kafka.prefix": id, "kafka.shards": itoa(r.shards),
		"kafka.event_partitions": "1", "redis.addrs": r.redisAddr, "redis.prefix": id,
		"elasticsearch.addresses": r.searchURL, "elasticsearch.alias": id, "elasticsearch.replicas": "0",
	}}
	if r.tiny {
		d.settings["window.flush_every"], d.settings["elasticsearch.shards"] = "500ms", "1"
	}
	if r.profile != "" {
		d.settings["pprof"] = "true"
	}
	maps.Copy(d.settings, more)
	if d.log, err = kafka.Open(s); err != nil {
		return nil, err
	}
	r.cleanup(func(context.Context) error { d.log.Close(); return nil })
	if d.logID, err = d.log.Prepare(ctx); err != nil {
		return nil, err
	}
	return d, r.awaitPartitions(ctx, r.shards, d.log.Topics.Catalog, d.log.Topics.Deltas, d.log.Topics.Snapshots)
}

func freeAddress() (string, error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return free.Addr().String(), free.Close()
}

// run starts the real binary with some workers.
func (d *deployment) run(env []string, workers ...string) (*process, error) {
	listen, err := freeAddress()
	if err != nil {
		return nil, err
	}
	command := slices.Concat([]string{d.binary, "run", "--listen=" + listen}, workers)
	for key, value := range d.settings {
		command = append(command, "--"+key+"="+value)
	}
	return d.start(&process{name: freshet, listen: listen}, env, command...)
}

// startStats starts the stats worker, and waits until its shards are ready.
func (d *deployment) startStats(ctx context.Context) (*process, error) {
	p, err := d.run(nil, "stats")
	if err != nil {
		return nil, err
	}
	return p, d.awaitStored(ctx, p)
}

// counted returns how many events the aggregate worker has counted and committed.
func (d *deployment) counted(ctx context.Context) (int64, error) {
	return d.committed(ctx, d.log.Group(aggregate.Name))
}

// checkTally returns an error unless the aggregate worker has read so many events, and has counted all but the repeats.
func (d *deployment) checkTally(ctx context.Context, events, repeats int64) error {
	committed, err := checkpoints.Committed(ctx, d.log)
	var got checkpoints.Tally
	for _, at := range committed {
		got.Add(at.Tally)
	}
	if want := (checkpoints.Tally{Read: events, Counted: events - repeats, Repeats: repeats}); err == nil && got != want {
		err = fmt.Errorf("the tally is %+v, and should be %+v", got, want)
	}
	return err
}

// awaitStored waits until every shard is ready, and has applied all the records that its partitions hold now.
func (d *deployment) awaitStored(ctx context.Context, p *process) error {
	topics := d.log.Topics
	ends, err := d.log.Ends(ctx, topics.Catalog, topics.Deltas)
	if err != nil {
		return err
	}
	return p.until(ctx, "the shards to catch up", func() (bool, error) {
		shards, err := d.store.Survey(ctx, d.store.All(), nil)
		return !slices.ContainsFunc(shards, func(s shard.Summary) bool {
			return s.Phase != shard.Ready || !s.Offsets.Covers(video.Offsets{
				Catalog: ends[kafka.Partition{Topic: topics.Catalog, Number: int32(s.Shard)}],
				Deltas:  ends[kafka.Partition{Topic: topics.Deltas, Number: int32(s.Shard)}],
			})
		}), err
	})
}

// publish sends the n most popular videos to the catalog topic, and waits for p to store them.
func (d *deployment) publish(ctx context.Context, p *process, n int) error {
	return d.publishEach(ctx, p, n, videoOf)
}

// publishEach is publish with other rows.
func (d *deployment) publishEach(ctx context.Context, p *process, n int, rowOf func(rank int) video.Video) error {
	const batch, stride = 20_000, 1_000_000
	records := make([]*kgo.Record, 0, batch)
	for rank := range n {
		v := rowOf(rank)
		records = append(records, (&catalog.Change{Kind: catalog.Put, ID: v.ID, Video: &v}).Record(d.log))
		if sent := rank + 1; sent%batch == 0 || sent == n {
			err := d.log.Produce(ctx, records...)
			if err == nil && (sent%stride == 0 || sent == n) {
				err = d.awaitStored(ctx, p)
			}
			if err != nil {
				return err
			}
			records = records[:0]
		}
	}
	return nil
}

// deltasOf returns panes as the deltas of a new micro-batch.
func (d *deployment) deltasOf(panes *window.Panes) []*kgo.Record {
	d.batches++
	records, _ := deltas.Sent{}.Encode(d.log.Topics.Deltas, d.shards, deltas.Header{
		Source: "bench", SequenceID: video.SequenceID{Start: d.batches - 1, End: d.batches}, Clock: window.Minute(time.Now().UnixMilli()), Counters: counters,
	}, panes)
	return records
}

// sendCounts sends the shards the counts of some generated events.
func (d *deployment) sendCounts(ctx context.Context, events, videos int) error {
	panes := window.New(len(counters))
	for e := range traffic(events, videos, 3) {
		e.addTo(panes)
	}
	return d.log.Produce(ctx, d.deltasOf(panes)...)
}

// redisBytes returns the memory that the deployment's keys take.
func (d *deployment) redisBytes(ctx context.Context) (sum float64, err error) {
	keys, err := d.keys(ctx, d.id)
	for _, key := range keys {
		n, err := d.redis.MemoryUsage(ctx, key, 0).Result()
		if err != nil && !errors.Is(err, redis.Nil) {
			return 0, err
		}
		sum += float64(n)
	}
	return sum, err
}

// searchIndex is an index made from Freshet's template.
type searchIndex struct {
	*elastic.Index
	target index.Target
	url    string
}

// newIndex creates an empty index, for the workers that are started from now on. It lasts as long as the scope.
func (d *deployment) newIndex(ctx context.Context) (*searchIndex, error) {
	s := elastic.Defaults()
	s.Addresses, s.Alias, s.Replicas = []string{d.searchURL}, d.name(), 0
	if d.tiny {
		s.Shards = 1
	}
	d.settings["elasticsearch.alias"] = s.Alias
	config, err := configs.Load(configs.Sources{File: d.settings["config"]})
	if err != nil {
		return nil, err
	}
	schema := config.Schema()
	schema.LogID = d.logID
	x, err := elastic.New(s, schema)
	if err != nil {
		return nil, err
	}
	if err := x.Install(ctx); err != nil {
		return nil, err
	}
	targets, err := x.Targets(ctx)
	if len(targets) == 0 {
		return nil, errors.Join(index.ErrNoIndex, err)
	}
	d.cleanup(func(ctx context.Context) error {
		_, dropErr := request(ctx, http.MethodDelete, d.searchURL+"/"+targets[0].Name, nil)
		_, templateErr := request(ctx, http.MethodDelete, d.searchURL+"/_index_template/"+s.Alias, nil)
		return errors.Join(dropErr, templateErr, x.Close())
	})
	return &searchIndex{x, targets[0], d.searchURL + "/" + targets[0].Name}, nil
}

// startIndexing creates an empty index, and starts workers that write to it.
func (d *deployment) startIndexing(ctx context.Context, workers ...string) (x *searchIndex, p *process, err error) {
	if x, err = d.newIndex(ctx); err == nil {
		p, err = d.run(nil, workers...)
	}
	return x, p, err
}

// writes returns how many documents the index has been sent.
func (x *searchIndex) writes(ctx context.Context) (int64, error) {
	var stats struct {
		All struct {
			Primaries struct {
				Indexing struct {
					Total int64 `json:"index_total"`
				}
			}
		} `json:"_all"`
	}
	reply, err := request(ctx, http.MethodGet, x.url+"/_stats/indexing?filter_path=_all.primaries.indexing.index_total", nil)
	if err == nil {
		err = json.Unmarshal(reply, &stats)
	}
	return stats.All.Primaries.Indexing.Total, err
}
