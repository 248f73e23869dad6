package changes

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"freshet/internal/health"
	"freshet/internal/kafka"
	"freshet/internal/wire"
)

const format = 1

// commitMetadata is saved with each committed offset. It is zero in a commit that an operator made.
type commitMetadata struct {
	Format      int    `json:"freshet"`
	TopicID     string `json:"topic_id"`
	Fingerprint string `json:"reading"`
}

func metadataOf(commit kafka.Commit) (m commitMetadata, err error) {
	_ = json.Unmarshal([]byte(commit.Metadata), &m) // other metadata leaves Format at 0
	if m.Format <= 0 {
		return commitMetadata{}, nil
	}
	return m, wire.CheckFormat("the changes group's commit metadata", m.Format, format)
}

// fingerprint hashes everything, other than the records, on which the videos sent so far depend.
func (w *Worker) fingerprint() string { return w.fingerprintUnder(w.LogID) }

func (w *Worker) fingerprintUnder(logID string) string {
	data, _ := json.Marshal([]any{logID, w.Settings, w.Mapping}) // strings and maps of them always marshal, in sorted order
	return fmt.Sprintf("%.8x", sha256.Sum256(data))
}

// Restored turns a commit that was made under one log id into one for another, in a topic that has the given id.
// If the worker's settings differ from those of that commit, it will read the topic from its start.
func (w *Worker) Restored(commit kafka.Commit, fromLogID, toLogID string, topic kafka.TopicID) kafka.Commit {
	m, err := metadataOf(commit)
	if err != nil || m.Format == 0 {
		return commit
	}
	if m.Fingerprint == w.fingerprintUnder(fromLogID) {
		m.Fingerprint = w.fingerprintUnder(toLogID)
	}
	m.TopicID = topic.String()
	data, _ := json.Marshal(m) // numbers and strings always marshal
	return kafka.Commit{Offset: commit.Offset, Metadata: string(data)}
}

// Decode is the kafka.Decoder of the worker's commits.
func Decode(commit kafka.Commit, id kafka.TopicID) (kafka.Checkpoint, error) {
	m, err := metadataOf(commit)
	return kafka.Checkpoint{Offset: commit.Offset, Recreated: m.Format > 0 && m.TopicID != id.String()}, err
}

// resume sets the offsets to read from. A partition with no usable commit is read from its start. That is
// safe because each record holds a whole row, so applying the records again ends in the same catalogue.
func (t *term) resume(ctx context.Context) (err error) {
	if t.topics, err = t.Log.Describe(ctx, t.Settings.Topics...); err != nil {
		return err
	}
	partitions, err := t.claim.ResumeAll(ctx, t.topics, Decode)
	t.next = kafka.Positions{}
	for p, r := range partitions {
		t.next[p] = r.Offset()
		log := t.Report.About(p.String()).Log()
		switch m, _ := metadataOf(r.Commit); { // ResumeAll has checked the format
		case r.Finding == kafka.NoCheckpoint && r.Start > 0:
			log.Warn("the topic has lost its first records; a video that has not changed since is missing until the connector sends a snapshot")
		case r.Finding == kafka.Recreated, r.Finding == kafka.PastEnd:
			log.Warn("the topic was recreated or has lost records; reading it from its start")
		case r.Finding == kafka.Gap && !t.Settings.AcceptGaps:
			return health.Stop("gap in %s: Kafka deleted offsets %d to %d before they were read. Run once with changes.accept_gaps, "+
				"and have the connector send a snapshot", p, r.Saved, r.Start-1)
		case r.Finding == kafka.Gap:
			log.Warn("going on past deleted records", "from", r.Saved, "to", r.Start)
		case m.Format > 0 && m.Fingerprint != t.fingerprint:
			log.Info("the mapping or the shards are new; reading the topic from its start")
			t.next[p] = r.Start
		}
	}
	return err
}

// commit saves t.next. It also commits the claim's own partition, so that it proves leadership even when no change topic exists.
func (t *term) commit(ctx context.Context) error {
	commits := map[kafka.Partition]kafka.Commit{t.claim.Partition: {}}
	for p, offset := range t.next {
		data, _ := json.Marshal(commitMetadata{format, t.topics[p.Topic].ID.String(), t.fingerprint}) // numbers and strings always marshal
		commits[p] = kafka.Commit{Offset: offset, Metadata: string(data)}
	}
	return t.claim.Commit(ctx, commits)
}

// Reached returns a check to poll. The check returns nil once the worker has applied every record
// that the change topics held when it was first called.
func (w *Worker) Reached() func(context.Context) error {
	fingerprint := w.fingerprint()
	return w.Log.Goal(Name, func(commit kafka.Commit, id kafka.TopicID) (kafka.Checkpoint, error) {
		m, err := metadataOf(commit)
		applied := m.TopicID == id.String() // an operator's commit does not count until the worker has committed too
		if err == nil && applied && m.Fingerprint != fingerprint {
			err = fmt.Errorf("%s last ran with other changes or videos settings than this command's; restart it with these", Name)
		}
		return kafka.Checkpoint{Offset: commit.Offset, Recreated: !applied}, err
	}, w.Settings.Topics...).Reached("records to apply")
}
