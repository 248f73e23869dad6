package backup

// This file saves and restores where the workers stand in the user's topics.

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/pipelines/changes"
	"freshet/sinks/backupdir"
	"freshet/sinks/topics/checkpoints"
	"freshet/sinks/topics/deltas"
)

// lastOffsets is how many offsets are searched for a record, since some may be transaction markers.
const lastOffsets = 16

// saveCut notes the cut's checkpoints in the user's topics, and the rules that any of its checkpoints name. It also notes
// those of topics that were counted once and are not read any more, since a recount must know that it lacks their events.
func (s *saving) saveCut(ctx context.Context) error {
	all, err := checkpoints.All(ctx, s.Log)
	if err != nil {
		return err
	}
	maps.Copy(all, s.cut.Checkpoints)
	s.manifest.Rules = map[string]json.RawMessage{}
	for p, at := range all {
		if _, saved := s.manifest.Rules[at.Features]; at.Features != "" && !saved {
			rules, err := checkpoints.NewStore(s.Log).Rules(ctx, at.Features)
			if err != nil {
				return err
			}
			s.manifest.Rules[at.Features] = rules
		}
		if p.Topic == s.Log.Topics.Events {
			continue
		}
		var last *backupdir.Witness
		if _, inCut := s.cut.Checkpoints[p]; inCut {
			if last, err = lastRecord(ctx, s.Log, p, at.Offset-lastOffsets, at.Offset); err != nil {
				return err
			}
		}
		s.addPosition(p.Topic, at.TopicID, backupdir.Position{
			Worker: checkpoints.Worker, Partition: p.Number, Offset: at.Offset, Metadata: settled(at).Commit().Metadata, Last: last,
		})
	}
	return nil
}

// settled returns a checkpoint without what has to do with the deltas of the deployment that made it.
func settled(at checkpoints.Checkpoint) checkpoints.Checkpoint {
	at.Open, at.Sent = nil, deltas.Sent{}
	return at
}

// saveCommits notes a worker's commits in the user's topics. It returns those in any topic, unless that has been recreated since.
func (s *saving) saveCommits(ctx context.Context, worker string, decode kafka.Decoder) (map[kafka.Partition]kafka.Commit, error) {
	commits, err := s.Log.Committed(ctx, worker)
	if err != nil {
		return nil, err
	}
	topics, err := kafka.DescribeTopicsOf(ctx, s.Log, commits)
	if err != nil {
		return nil, err
	}
	for p, commit := range commits {
		topic, exists := topics[p.Topic]
		switch at, err := decode(commit, topic.ID); {
		case err != nil:
			return nil, err
		case !exists || at.Recreated:
			delete(commits, p)
		case !slices.ContainsFunc(s.Log.Own(), func(own kafka.Own) bool { return own.Name == p.Topic }):
			s.addPosition(p.Topic, topic.ID.String(), backupdir.Position{Worker: worker, Partition: p.Number, Offset: commit.Offset, Metadata: commit.Metadata})
		}
	}
	return commits, nil
}

func (s *saving) addPosition(topic, id string, at backupdir.Position) {
	topics := &s.manifest.Topics
	i, found := slices.BinarySearchFunc(*topics, backupdir.Topic{Name: topic, ID: id}, func(a, b backupdir.Topic) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	})
	if !found {
		*topics = slices.Insert(*topics, i, backupdir.Topic{Name: topic, ID: id})
	}
	(*topics)[i].Positions = append((*topics)[i].Positions, at)
}

// lastRecord returns the last record that a partition has from one offset up to another, or nil.
func lastRecord(ctx context.Context, log *kafka.Log, p kafka.Partition, from, to int64) (last *backupdir.Witness, _ error) {
	start, end, err := log.Bounds(ctx, p)
	if err == nil {
		err = log.ScanRange(ctx, p, max(start, from), min(end, to), func(record *kgo.Record) error {
			last = &backupdir.Witness{Offset: record.Offset, Written: record.Timestamp.UTC(), SHA256: fmt.Sprintf("%x", sha256.Sum256(record.Value))}
			return nil
		})
	}
	if errors.Is(err, kafka.ErrSilent) { // compaction has removed the records
		return last, nil
	}
	return last, err
}

// findTopics decides which of the backup's topics the new deployment can go on in. That is so if the brokers have the
// topic itself, or a copy of it with the same offsets. Any other topic of that name is read from its start.
func (r *restoring) findTopics(ctx context.Context) error {
	r.topics = map[string]kafka.TopicID{}
	for _, saved := range r.manifest.Topics {
		topics, err := r.Log.Describe(ctx, saved.Name)
		if err != nil {
			return err
		}
		found, exists := topics[saved.Name]
		same := exists && found.ID.String() == saved.ID
		if exists && !same {
			if same, err = r.isCopy(ctx, saved, found); err == nil && !same {
				err = r.checkOnlyNewRecords(ctx, saved, found)
			}
		}
		if err != nil {
			return err
		}
		if same {
			r.topics[saved.ID], r.report.Continued = found.ID, append(r.report.Continued, saved.Name)
		} else {
			r.report.FromStart = append(r.report.FromStart, saved.Name)
		}
	}
	return nil
}

// isCopy reports whether a topic has, at the same offsets, the last records that were counted in the saved one.
func (r *restoring) isCopy(ctx context.Context, saved backupdir.Topic, found kafka.Topic) (isCopy bool, _ error) {
	for _, at := range saved.Positions {
		if int(at.Partition) >= found.Partitions {
			return false, nil
		} else if at.Last == nil {
			continue
		}
		theirs, err := lastRecord(ctx, r.Log, kafka.Partition{Topic: saved.Name, Number: at.Partition}, at.Last.Offset, at.Last.Offset+1)
		if err != nil || theirs == nil || theirs.SHA256 != at.Last.SHA256 {
			return false, err
		}
		isCopy = true
	}
	return isCopy, nil
}

// checkOnlyNewRecords refuses a topic that looks like a copy with other offsets, since it would be counted twice.
func (r *restoring) checkOnlyNewRecords(ctx context.Context, saved backupdir.Topic, found kafka.Topic) error {
	var latest time.Time
	lastIn := map[int32]time.Time{}
	for _, at := range saved.Positions {
		if at.Last == nil {
			continue
		}
		lastIn[at.Partition] = at.Last.Written
		if at.Last.Written.After(latest) {
			latest = at.Last.Written
		}
	}
	for number := int32(0); int(number) < found.Partitions && !latest.IsZero(); number++ {
		p, firstNew := kafka.Partition{Topic: saved.Name, Number: number}, latest.Add(time.Millisecond)
		if len(lastIn) == found.Partitions {
			firstNew = cmp.Or(lastIn[number], latest).Add(time.Millisecond)
		}
		start, end, err := r.Log.Bounds(ctx, p)
		if err != nil {
			return err
		}
		newer, err := r.Log.OffsetAt(ctx, p, firstNew)
		if err != nil {
			return err
		}
		if start < end && (newer < 0 || newer > start) {
			return fmt.Errorf("%s is not the topic that the backup was counted from, but it has records from before %s, which would count twice. "+
				"Delete the records before that time, and restore again", p, firstNew.Format(time.RFC3339Nano))
		}
	}
	return nil
}

// restorePositions gives the workers their commits in the user's topics. The checkpoint of a topic that is lost goes only to
// the checkpoint store. From that aggregate learns that the topic was recreated, and a recount that it lacks earlier events.
func (r *restoring) restorePositions(ctx context.Context) error {
	store := checkpoints.NewStore(r.Log)
	for key, rules := range r.manifest.Rules {
		if err := store.SaveRules(ctx, key, rules); err != nil {
			return err
		}
	}
	commits := map[string]map[kafka.Partition]kafka.Commit{}
	for _, saved := range r.manifest.Topics {
		id, continues := r.topics[saved.ID]
		for _, at := range saved.Positions {
			p, commit := kafka.Partition{Topic: saved.Name, Number: at.Partition}, kafka.PlainCommit(id, at.Offset)
			switch at.Worker {
			case checkpoints.Worker:
				c, _, _ := checkpoints.Parse(at.Metadata) // Open has parsed it
				if continues {
					c.TopicID = id.String()
				}
				if err := store.Restore(ctx, p, c); err != nil {
					return err
				}
				commit = c.Commit()
			case changes.Name:
				commit = r.Changes.Restored(kafka.Commit{Offset: at.Offset, Metadata: at.Metadata}, r.manifest.LogID, r.logID, id)
			}
			if commits[at.Worker] == nil {
				commits[at.Worker] = map[kafka.Partition]kafka.Commit{}
			}
			if continues {
				commits[at.Worker][p] = commit
			}
		}
	}
	for worker, all := range commits {
		if err := r.Log.SetCommitted(ctx, worker, all); err != nil {
			return err
		}
	}
	return nil
}
