package kafka

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/health"
)

// sampleEvery is how often a group's member asks where its topics end, and how long it waits for the answer.
const sampleEvery = 4 * time.Second

// Read is Log.Read for a reader that reports the claim's progress. It makes progress when the worker
// asks for more after processing records that the claim had not read before, or when it has read to the end.
//
// Getting no records proves nothing, since a partition without a leader looks the same. That is why
// the end is taken from the brokers.
func (c *Claim) Read(from Positions) *Reader {
	r := c.session.log.Read(from)
	r.progress = &progress{claim: c, at: maps.Clone(from), sample: c.session.ends.Load()}
	return r
}

// progress follows one of a claim's readers.
type progress struct {
	claim *Claim
	// at is the next offset to read in each partition.
	at Positions
	// handed is set if the latest call of Next returned records. The next call shows that the worker has processed them.
	handed bool
	// sample is the last sample of the ends that counted as progress. Each counts only once.
	sample *Positions
}

func (p *progress) read(records []*kgo.Record) {
	for i, r := range records {
		if i+1 == len(records) || records[i+1].Partition != r.Partition || records[i+1].Topic != r.Topic {
			p.at[Partition{r.Topic, r.Partition}] = r.Offset + 1
		}
	}
	p.handed = len(records) > 0
}

// note reports progress if there has been any. The reader calls it before each wait for records.
func (p *progress) note() {
	advanced := false
	for partition, at := range p.at {
		if p.handed && at > p.claim.furthest[partition] {
			p.claim.furthest[partition], advanced = at, true
		}
	}
	if ends := p.claim.session.ends.Load(); ends != p.sample && p.reached(*ends) {
		p.sample, advanced = ends, true
	}
	if advanced {
		p.claim.Report.Progress()
	}
}

func (p *progress) reached(ends Positions) bool {
	for partition, at := range p.at {
		if end, known := ends[partition]; !known || at < end {
			return false
		}
	}
	return true
}

// sampleEnds keeps the session's ends current. A partition whose leader does not answer is left out.
func (s *session) sampleEnds(ctx context.Context) {
	topics := slices.Collect(maps.Keys(s.topics))
	for len(topics) > 0 && health.Tick(ctx, sampleEvery) {
		ctx, cancel := context.WithTimeout(ctx, sampleEvery)
		listed, _ := s.log.admin.ListCommittedOffsets(ctx, topics...) // on an error it still has the other brokers' answers
		cancel()
		ends := Positions{}
		listed.Each(func(o kadm.ListedOffset) {
			if o.Err == nil {
				ends[Partition{o.Topic, o.Partition}] = o.Offset
			}
		})
		s.ends.Store(&ends)
	}
}
