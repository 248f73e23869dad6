package simulation

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// maxSkew is how far a clock may be off and still count as right.
const maxSkew = 4 * time.Minute

// now is the true time. It leaps ahead of the bubble's, where an hour of idle polling would be dear.
func (w *world) now() time.Time { return time.Now().Add(time.Duration(w.leapt.Load())) }

// now is the time by the clock of the process's host.
func (p *process) now() (now time.Time) {
	p.w.locked(func() { now = p.w.now().Add(p.w.skews[p.slot]) })
	return now
}

// slack is how far a time that a worker has noted may be behind the true one.
func (w *world) slack() (d time.Duration) {
	w.locked(func() {
		if w.skewed {
			d = maxSkew
		}
	})
	return d
}

// pass lets true time leap, unseen by any timer. A clock that is far behind stays where it is:
// otherwise a leap could make it agree with a reading of the brokers' clock from before the leap.
func (w *world) pass(d time.Duration) {
	w.locked(func() {
		w.leapt.Add(int64(d))
		for slot, skew := range w.skews {
			if skew < -maxSkew {
				w.skews[slot] -= d
			}
		}
	})
	w.redis.server.FastForward(d)
}

// misset makes a host's clock wrong for a span of the bubble's time.
func (w *world) misset(slot int, by, span time.Duration) {
	w.locked(func() { w.skews[slot], w.skewed = by, w.skewed || by.Abs() <= maxSkew })
	w.later(span, func() { w.locked(func() { w.skews[slot] = 0 }) })
}

// tellTime has the brokers stamp the clock topic's records with the true time. The fake ones would give no timestamp.
func (w *world) tellTime() {
	name := w.client.Topics.Clock
	id := w.brokers.TopicInfo(name).TopicID
	w.brokers.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		req := request.(*kmsg.ProduceRequest)
		if len(req.Topics) != 1 || req.Topics[0].TopicID != id {
			return nil, nil, false
		}
		w.brokers.KeepControl()
		partition := kmsg.NewProduceResponseTopicPartition()
		partition.LogAppendTime = w.now().UnixMilli()
		resp := req.ResponseKind().(*kmsg.ProduceResponse)
		resp.Topics = []kmsg.ProduceResponseTopic{{Topic: name, TopicID: id, Partitions: []kmsg.ProduceResponseTopicPartition{partition}}}
		return resp, nil, true
	})
}
