package recount

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/internal/video"
	"freshet/pipelines/jobs/deadletters"
	"freshet/pipelines/jobs/verify"
	"freshet/sinks/topics/deadletter"
	"freshet/sinks/topics/deltas"
	"freshet/sources/events"
	"freshet/window"
)

// errWidened means that a bucket at the span's edge was merged into its hour during a pass.
var errWidened = errors.New("the span has to be widened")

// pass corrects some of the shards.
type pass struct {
	Job
	report *Report
	// replicas has the slices of each of the pass's shards.
	replicas map[int][]*verify.Replica

	cut cut
	// now is the reading, in epoch milliseconds, by which an event is too new.
	now int64
	// clock is the minute that decides which buckets are stored. No replica is ahead of it.
	clock int64
	span  span
	// header is that of the pass's deltas, whose sequence id starts at its fencing token.
	header deltas.Header

	// readBy is what checkpoints.ReadBy gave after the cut.
	readBy map[kafka.Partition]time.Time

	// mu guards the fields below while the topics are read.
	mu sync.Mutex
	// late has, by key, the re-keyed events that came from beyond their topic's cut. Only the reading of Freshet's own topic adds to it.
	late map[uint64]*lateEvent
	// read and toRead count records, and unreadable counts events.
	read, toRead, unreadable int64
	// readable has the topics in which any event could be read, and firstBad a reason why one could not.
	readable map[string]bool
	firstBad map[string]error
	// panes has the old counts of each video's buckets, followed by the new ones.
	panes *window.Panes
}

// load reads a shard's snapshot, and returns how many buckets it has in a span.
func (p *pass) load(ctx context.Context, n int, s span) (buckets int, err error) {
	for range loadAttempts {
		buckets, p.replicas[n] = 0, nil
		err = verify.Replicate(ctx, p.Log, p.LogID, n, func(r *verify.Replica) error {
			inSlice := r.Covers
			r.Covers = func(id string) bool { return inSlice(id) && (p.Video == "" || id == p.Video) }
			kept, err := r.KeepSpan(s.from, s.to)
			buckets, p.replicas[n] = buckets+kept, append(p.replicas[n], r)
			return err
		})
		if err == nil || ctx.Err() != nil {
			break
		}
	}
	return buckets, err
}

// run corrects the shards that were loaded. The order of its steps matters. The snapshots were read before the cut is
// taken, so they hold no event from beyond it. The replays topic is read before the cut too, and the fence fails if
// anyone has written there since. So no dead letter from beyond the cut was replayed before the fence.
func (p *pass) run(ctx context.Context) error {
	lease, err := deadletters.Replay{
		Log: p.Log, Topics: p.Topics, Registry: p.Registry, Counters: p.Counters, DryRun: p.DryRun, Now: p.Now, Covers: p.coversLetter,
	}.Begin(ctx)
	if err != nil {
		return err
	}
	p.now, p.clock = lease.Clock(), max(p.clock, window.Minute(lease.Clock()))
	p.fitSpan()
	if p.cut, err = p.takeCut(ctx); err != nil {
		return err
	}
	if err := p.checkWhole(ctx); err != nil {
		return err
	}
	if err := p.fence(ctx, lease); err != nil {
		return err
	}
	if err := p.readOld(ctx); err != nil {
		return err
	}
	if err := p.readNew(ctx); err != nil {
		return err
	}
	return p.send(ctx)
}

// fitSpan sets the span for the pass's clock. It ends before any event that the pass would refuse as too new,
// since the aggregate worker reads its clock later, and may have counted that.
func (p *pass) fitSpan() {
	p.span = p.spanAt(p.clock)
	p.span.to = min(p.span.to, bucket(window.Minute(p.now+events.MaxAhead), p.clock))
}

// covers reports whether an event is one that the pass counts.
func (p *pass) covers(videoID []byte, ts int64) bool {
	if !p.span.has(window.Minute(ts)) || p.Video != "" && p.Video != string(videoID) {
		return false
	}
	_, ours := p.replicas[video.ShardOf(videoID, p.Log.Shards())]
	return ours
}

func (p *pass) coversLetter(origin deadletter.Origin, e *events.Event) bool {
	at := p.cut.checkpoints[origin.Partition]
	return at.TopicID == origin.TopicID && origin.Offset < at.Offset && p.covers(e.VideoID, e.TS)
}

// fence replays the span's dead letters, and then makes the shards ignore every earlier recount.
//
// The recount reads those letters' events from the topics like any others. Replaying them first marks them
// and counts them in one step, so that they count once wherever the job is interrupted.
func (p *pass) fence(ctx context.Context, lease *deadletters.Lease) error {
	if p.DryRun {
		return nil
	}
	p.Progress("replaying the span's dead letters", 0, 0)
	outcome, err := lease.TakeAll(ctx)
	if err != nil {
		return err
	}
	p.report.Replayed += outcome.Counted
	replays, token, err := lease.Fence(ctx)
	if err != nil {
		return err
	}
	p.cut.offsets[replays] = token
	_, topicID, _ := strings.Cut(replays, "@")
	p.header = deltas.Header{
		Source: "recounts/0@" + topicID, SequenceID: video.SequenceID{Start: token, End: token + 1}, Clock: p.clock, Counters: p.Counters,
	}
	var records []*kgo.Record
	for n := range p.replicas {
		records = append(records, deltas.Correction(p.Log.Topics.Deltas, n, p.header, nil))
	}
	return p.Log.Produce(ctx, records...)
}

// readOld folds the replicas up to the cut, and takes their counts in the span.
func (p *pass) readOld(ctx context.Context) error {
	ends, err := p.Log.Ends(ctx, p.Log.Topics.Catalog, p.Log.Topics.Deltas)
	if err != nil {
		return err
	}
	done := int64(0)
	for n, slices := range p.replicas {
		p.Progress("folding the shards", done, int64(len(p.replicas)))
		end := func(topic string) int64 { return ends[kafka.Partition{Topic: topic, Number: int32(n)}] }
		for _, r := range slices {
			r.Skips = p.beyondCut
			if err := r.Advance(ctx, video.Offsets{Catalog: end(p.Log.Topics.Catalog), Deltas: end(p.Log.Topics.Deltas)}); err != nil {
				return fmt.Errorf("fold shard %d: %w", n, err)
			}
			for source, last := range r.SequenceIDs {
				if p.cut.excludes(source, last.SequenceID) {
					return fmt.Errorf("shard %d has counts of %s that aggregate's checkpoint lacks: run the recount again once aggregate has caught up", n, source)
				}
			}
			p.clock = max(p.clock, r.Head.Clock)
		}
		done++
	}
	// A shard's clock may be later than the pass's, and the span then wider. The dead letters in the added
	// part have not been marked as replayed, so a later replay would count them a second time.
	earlier := p.span
	p.fitSpan()
	if p.span.from < earlier.from || p.span.to > earlier.to {
		return errWidened
	}
	width := len(p.Counters)
	p.panes = window.New(2 * width)
	counts := make([]int64, 2*width)
	for n, slices := range p.replicas {
		for _, r := range slices {
			for id := range r.IDs() {
				entry, err := r.Entry(id)
				if err != nil {
					return err
				}
				entry.Stats.Panes(p.clock, func(minute int64, old []int64) {
					if p.span.has(minute) {
						clear(counts)
						video.AddNamed(counts[:width], p.Counters, old, r.Head.Counters)
						p.panes.Add([]byte(id), minute*60_000, counts)
					}
				})
			}
		}
		p.replicas[n] = nil
	}
	return nil
}

func (p *pass) beyondCut(record *kgo.Record) bool {
	if record.Topic != p.Log.Topics.Deltas {
		return false
	}
	h, ok := deltas.DecodeHeader(record.Value)
	return ok && p.cut.excludes(h.Source, h.SequenceID)
}
