package verify

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/internal/video"
	"freshet/sinks/index"
	"freshet/sinks/shard"
	"freshet/sinks/topics/catalog"
	"freshet/sinks/topics/deltas"
	"freshet/window"
)

// Agreement says whether an index has one video as Redis has it.
type Agreement struct {
	// State is agree, differ, or pending if a change is yet to reach Redis or the index.
	State  string `json:"state"`
	Index  string `json:"index"`
	Kind   Kind   `json:"kind,omitempty"`
	Detail string `json:"detail"`
	// WaitingFor is the worker that a pending change waits for: stats or index.
	WaitingFor string `json:"waiting_for,omitempty"`
	// LogUnread is set if Kafka did not answer, so that changes may be waiting there unseen.
	LogUnread bool `json:"log_unread,omitempty"`
	// InRedis is enabled, disabled, deleted or unknown. InIndex is set if a search can find a copy under any of the video's authors.
	InRedis string `json:"in_redis"`
	InIndex bool   `json:"in_index"`
	// Document is what a search finds under the video's author, if anything.
	Document json.RawMessage `json:"document,omitempty"`
}

// CheckVideo compares one video in Redis with its documents under each author that it has had. It waits for nothing,
// and needs only the Job's Log, Store, Index, Counters, Features and Priors.
func (j *Job) CheckVideo(ctx context.Context, target index.Target, id string) (Agreement, error) {
	found, err := j.Store.Inspect(ctx, target.ID, []string{id})
	if err != nil {
		return Agreement{}, err
	}
	e := &found[0]
	keys, videos := []index.Key{{ID: id}}, found
	for _, former := range e.Row.Formers {
		keys, videos = append(keys, index.Key{ID: id, Routing: former.AuthorID}), append(videos, *e)
	}
	own, other, err := j.fetch(ctx, target, keys, videos)
	if err != nil {
		return Agreement{}, err
	}
	after, err := j.Store.Survey(ctx, []int{video.Shard(id, j.Store.Shards())}, nil)
	if err != nil {
		return Agreement{}, err
	}
	if after[0].Phase != shard.Ready {
		return Agreement{}, shard.ErrNotReady
	}
	// Redis and the index can be compared without Kafka.
	logErr := j.unapplied(ctx, id, e.Head.Offsets)
	change, unapplied := errors.AsType[waitingChange](logErr)

	a := Agreement{State: "agree", Index: target.Name, InRedis: describeRow(&e.Row), LogUnread: logErr != nil && !unapplied, Detail: "the index has the video as Redis has it"}
	if own[0].Live {
		a.Document = own[0].Body
	}
	pending, judge := e.Pending != shard.NothingPending, judge{counters: j.Counters, features: j.Features, priors: j.Priors}
	for i := range keys {
		v := judge.verdict(e, &own[i], &other[i], after[0].Offsets)
		pending = pending || v.unsettled
		a.InIndex = a.InIndex || own[i].Live || other[i].Live
		if v.kind != "" {
			a.Kind, a.Detail = v.kind, v.detail
		}
	}
	switch {
	case e.Unreadable:
		a.State, a.Kind, a.Detail = "differ", Unreadable, "what Redis holds of it does not decode"
	case a.Kind != "":
		a.State = "differ"
	case unapplied:
		a.State, a.WaitingFor, a.Detail = "pending", "stats", change.Error()
	case pending && (a.InIndex || a.InRedis != "unknown"): // counts for an unknown id are queued too, but make no document
		a.State, a.WaitingFor, a.Detail = "pending", "index", "a change to it is in Redis, waiting for the index worker"
	case !e.Row.Live():
		a.Detail = "the video is " + a.InRedis + ", and no search finds it"
	}
	return a, nil
}

// describeRow names a row's state. A deleted video differs from an unknown one in that its row lists a former author.
func describeRow(row *video.Row) string {
	switch {
	case row.Live():
		return "enabled"
	case row.Video != nil:
		return "disabled"
	case len(row.Formers) > 0:
		return "deleted"
	}
	return "unknown"
}

// A search of the backlog for one video reads at most backlogBytes of each partition, and takes at most backlogFor.
const backlogBytes, backlogFor = 4 << 20, 3 * time.Second

// waitingChange describes a record that the stats worker has yet to apply. It is an error so that it can end a scan.
type waitingChange string

func (c waitingChange) Error() string { return string(c) + ", waiting for the stats worker" }

// unapplied searches a video's shard's log, from the offsets that the shard has applied, for a record that
// concerns the video. It returns a waitingChange if it finds one.
func (j *Job) unapplied(ctx context.Context, id string, applied video.Offsets) error {
	ctx, cancel := context.WithTimeout(ctx, backlogFor)
	defer cancel()
	search := func(topic string, from int64) error {
		p, read := kafka.Partition{Topic: topic, Number: int32(video.Shard(id, j.Store.Shards()))}, 0
		_, err := j.Log.ScanFrom(ctx, p, from, func(r *kgo.Record) error {
			read += len(r.Key) + len(r.Value)
			switch isDelta := topic == j.Log.Topics.Deltas; {
			case isDelta && hasCounts(r, id):
				return waitingChange("new counts for it are in Kafka")
			case !isDelta && string(r.Key) == id:
				return waitingChange("a change to it is in Kafka")
			case !isDelta && catalog.KindOf(r) == catalog.Prune:
				return waitingChange("the end of a reload, which may delete it, is in Kafka")
			case read > backlogBytes:
				return waitingChange("its shard has a long backlog in Kafka, which may hold changes to it")
			}
			return nil
		})
		return err
	}
	if err := search(j.Log.Topics.Catalog, applied.Catalog); err != nil {
		return err
	}
	return search(j.Log.Topics.Deltas, applied.Deltas)
}

func hasCounts(r *kgo.Record, id string) bool {
	delta, err := deltas.Decode(r.Value) // the stats worker dead-letters a record that does not decode
	return err == nil && slices.ContainsFunc(delta.Panes, func(p window.Pane) bool { return string(p.Key) == id })
}
