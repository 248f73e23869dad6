package aggregate_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"freshet/internal/health"
)

func TestABatchClosesWhenTheIntervalHasPassed(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.start()
		r.send(0, r.plays(1, "7")...)
		r.wantTally(1, 0, 0)
		for range 3 {
			r.send(0, r.plays(2, "7")...)
			time.Sleep(r.settings.FlushEvery / 4)
		}
		synctest.Wait()
		r.wantSent(sentBatch{0, 1, 1, 1})
		time.Sleep(r.settings.FlushEvery / 3)
		r.wantSent(sentBatch{0, 1, 1, 1}, sentBatch{1, 7, 1, 6})

		// After a silence there is nothing to wait for.
		time.Sleep(2 * r.settings.FlushEvery)
		r.send(0, r.plays(1, "7")...)
		time.Sleep(time.Second)
		r.wantSent(sentBatch{0, 1, 1, 1}, sentBatch{1, 7, 1, 6}, sentBatch{7, 8, 1, 1})
	})
}

func TestABatchClosesAtItsShareOfThePanes(t *testing.T) {
	// The process has four partitions, and gives each at least 1,024 panes.
	for maxPanes, share := range map[int]int64{1: 1024, 4 * 1280: 1280} {
		withRig(t, func(t *testing.T, r *rig) {
			r.settings.MaxPanes = maxPanes
			r.start()
			r.send(0, r.plays(1, "7")...)
			r.wantTally(1, 0, 0)
			r.send(0, r.distinctPlays(int(2*share+10))...)
			r.wantTally(2*share+11, 0, 0)
			r.wantSent(sentBatch{0, 1, 1, 1}, sentBatch{1, 1 + share, share, share},
				sentBatch{1 + share, 1 + 2*share, share, share}, sentBatch{1 + 2*share, 11 + 2*share, 10, 10})
		})
	}
}

func TestABatchClosesWhenItHoldsTwoMegabytesOfDeadLetters(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.start()
		r.send(0, r.plays(1, "7")...)
		r.wantTally(1, 0, 0)
		r.send(0, slices.Repeat([]string{event(r.now(), "7", "play"), strings.Repeat("x", 512<<10)}, 5)...)
		r.wantTally(6, 5, 0)
		r.wantSent(sentBatch{0, 1, 1, 1}, sentBatch{1, 9, 1, 4}, sentBatch{9, 11, 1, 1})
	})
}

func TestAnEventThatIsTooNewOnlyForItsBatchStartsTheNext(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		const allowedAhead = 10 * time.Minute
		r.start()
		r.send(0, r.plays(1, "7")...)
		r.wantTally(1, 0, 0)
		r.send(0, r.plays(1, "7")...)
		time.Sleep(5 * time.Second)
		r.send(0, event(r.now().Add(allowedAhead+time.Minute), "7", "play"), event(r.now().Add(allowedAhead-time.Second), "7", "play"))
		r.wantTally(3, 1, 0)
		r.wantSent(sentBatch{0, 1, 1, 1}, sentBatch{1, 3, 1, 1}, sentBatch{3, 4, 1, 1})
	})
}

func TestLiveTrafficIsFetchedOnceASecondAndStillMakesItsBatch(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		var fetches atomic.Int32
		r.start()
		r.send(0, r.plays(1, "7")...)
		r.wantTally(1, 0, 0)
		time.Sleep(time.Until(health.NextMultiple(time.Now(), r.settings.FlushEvery)) - time.Second)
		r.send(0, r.plays(1, "7")...)
		time.Sleep(time.Second)
		r.cluster.ControlKey(int16(kmsg.Fetch), func(req kmsg.Request) (kmsg.Response, error, bool) {
			for _, topic := range req.(*kmsg.FetchRequest).Topics {
				if slices.ContainsFunc(topic.Partitions, func(p kmsg.FetchRequestTopicPartition) bool { return p.FetchOffset > 0 }) {
					fetches.Add(1)
				}
			}
			return nil, nil, false
		})
		var plays int64
		for due := health.NextMultiple(time.Now(), r.settings.FlushEvery); time.Until(due) > 100*time.Millisecond; plays++ {
			r.send(0, r.plays(1, "7")...)
			time.Sleep(50 * time.Millisecond)
		}
		time.Sleep(200 * time.Millisecond)
		if n := fetches.Load(); n > 20 || plays < 100 {
			t.Errorf("%d records took %d fetches", plays, n)
		}
		r.wantSent(sentBatch{0, 1, 1, 1}, sentBatch{1, 2, 1, 1}, sentBatch{2, 2 + plays, 1, plays})
	})
}

// Each partition's backlog takes several fetches, so it is counted in borrowed panes.
func TestPartitionsTakeTurnsAtABacklog(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		const each, padding = 1500, 600
		random := rand.NewChaCha8([32]byte{})
		r.settings.MaxPanes = 1
		for partition := range int32(4) {
			for lines := range slices.Chunk(r.distinctPlays(each), 100) {
				for i := range lines {
					noise := make([]byte, padding)
					_, _ = random.Read(noise)
					lines[i] = fmt.Sprintf(`{"noise":"%x",%s`, noise, lines[i][1:])
				}
				r.send(partition, lines...)
			}
		}
		r.start()
		r.wantTally(4*each, 0, 0)
		var panes, plays int64
		for _, batch := range r.sent() {
			panes, plays = panes+batch.panes, plays+batch.plays
		}
		if panes != each || plays != each {
			t.Errorf("the first partition sent %d panes with %d plays", panes, plays)
		}
	})
}
