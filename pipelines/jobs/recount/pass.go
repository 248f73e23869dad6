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
	"freshet/pipelines/jobs/behaviour"
	"freshet/pipelines/jobs/deadletters"
	"freshet/pipelines/jobs/verify"
	"freshet/sinks/topics/deadletter"
	"freshet/sinks/topics/deltas"
	"freshet/sources/events"
	"freshet/window"
)

// errWidened means that a bucket at the span's edge was merged into a longer one during a pass.
var errWidened = errors.New("the span has to be widened")

// pass corrects some of the shards.
type pass struct {
	Job
	report *Report
	early  earlyErasures
	// targets are the pass's shards, by number, and loaded is the span whose hours were kept of their snapshots.
	targets map[int]*target
	loaded  span

	cut behaviour.Cut
	// now is the reading, in epoch milliseconds, by which an event is too new.
	now int64
	// clock is the minute that decides which buckets are stored. No replica is ahead of it.
	clock int64
	span  span
	// header is that of the pass's deltas, but for the options. Its sequence id starts at the fencing token.
	header deltas.Header

	// readBy is what checkpoints.ReadBy gave after the cut.
	readBy map[kafka.Partition]time.Time

	// mu guards the fields below, and the targets' counts, while the topics are read.
	mu sync.Mutex
	// late has, by key, the re-keyed events that came from beyond their topic's cut. Only the reading of Freshet's own topic adds to it.
	late map[uint64]*lateEvent
	// read and toRead count records, and unreadable counts events.
	read, toRead, unreadable int64
	// readable has the topics in which any event could be read, and firstBad a reason why one could not.
	readable map[string]bool
	firstBad map[string]error
}

// load reads a shard's snapshot, and returns how many buckets it has in the span.
func (p *pass) load(ctx context.Context, n int) (buckets int, err error) {
	for range loadAttempts {
		t := newTarget(len(p.Counters))
		buckets, p.targets[n] = 0, t
		err = verify.Replicate(ctx, p.Log, p.LogID, n, func(r *verify.Replica) error {
			inSlice := r.Covers
			r.Covers = func(id string) bool { return inSlice(id) && (p.Video == "" || id == p.Video) }
			kept, err := r.KeepSpan(p.loaded.from, p.loaded.to)
			buckets, t.replicas = buckets+kept, append(t.replicas, r)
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
		Letters:  deadletters.Letters{Log: p.Log, Topics: p.Topics, Registry: p.Registry, Counters: p.Counters, Archive: p.Archive},
		Features: p.Features, DryRun: p.DryRun, Now: p.Now, Covers: p.coversLetter,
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
	if err := p.checkErasures(ctx); err != nil {
		return err
	}
	return p.send(ctx)
}

// fitSpan sets the span for the pass's clock. It ends before any event that the pass would refuse as too new,
// since the aggregate worker reads its clock later, and may have counted that.
func (p *pass) fitSpan() {
	p.span = p.spanAt(p.clock)
	p.span.to = min(p.span.to, p.bucket(window.Minute(p.now+events.MaxAhead), p.clock))
}

// counted returns the features whose figures the job corrects.
func (j Job) counted() video.Features {
	f := j.Features
	f.Users = f.Users && j.Video == ""
	return f
}

// covers reports whether an event is one that the job counts, in this pass or another.
func (p *pass) covers(e *video.Event) bool {
	return p.span.has(window.Minute(e.TS)) && (p.Video == "" || p.Video == string(e.VideoID))
}

// targetOf returns the shard of a video or a user, or nil if that is not one of the pass's.
func (p *pass) targetOf(id []byte) *target { return p.targets[video.ShardOf(id, p.Log.Shards())] }

// coversLetter reports whether the pass counts a dead letter's event, for its video or for its user. Those may
// be in different passes. The first of them replays the letter, and the other finds it among the old counts.
func (p *pass) coversLetter(origin deadletter.Origin, e *events.Event) bool {
	at := p.cut.Checkpoints[origin.Partition]
	ours := p.targetOf(e.VideoID) != nil || p.counted().Users && len(e.UserID) > 0 && p.targetOf(e.UserID) != nil
	return at.TopicID == origin.TopicID && origin.Offset < at.Offset && p.covers(e) && ours
}

// fence replays the span's dead letters, and then makes the shards ignore every earlier recount.
//
// The recount reads those letters' events from the topics like any others. Replaying them first marks them
// and counts them in one step, so that they count once wherever the job is interrupted.
func (p *pass) fence(ctx context.Context, lease *deadletters.Lease) error {
	if !p.DryRun {
		if err := p.takeLease(ctx, lease); err != nil {
			return err
		}
	}
	// The fence's delta must name the options that its shard is counting, which only a fold can tell.
	if err := p.fold(ctx); err != nil {
		return err
	}
	var records []*kgo.Record
	for n, t := range p.targets {
		t.chooseOptions(p.Features)
		records = append(records, deltas.Correction(p.Log.Topics.Deltas, n, p.headerFor(t), nil))
	}
	if !p.DryRun {
		return p.Log.Produce(ctx, records...)
	}
	// The deltas would turn on any option that a shard lacks.
	for _, t := range p.targets {
		for _, r := range t.replicas {
			if err := r.Count(p.clock, t.options, window.New(0)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *pass) takeLease(ctx context.Context, lease *deadletters.Lease) error {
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
	p.cut.Offsets[replays] = token
	_, topicID, _ := strings.Cut(replays, "@")
	p.header = deltas.Header{Source: "recounts/0@" + topicID, SequenceID: video.SequenceID{Start: token, End: token + 1}}
	return nil
}

// headerFor returns the header of a shard's deltas. Its clock makes the shard trim the panes that stand for a whole hour or day.
func (p *pass) headerFor(t *target) deltas.Header {
	h := p.header
	h.Clock, h.Counters, h.Options = p.clock, p.Counters, t.options
	return h
}

// fold advances the replicas to the ends of their logs, without the deltas from beyond the cut.
func (p *pass) fold(ctx context.Context) error {
	ends, err := p.Log.Ends(ctx, p.Log.Topics.Catalog, p.Log.Topics.Deltas)
	if err != nil {
		return err
	}
	done := int64(0)
	for n, t := range p.targets {
		p.Progress("folding the shards", done, int64(len(p.targets)))
		end := func(topic string) int64 { return ends[kafka.Partition{Topic: topic, Number: int32(n)}] }
		for _, r := range t.replicas {
			r.Skips = func(record *kgo.Record) bool {
				skips := p.beyondCut(record)
				if skips {
					t.unread = min(t.unread, record.Offset)
				}
				return skips
			}
			if err := r.Advance(ctx, video.Offsets{Catalog: end(p.Log.Topics.Catalog), Deltas: end(p.Log.Topics.Deltas)}); err != nil {
				return fmt.Errorf("fold shard %d: %w", n, err)
			}
			for source, last := range r.SequenceIDs {
				if p.cut.Excludes(source, last.SequenceID) {
					return fmt.Errorf("shard %d has counts of %s that aggregate's checkpoint lacks: run the recount again once aggregate has caught up", n, source)
				}
			}
			p.clock = max(p.clock, r.Head.Clock)
		}
		done++
	}
	return nil
}

// readOld folds the replicas up to the cut, and takes their figures in the span.
func (p *pass) readOld(ctx context.Context) error {
	if err := p.fold(ctx); err != nil {
		return err
	}
	// A shard's clock may be later than the pass's, and the span then wider. The dead letters in the added part have not
	// been marked as replayed, so a later replay would count them a second time. Its old counts may not have been loaded either.
	earlier := p.span
	p.fitSpan()
	if !p.span.within(earlier) || !p.span.within(p.loaded.hours()) {
		return errWidened
	}
	for _, t := range p.targets {
		t.since, t.unread = t.replicas[0].Head.Features.Since, min(t.unread, t.replicas[0].Head.Offsets.Deltas)
		for _, r := range t.replicas {
			if err := p.takeOld(t, r); err != nil {
				return err
			}
		}
		t.replicas = nil
	}
	return nil
}

func (p *pass) beyondCut(record *kgo.Record) bool {
	if record.Topic != p.Log.Topics.Deltas {
		return false
	}
	h, ok := deltas.DecodeHeader(record.Value)
	return ok && p.cut.Excludes(h.Source, h.SequenceID)
}
