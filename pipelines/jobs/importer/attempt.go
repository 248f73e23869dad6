package importer

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

// A run checks this often whether another has taken over. Events that both write before it notices are
// few and close enough together for aggregate to drop the copies as repeats.
const (
	checkEvery       = 5 * time.Second
	checkEveryEvents = 100_000
)

var errOvertaken = errors.New("another run of this import has taken over, so this one has stopped")

// begin decides from the stored receipts whether this run starts an attempt, resumes one, or is refused.
func (r *eventImport) begin(ctx context.Context) error {
	// The offsets are read first: if no receipt is found afterwards, no other run has written before them.
	topic, err := r.log.Extent(ctx)
	if err != nil {
		return fmt.Errorf("find the end of the events topic: %w", err)
	}
	earlier, cause, err := r.findEarlier(ctx)
	if err != nil {
		return err
	}
	if earlier != nil && cause == nil && earlier.resumesWith(r.opts.Again) {
		cause = r.resume(ctx, earlier)
		if !isCannotResume(cause) {
			return cause
		}
	}
	if earlier != nil && !r.opts.Again {
		return r.in.fault(earlier.refusal(cause))
	}
	// Two runs that start at the same moment get the same id, and so give their events the same ids.
	r.ids.attempt = digestOf(r.key, r.digest, r.reading(), earlier)
	r.stored, r.receipt = false, &receipt{
		Source: r.in.name, Started: r.now, Repeat: earlier != nil && (earlier.Repeat || !earlier.Finished.IsZero()),
		Attempt: r.ids.attempt, Bytes: r.digest,
		Resume: &beginning{
			Size: r.in.size, Reading: r.reading(), Again: r.opts.Again, Twice: earlier != nil,
			ShiftHours: r.summary.ShiftHours, Strays: r.summary.Strays, Topic: topic.ID, Offsets: topic.Ends, Run: r.runID,
		},
	}
	return nil
}

// resumesWith reports whether a run, with or without --again, is meant to finish the receipt's import.
func (r *receipt) resumesWith(again bool) bool {
	if r.Resume == nil {
		return false
	}
	return again && r.Resume.Again || !again && !r.Resume.Twice
}

// findEarlier returns the receipt of an earlier import of the file, or nil. If that import is unfinished and the file now gives
// other events, because it has grown or is read differently, cause says so.
func (r *eventImport) findEarlier(ctx context.Context) (_ *receipt, cause, err error) {
	stored, err := r.log.Recall(ctx, ReceiptPrefix)
	if err != nil {
		return nil, nil, fmt.Errorf("look for an earlier import: %w", err)
	}
	if value := stored[r.key]; value != nil {
		earlier, err := parseReceipt(r.key, value)
		return earlier, nil, err
	}
	// candidates are the receipts that may be this file's, stored under the key that version 1 of the decoding rules gives it.
	candidates := map[string]bool{}
	for _, key := range slices.Sorted(maps.Keys(stored)) {
		other, err := parseReceipt(key, stored[key])
		if err != nil || other.Attempt == "" || other.Resume == nil && other.Bytes == r.digest {
			candidates[key] = true
			continue
		}
		if other.Resume == nil || other.Resume.Size > r.in.size {
			continue
		}
		switch digest, err := r.in.digest(ctx, other.Resume.Size); {
		case err != nil:
			return nil, nil, err
		case digest == other.Bytes && other.Resume.Size < r.in.size:
			return other, cannotResume(fmt.Sprintf("the file has grown since, from %d bytes", other.Resume.Size)), nil
		case digest == other.Bytes:
			return other, errOtherReading, nil
		}
	}
	if len(candidates) == 0 {
		return nil, nil, nil
	}
	keys, err := r.releasedKeys(ctx)
	if i := slices.IndexFunc(keys, func(key string) bool { return candidates[key] }); i >= 0 {
		earlier, err := parseReceipt(keys[i], stored[keys[i]])
		return earlier, nil, err
	}
	return nil, nil, err
}

// reading returns a digest of the settings that decide how the file is read.
func (r *eventImport) reading() string { return digestOf(r.mapping, r.opts.DecimalMark) }

// digestOf returns 96 bits of a hash of the values.
func digestOf(values ...any) string {
	text, _ := json.Marshal(values) // they are plain data
	sum := sha256.Sum256(text)
	return base64.RawURLEncoding.EncodeToString(sum[:12])
}

// beforeWrite stores the receipt before the first write. Later it stops a run that another has taken over from,
// such as one that was suspended for hours.
func (r *eventImport) beforeWrite(ctx context.Context, events int) error {
	now := r.opts.now()
	r.unchecked += events
	switch {
	case !r.stored:
		if err := r.store(ctx, r.receipt); err != nil {
			return err
		}
		r.stored = true
	case now.Sub(r.checked).Abs() < checkEvery && r.unchecked < checkEveryEvents:
		return nil
	default:
		latest, err := r.recall(ctx)
		if err != nil {
			return err
		}
		if latest != nil && (latest.Resume == nil || latest.Resume.Run != r.runID) {
			return errOvertaken
		}
	}
	r.checked, r.unchecked = now, 0
	return nil
}

// finish records that all events are written, unless the receipt is now that of another attempt.
func (r *eventImport) finish(ctx context.Context) error {
	latest, err := r.recall(ctx)
	if err != nil || latest != nil && latest.Attempt != r.receipt.Attempt {
		return err
	}
	r.receipt.Finished, r.receipt.Resume = r.opts.now(), nil
	return r.store(ctx, r.receipt)
}
