// Package deadletters lists the records that workers could not use, and counts the events among them
// once the configuration can read them.
package deadletters

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/internal/video"
	"freshet/internal/wire"
	"freshet/pipelines/jobs/behaviour"
	"freshet/sinks/archive"
	"freshet/sinks/topics/deadletter"
	"freshet/sinks/topics/replays"
	"freshet/sources/events"
	"freshet/sources/registry"
)

// MaxLimit is the most letters that a listing holds.
const MaxLimit = 10_000

// checkAtOnce is how many letters' users a listing looks up together, at least.
const checkAtOnce = 100

// Letters are a deployment's dead letters, with what it takes to read their records.
type Letters struct {
	Log *kafka.Log
	// Topics are the behaviour topics, each with the mapping to read it by.
	Topics   map[string]events.Mapping
	Registry *registry.Client // may be nil
	Counters video.Counters
	// Archive, if set, says which users were erased. Their letters are neither shown nor replayed.
	Archive archive.Archive
}

// Filter picks letters. The zero Filter picks all.
type Filter struct {
	// Origins may each leave out the @ and the topic's id, and the place within the record.
	Origins       []string
	Worker, Topic string
	// Reason picks the letters whose reason contains this text.
	Reason string
	Since  time.Time
	// From is the offset of the dead-letter topic before which nothing is read.
	From int64
}

func (f Filter) picks(l deadletter.Letter, at time.Time) bool {
	named := func(origin string) bool { return names(origin, l) }
	return (len(f.Origins) == 0 || slices.ContainsFunc(f.Origins, named)) && (f.Worker == "" || f.Worker == l.Worker) &&
		(f.Topic == "" || f.Topic == topicOf(l)) && strings.Contains(l.Reason, f.Reason) && !at.Before(f.Since)
}

// names reports whether an origin, as a user gave it, means the letter.
func names(origin string, l deadletter.Letter) bool {
	rest, ok := strings.CutPrefix(l.Origin, origin)
	return ok && (rest == "" || rest[0] == '@' || rest[0] == '#')
}

func topicOf(l deadletter.Letter) string {
	topic, _, _ := strings.Cut(l.Origin, "/")
	return topic
}

// Letter is a dead letter as users see it.
type Letter struct {
	Origin   string    `json:"origin"`
	Time     time.Time `json:"time"`
	Worker   string    `json:"worker"`
	Reason   string    `json:"reason"`
	Replayed bool      `json:"replayed"`
	// Size is the length of the bad record.
	Size int `json:"size"`
	// Only Show fills in the record: as Value if it is UTF-8, and otherwise as ValueBase64.
	Value       string `json:"value,omitempty"`
	ValueBase64 string `json:"value_base64,omitempty"`
	// Raw is the record as it was, or its start if it was too large for the topic.
	Raw []byte `json:"-"`

	owners []owner
}

// Listing is the newest letters, newest first, and how many the filter picked in all.
type Listing struct {
	Items    []Letter `json:"items"`
	Waiting  int64    `json:"waiting"`
	Replayed int64    `json:"replayed"`
	// WaitingByWorker adds up to Waiting.
	WaitingByWorker map[string]int64 `json:"waiting_by_worker"`
}

// List returns up to limit letters. Those that have been replayed are only counted, unless all is set.
// Those of erased users are left out. They are found only among the newest, so the counts may include older ones.
func (d Letters) List(ctx context.Context, filter Filter, limit int, all bool) (Listing, error) {
	if limit < 1 || limit > MaxLimit {
		return Listing{}, fmt.Errorf("the limit is %d; use 1 to %d", limit, MaxLimit)
	}
	list := Listing{Items: []Letter{}, WaitingByWorker: map[string]int64{}}
	var newest []Letter
	err := d.browse(ctx, filter, false, func(l Letter) {
		list.count(l, 1)
		l.Raw = nil
		if all || !l.Replayed {
			newest = append(newest[max(0, len(newest)+1-limit-MaxLimit):], l)
		}
	})
	slices.Reverse(newest)
	erasures := behaviour.NewErasures(d.Archive)
	for some := range slices.Chunk(newest, max(limit, checkAtOnce)) {
		if err != nil || len(list.Items) == limit {
			break
		}
		var owners []owner
		for _, l := range some {
			owners = append(owners, l.owners...)
		}
		if err := lookUp(ctx, erasures, owners); err != nil {
			return Listing{}, err
		}
		for _, l := range some {
			if anyErased(erasures, l.owners) {
				list.count(l, -1)
			} else if len(list.Items) < limit {
				l.owners = nil
				list.Items = append(list.Items, l)
			}
		}
	}
	return list, err
}

func (list *Listing) count(l Letter, n int64) {
	if l.Replayed {
		list.Replayed += n
		return
	}
	list.Waiting += n
	list.WaitingByWorker[l.Worker] += n
	if list.WaitingByWorker[l.Worker] == 0 {
		delete(list.WaitingByWorker, l.Worker)
	}
}

// Show returns one letter with its record. If the origin lacks a topic's id and fits several, it is the latest.
func (d Letters) Show(ctx context.Context, origin string) (found Letter, err error) {
	erasures := behaviour.NewErasures(d.Archive)
	err = d.browse(ctx, Filter{Origins: []string{origin}}, true, func(l Letter) { found = l })
	if err := cmp.Or(err, lookUp(ctx, erasures, found.owners)); err != nil {
		return Letter{}, err
	}
	switch {
	case found.Origin == "":
		return found, errNoLetter(origin)
	case anyErased(erasures, found.owners):
		return Letter{}, fmt.Errorf("the record of %s is not shown, since it holds data of a user who was erased", origin)
	case utf8.Valid(found.Raw):
		found.Value = string(found.Raw)
	default:
		found.ValueBase64 = base64.StdEncoding.EncodeToString(found.Raw)
	}
	found.owners = nil
	return found, nil
}

func errNoLetter(origin string) error {
	return fmt.Errorf("no dead letter has the origin %q; `freshet deadletters list` gives the origins", origin)
}

// browse is scan that also says whether each letter has been replayed, which those of an unfinished batch have not,
// and whose it is. With whole set, the owners are those of all the events in a letter's record.
func (d Letters) browse(ctx context.Context, filter Filter, whole bool, visit func(Letter)) error {
	readers, err := d.newReaders()
	if err != nil {
		return err
	}
	replayed, taken, err := readReplays(ctx, d.Log, func(*replays.Batch) {})
	if err != nil {
		return err
	}
	unsent := map[string]bool{}
	if replayed.Open != nil {
		for _, entry := range replayed.Open.Entries {
			unsent[entry.Origin] = true
		}
	}
	return scan(ctx, d.Log, filter, func(l deadletter.Letter, at time.Time) error {
		owners, err := readers.owners(ctx, l, at, video.MaxEpochMS, whole)
		if err != nil {
			return fmt.Errorf("find out whose the letters are: %w", err)
		}
		visit(Letter{
			Origin: l.Origin, Time: at.UTC(), Worker: l.Worker, Reason: l.Reason, Size: l.Size, Raw: l.Value,
			Replayed: taken.has(l.Origin) && !unsent[l.Origin], owners: owners,
		})
		return nil
	})
}

// readReplays returns the replays topic's state, and the origins that its batches have taken. It calls visit with each batch.
func readReplays(ctx context.Context, log *kafka.Log, visit func(*replays.Batch)) (*replays.Replays, origins, error) {
	taken := origins{}
	replayed, err := replays.Read(ctx, log, func(b *replays.Batch) {
		visit(b)
		for _, entry := range b.Entries {
			// This bypasses origins.add and its limit, because no filter could make this set smaller.
			at, bit := locate(entry.Origin)
			taken[at] |= bit
		}
	})
	return replayed, taken, err
}

// scan visits the letters that the filter picks, oldest first, and each origin once.
func scan(ctx context.Context, log *kafka.Log, filter Filter, visit func(deadletter.Letter, time.Time) error) error {
	seen, values := origins{}, recordValues{}
	_, err := log.ScanFrom(ctx, kafka.Partition{Topic: log.Topics.DeadLetters}, filter.From, func(record *kgo.Record) error {
		letter, err := deadletter.Decode(record)
		if errors.Is(err, wire.ErrMalformed) {
			// Something other than a worker wrote this record. Failing here would hide the real letters after it.
			letter = deadletter.Letter{
				Origin: deadletter.OriginOf(record, ""), Worker: "unknown", Reason: "this record is not a dead letter",
				Value: letter.Value, Size: len(letter.Value),
			}
		} else if err != nil {
			return fmt.Errorf("%s: %w", deadletter.OriginOf(record, ""), err)
		}
		values.share(&letter)
		if !filter.picks(letter, record.Timestamp) {
			return nil
		}
		if isNew, err := seen.add(letter.Origin); !isNew {
			return err
		}
		return visit(letter, record.Timestamp)
	})
	return err
}

// valuesBytes is how much of the latest letters' records a scan keeps at least.
const valuesBytes = 16 << 20

// recordValues has the records of the latest letters that are about a part of a record. Only the first
// letters of a record with very many bad events hold it, and the others follow closely.
type recordValues struct {
	newer, older map[deadletter.Origin][]byte
	bytes        int
}

// share remembers a letter's record, or fills it in if the letter lacks it.
func (v *recordValues) share(l *deadletter.Letter) {
	record, ok := deadletter.ParseOrigin(l.Origin)
	if !ok || record.Place == "" {
		return
	}
	record.Place = ""
	if len(l.Value) == 0 {
		l.Value = v.newer[record]
		if l.Value == nil {
			l.Value = v.older[record]
		}
		return
	}
	if v.newer == nil || v.bytes >= valuesBytes {
		v.newer, v.older, v.bytes = map[deadletter.Origin][]byte{}, v.newer, 0
	}
	v.newer[record] = l.Value
	v.bytes += len(l.Value) + len(l.Origin)
}
