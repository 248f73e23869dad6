package main

import (
	"context"
	"errors"
	"iter"
	"math"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"freshet/internal/health"
	"freshet/internal/video"
	"freshet/window"
)

const (
	partitions = 8
	users      = 5_000_000
	// perMinute is how many generated events there are in a minute of event time.
	perMinute = 2_000_000
	// disorderMS is the most that an event is late by. The peers' watermarks allow for it.
	disorderMS = 25_000
	// heartbeat is the kind of a playback progress event, which adds to no counter.
	heartbeat = -1
	maxPlayMS = 90_000
)

var (
	counters = video.BuiltinCounters()
	// kindPercents are the kinds' shares of the events. The rest are heartbeats.
	kindPercents = [...]int{video.Exposure: 60, video.Click: 15, video.Play: 15, video.Like: 3, video.Comment: 1}
	topics       = []string{"food", "travel", "music", "games", "pets", "sport", "news", "comedy", "science", "film", "craft"}
)

// videoNumber is the number of the video of a given rank in popularity, and videoID is its id.
func videoNumber(rank int) int64 { return 7_000_000_000 + int64(rank)*197 }
func videoID(rank int) string    { return idOf(videoNumber(rank)) }

func videoOf(rank int) video.Video {
	tags := []string{topics[rank%11], "tag" + itoa(rank%997)}
	return video.Video{
		ID: videoID(rank), AuthorID: itoa(100_000 + rank*31%200_003), Enabled: true, Tags: tags,
		Title:       "A short film about " + tags[0] + " and " + topics[rank/11%11] + ", part " + itoa(rank%5003),
		PublishedAt: time.Unix(1_750_000_000+int64(rank)*7919%30_000_000, 0).UTC(), DurationMS: 5000 + int64(rank)*104_729%175_000,
	}
}

// event is one behaviour event. Its kind is a counter's index, or heartbeat. Its user and its video are numbers, which idOf turns into ids.
type event struct {
	arrival, ts, user, video, playMS int64
	kind                             int
	// noise fills the fields that nobody reads.
	noise uint64
	// id is written as a UUID, unless it is zero.
	id [16]byte
}

// randomRank draws a video by its popularity, which follows Zipf's law.
func randomRank(random *rand.Rand, videos int) int {
	return int(math.Exp(random.Float64()*math.Log(float64(videos+1)))) - 1
}

// popularity is the chance that randomRank draws a rank.
func popularity(rank, videos int) float64 {
	return math.Log(float64(rank+2)/float64(rank+1)) / math.Log(float64(videos+1))
}

// randomEvent makes an event. One in eight is late.
func randomEvent(random *rand.Rand, arrival int64, videos int) event {
	rank := randomRank(random, videos)
	e := event{arrival: arrival, ts: arrival - random.Int64N(500), user: random.Int64N(users), video: videoNumber(rank), noise: random.Uint64()}
	if random.IntN(8) == 0 {
		e.ts = arrival - random.Int64N(disorderMS)
	}
	e.kind = heartbeat
	for kind, n := 0, random.IntN(100); kind < len(kindPercents) && e.kind == heartbeat; kind++ {
		n -= kindPercents[kind]
		if n < 0 {
			e.kind = kind
		}
	}
	if e.kind == video.Play || e.kind == heartbeat {
		e.playMS = 1 + random.Int64N(maxPlayMS)
	}
	return e
}

// counts is what the event adds to its pane.
func (e event) counts() (c counts) {
	if e.kind != heartbeat {
		c[e.kind] = 1
	}
	if e.kind == video.Play {
		c[video.PlayMS] = e.playMS
	}
	return c
}

func (e event) addTo(panes *window.Panes) {
	if c := e.counts(); e.kind != heartbeat {
		panes.Add(appendID(nil, e.video), e.ts, c[:])
	}
}

func (e event) pane() pane { return pane{idOf(e.video), window.Minute(e.ts)} }

func (e event) typeName() string {
	if e.kind == heartbeat {
		return video.Progress
	}
	return counters[e.kind]
}

// record is the event as JSON, keyed and partitioned by its user.
func (e event) record(topic string, partitions int) *kgo.Record {
	key := appendID(make([]byte, 0, 320), e.user)
	value := e.appendJSON(key[len(key):])
	return &kgo.Record{Topic: topic, Partition: int32(e.user % int64(partitions)), Timestamp: time.UnixMilli(e.arrival), Key: key, Value: value}
}

// traffic returns n generated events, the last of which arrives now. They span at least five minutes.
func traffic(n, videos int, seed uint64) iter.Seq[event] {
	span := max(5*60_000, int64(n)*60_000/perMinute)
	first := time.Now().UnixMilli() - span
	return func(yield func(event) bool) {
		random := rand.New(rand.NewPCG(seed, 0))
		for i := range int64(n) {
			if !yield(randomEvent(random, first+span*i/int64(n), videos)) {
				return
			}
		}
	}
}

// produce writes events to a topic in compressed batches, and returns once Kafka has them all.
func (r *rig) produce(ctx context.Context, topic string, partitions int, events iter.Seq[event]) error {
	client, err := r.kafka.NewClient(
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.Lz4Compression()),
		kgo.ProducerBatchMaxBytes(256<<10), kgo.ProducerLinger(20*time.Millisecond), kgo.MaxBufferedRecords(100_000),
	)
	if err != nil {
		return err
	}
	defer client.Close()
	first := kgo.AbortingFirstErrPromise(client)
	for e := range events {
		if ctx.Err() != nil {
			break
		}
		client.Produce(ctx, e.record(topic, partitions), first.Promise())
	}
	return errors.Join(client.Flush(ctx), first.Err(), ctx.Err())
}

// liveTraffic returns events at a steady rate, until ctx ends. It calls extra, if set, probesPerSecond times a second for more events.
func liveTraffic(ctx context.Context, perSecond, videos int, extra func() []event) iter.Seq[event] {
	return func(yield func(event) bool) {
		random, began, sent := rand.New(rand.NewPCG(2, 0)), time.Now(), 0
		for health.Sleep(ctx, time.Second/probesPerSecond) {
			now := time.Now()
			for ; float64(sent) < now.Sub(began).Seconds()*float64(perSecond); sent++ {
				if !yield(randomEvent(random, now.UnixMilli(), videos)) {
					return
				}
			}
			if extra == nil {
				continue
			}
			for _, e := range extra() {
				if !yield(e) {
					return
				}
			}
		}
	}
}

// produceLive produces liveTraffic in the background, until the scope ends.
func (r *rig) produceLive(ctx context.Context, topic string, perSecond int, extra func() []event) {
	live, stop := context.WithCancel(ctx)
	var g errgroup.Group
	g.Go(func() error { return r.produce(ctx, topic, partitions, liveTraffic(live, perSecond, r.videos, extra)) })
	r.cleanup(func(context.Context) error { stop(); return g.Wait() })
}
