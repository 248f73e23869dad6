package main

// This file measures first events and large moves with index.large_move, in the state that hours of live traffic leave.

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"freshet/internal/ops/status"
	"freshet/internal/video"
	indexworker "freshet/pipelines/index"
	"freshet/sinks/index"
	"freshet/sinks/shard"
	"freshet/sinks/topics/catalog"
	"freshet/window"
)

// A rising video has had risingHad likes in the last hour, and gets just over a tenth more.
const risingHad, risingMore = 100, 11

// freshness measures aggregate, stats and index in one process, with the settings of docs/recall.md.
func (r *rig) freshness(ctx context.Context) error {
	d, topic, err := r.deployWithTopic(ctx)
	if err != nil {
		return err
	}
	d.settings["window.flush_every"], d.settings["index.large_move"] = "500ms", "0.1"
	d.settings["index.min_rate"] = itoa(r.leastRate())
	first, rising := r.newProbes("first_event", 0, 0, 1), r.newProbes("large_move", maxProbes, risingHad, risingMore)
	probed := slices.Concat(first.videos(), rising.videos())
	p, err := d.startStats(ctx)
	if err != nil {
		return err
	}
	past := newPast(r)
	likes := window.New(len(counters))
	for _, v := range rising.videos() {
		likes.Add([]byte(v.ID), past.middle*60_000, (&counts{video.Like: risingHad})[:])
	}
	if err := errors.Join(
		catalog.PutVideos(ctx, d.log, probed), d.publish(ctx, p, r.videos), d.log.Produce(ctx, d.deltasOf(likes)...), d.sendEach(ctx, p, past.addWritten),
	); err != nil {
		return err
	}
	p.signal(syscall.SIGTERM)

	x, p, err := d.startIndexing(ctx, "aggregate", "stats", "index")
	if err == nil {
		err = x.awaitWrites(ctx, p, r.videos+len(probed))
	}
	if err != nil {
		return err
	}
	now := window.Minute(time.Now().UnixMilli())
	err = d.sendEach(ctx, p, func(panes *window.Panes, rank int) { past.addSince(panes, rank, now) })
	if err = errors.Join(err, d.awaitLargeMoves(ctx, p, x)); err != nil {
		return err
	}
	writes, err := d.latency(ctx, p, x, topic, past.warmUp, first, rising)
	if err != nil {
		return err
	}
	r.report.figure("large_move_writes", "writes/event", writes)

	ctx, cancel := context.WithTimeout(ctx, 5*patience)
	defer cancel()
	began := time.Now()
	observer := status.Observer{Log: d.log, Store: d.store, Index: x, Fleet: status.NewFleet(r.redis, d.id), EventTopics: []string{topic}}
	if err := errors.Join(observer.WaitCounted(ctx, nil), observer.WaitIndexed(ctx, nil, index.Serving)); err != nil {
		return p.withOutput(err)
	}
	r.report.figure("large_move_wait", "s", time.Since(began).Seconds())
	return nil
}

// leastRate is index.min_rate: the default at 20,000 events a second, and in proportion for other traffic.
func (r *rig) leastRate() int { return int(indexworker.Defaults().MinRate) * r.live / 20_000 }

// sendEach sends the shards the panes that add gives for each video, and waits for p to store them.
func (d *deployment) sendEach(ctx context.Context, p *process, add func(panes *window.Panes, rank int)) error {
	const chunk = 50_000
	for first := 0; first < d.videos; first += chunk {
		panes := window.New(len(counters))
		for rank := first; rank < min(d.videos, first+chunk); rank++ {
			add(panes, rank)
		}
		if err := errors.Join(d.log.Produce(ctx, d.deltasOf(panes)...), d.awaitStored(ctx, p)); err != nil {
			return err
		}
	}
	return nil
}

// awaitLargeMoves waits until only small moves and decay are due.
func (d *deployment) awaitLargeMoves(ctx context.Context, p *process, x *searchIndex) error {
	return p.until(ctx, "the large moves to be written", func() (bool, error) {
		shards, err := d.store.Survey(ctx, d.store.All(), []string{x.target.ID})
		return !slices.ContainsFunc(shards, func(s shard.Summary) bool { return s.Backlogs[0][shard.Stats].Due+s.Backlogs[0][shard.Fill].Due > 0 }), err
	})
}

// past makes up a week of live traffic. In the steady state a document is up to one round of small moves old, and its video has
// drifted from it. So the index is filled from the counts as they were when each document was written, and what came since is sent afterwards.
type past struct {
	*rig
	warmUp time.Duration
	// round is the minutes that the index worker takes to write every video at its least rate.
	round float64
	// middle is the minute that holds most of the last hour's counts. The oldest few minutes, which leave the hour during the run, are kept apart.
	middle  int64
	leaving int
}

func newPast(r *rig) *past {
	p := &past{rig: r, warmUp: min(r.warm, r.steady), middle: window.Minute(time.Now().UnixMilli()) - 5}
	p.leaving = min(25, 3+int((p.warmUp+r.steady).Minutes()))
	p.round = min(30, float64(r.videos)/float64(r.leastRate())/60)
	return p
}

// videoWeek is a video's counts. Those of kept and leaving are in the last hour both in its document and now.
// Those of left are in the document's hour only, and those of arrived are not in the document.
type videoWeek struct {
	days, hours, kept, left, arrived counts
	leaving                          []counts
}

// of returns the same week each time for one video.
func (p *past) of(rank int) (w videoWeek) {
	random := rand.New(rand.NewPCG(7, uint64(rank)))
	perMinute, age := float64(60*p.live)*popularity(rank, p.videos), random.Float64()*p.round
	draw := func(minutes float64) (c counts) {
		for kind, percent := range kindPercents {
			c[kind] = poisson(random, perMinute*minutes*float64(percent)/100)
		}
		c[video.PlayMS] = c[video.Play] * maxPlayMS / 2
		return c
	}
	w = videoWeek{days: draw(6 * 24 * 60), hours: draw(23 * 60), kept: draw(60 - age - float64(p.leaving)), left: draw(age), arrived: draw(age)}
	for range p.leaving {
		w.leaving = append(w.leaving, draw(1))
	}
	return w
}

// addWritten adds the counts that a video's document was written with.
func (p *past) addWritten(panes *window.Panes, rank int) {
	w, id := p.of(rank), []byte(videoID(rank))
	addCounts(panes, id, p.middle-3*24*60, 1, w.days)
	addCounts(panes, id, p.middle-10*60, 1, w.hours)
	addCounts(panes, id, p.middle, 1, append(w.leaving, w.kept, w.left)...)
}

// addSince adds what brings a video from its document to the minute now.
func (p *past) addSince(panes *window.Panes, rank int, now int64) {
	w, id := p.of(rank), []byte(videoID(rank))
	addCounts(panes, id, p.middle, 1, w.arrived)
	addCounts(panes, id, p.middle, -1, append(w.leaving, w.left)...)
	addCounts(panes, id, now-90, 1, w.left)
	for i, c := range w.leaving {
		addCounts(panes, id, video.HorizonStart(video.LastHour, now)+int64(i), 1, c)
	}
}

func addCounts(panes *window.Panes, id []byte, minute, sign int64, all ...counts) {
	for _, c := range all {
		if c == (counts{}) {
			continue
		}
		for kind := range c {
			c[kind] *= sign
		}
		panes.Add(id, minute*60_000, c[:])
	}
}
