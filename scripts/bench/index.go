package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"syscall"

	indexworker "freshet/pipelines/index"
	"freshet/sinks/index"
)

// indexRate has the index worker and a bare loader fill empty indices with the same documents.
func (r *rig) indexRate(ctx context.Context) error {
	d, err := r.deploy(ctx, map[string]string{"index.min_rate": "1000000", "index.max_rate": "1000000"})
	if err != nil {
		return err
	}
	p, err := d.startStats(ctx)
	if err != nil {
		return err
	}
	if err = errors.Join(d.sendCounts(ctx, 5*r.docs/2, r.docs), d.publish(ctx, p, r.docs)); err != nil {
		return err
	}
	p.signal(syscall.SIGTERM)

	// The first round warms the server up, and yields the documents.
	bodies, err := d.prepareBodies(ctx)
	for i := 0; i < r.runs && err == nil; i++ {
		if err = d.timeIndexer(ctx); err == nil && r.includes("loader") {
			err = d.timeLoader(ctx, bodies)
		}
	}
	return err
}

// awaitWrites waits until the index has had n writes. It waits in steps, so that -patience limits each step and not the total.
func (x *searchIndex) awaitWrites(ctx context.Context, p *process, n int) error {
	const stride = 100_000
	for goal := 0; goal < n; {
		goal = min(n, goal+stride)
		if err := p.until(ctx, "the index to fill", func() (bool, error) {
			writes, err := x.writes(ctx)
			return writes >= int64(goal), err
		}); err != nil {
			return err
		}
	}
	return nil
}

// prepareBodies returns bulk requests for all that the worker writes to an index.
func (d *deployment) prepareBodies(ctx context.Context) (bodies [][]byte, err error) {
	defer d.scope()()
	x, p, err := d.startIndexing(ctx, "index")
	if err != nil {
		return nil, err
	}
	if err := errors.Join(x.awaitWrites(ctx, p, d.docs), x.Refresh(ctx, x.target)); err != nil {
		return nil, err
	}
	p.signal(syscall.SIGTERM)
	var items [][]byte
	layout := index.Schema{}.Layout()
	if err := x.Scan(ctx, x.target, func(s index.Stored) error {
		// A scan leaves out the search fields, and the loader must give the server the same work as the worker does.
		body, err := layout.AppendSearchable(nil, s.Body)
		items = append(items, fmt.Appendf(nil, "{\"index\":{\"_id\":%q,\"routing\":%q}}\n%s\n", s.ID, s.Routing, body))
		return err
	}); err != nil {
		return nil, err
	}
	if len(items) != d.docs {
		return nil, fmt.Errorf("the index holds %d of %d videos", len(items), d.docs)
	}
	// A scan may return the documents grouped by shard. Each request would then keep only one of the index's shards busy.
	rand.New(rand.NewPCG(4, 0)).Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	for batch := range slices.Chunk(items, indexworker.Defaults().Batch) {
		bodies = append(bodies, slices.Concat(batch...))
	}
	return bodies, nil
}

func (d *deployment) timeIndexer(ctx context.Context) error {
	defer d.scope()()
	x, p, err := d.startIndexing(ctx, "index")
	if err != nil {
		return err
	}
	s, err := d.measure(ctx, p, x.workload(ctx, d.docs))
	if err == nil {
		d.record("index_rate", freshet, s.perSecond())
	}
	return err
}

func (x *searchIndex) workload(ctx context.Context, docs int) workload {
	return workload{label: "index_rate", total: int64(docs), progress: func() (int64, error) { return x.writes(ctx) }}
}

func (d *deployment) timeLoader(ctx context.Context, bodies [][]byte) error {
	defer d.scope()()
	x, err := d.newIndex(ctx)
	if err != nil {
		return err
	}
	return d.timeInProcess(ctx, "loader", x.workload(ctx, d.docs), indexworker.Defaults().Concurrency, len(bodies), func(_ context.Context, i int) error {
		reply, err := request(ctx, http.MethodPost, x.url+"/_bulk?filter_path=errors", bytes.NewReader(bodies[i]))
		if err != nil || !bytes.Contains(reply, []byte(`"errors":false`)) {
			return errors.Join(errors.New("the index refused a bulk request"), err)
		}
		return nil
	})
}
