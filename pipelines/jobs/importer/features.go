package importer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"freshet/internal/video"
	"freshet/pipelines/jobs/behaviour"
	"freshet/sinks/topics/deltas"
	"freshet/sources/events"
	"freshet/sources/files"
	"freshet/sources/videos"
)

const (
	// maxNames bounds the names in one file, and so the memory of the first pass.
	maxNames     = 4096
	maxNameBytes = 128
	// commandBytes bounds the keys in one record of the deltas topic.
	commandBytes = 256 << 10
)

// Subjects are what features can be imported for, by the names that users give them.
var Subjects = map[string]video.KeyKind{"video": video.ImportedVideoKind, "author": video.ImportedAuthorKind, "user": video.ImportedUserKind}

// Command is the keys of one deltas.Command.
type Command struct {
	Shard int
	Keys  [][]byte
}

// FeatureLog is where an import of features goes. It may keep the slices that it is given.
type FeatureLog interface {
	Shards() int
	// PutCommands appends commands in order. They are durable on return.
	PutCommands(ctx context.Context, commands []Command) error
}

// Features imports named values for one of Subjects. A value replaces the one of the same id and name, and an
// empty one removes it, so an import can be repeated. With a nil log it only checks the file.
// With an error, the Summary says how far it got.
func Features(ctx context.Context, log FeatureLog, subject video.KeyKind, opts Options) (Summary, error) {
	r := &featureImport{
		idColumn: cmp.Or(opts.IDColumn, "id"), columns: map[string]*column{}, erased: behaviour.NewErasures(opts.Archive),
		summary: Summary{Kind: "features", DryRun: log == nil, Features: map[string][]string{}},
	}
	in, err := openInput(ctx, opts, files.Options{Columns: []files.Column{{Name: r.idColumn, Kind: files.ID, Required: true}}, Rest: true})
	if err != nil {
		return r.summary, err
	}
	defer in.close()
	if err := r.firstPass(ctx, in, opts); err != nil {
		return r.summary, err
	}

	out := batch[[]byte]{write: func(keys [][]byte) error {
		if log == nil {
			return nil
		}
		if err := log.PutCommands(ctx, commandsOf(keys, log.Shards())); err != nil {
			return fmt.Errorf("write features, after %d rows; the same command can be run again: %w", r.summary.Written, err)
		}
		r.summary.Written += int64(len(keys))
		return nil
	}}
	// The values are as old as the file, so a user who was erased since then does not come back.
	at := opts.now().UnixMilli()
	if written := in.modified.UnixMilli(); written > earliestTime {
		at = min(at, written)
	}
	_, err = in.scan(ctx, func(record files.Record) error {
		r.summary.Rows++
		id, members, err := r.encode(record)
		if err != nil {
			r.summary.reject(record.Line, events.Place{}, err)
			return nil
		}
		if r.erased.At([]byte(id)) >= at {
			r.summary.Erased++
			return nil
		}
		key := deltas.ImportKey(subject, id, at, members)
		return out.add(len(key), key)
	})
	if err == nil && r.summary.Accepted == 0 {
		err = in.fault(r.summary.nothingAccepted())
	}
	if err == nil {
		err = out.flush()
	}
	r.warnOfMixedTypes()
	return r.summary, err
}

// commandsOf groups keys by shard, and keeps their order within each.
func commandsOf(keys [][]byte, shards int) (commands []Command) {
	last, size := make([]int, shards), make([]int, shards)
	for _, key := range keys {
		n := deltas.ShardOf(key, shards)
		if size[n] == 0 || size[n]+len(key) > commandBytes {
			last[n], size[n] = len(commands), 0
			commands = append(commands, Command{Shard: n})
		}
		commands[last[n]].Keys = append(commands[last[n]].Keys, key)
		size[n] += len(key)
	}
	return commands
}

// featureImport is the state of one run.
type featureImport struct {
	idColumn string
	// columns has every name in the file. Only those of a CSV file are given a type.
	columns map[string]*column
	erased  *behaviour.Erasures
	summary Summary
}

// split returns a row's id and its other values.
func (r *featureImport) split(record files.Record) (id string, values map[string]json.RawMessage, err error) {
	if record.Err != nil {
		return "", nil, record.Err
	}
	err = json.Unmarshal(record.JSON, &values)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		if rest := string(record.JSON[max(1, syntax.Offset)-1:]); strings.HasPrefix(rest, "NaN") || strings.HasPrefix(rest, "Infinity") {
			return "", nil, errors.New("JSON has no NaN or Infinity; write null for no value")
		}
		return "", nil, fmt.Errorf("the line is not valid JSON: %w", err)
	} else if err != nil {
		return "", nil, errors.New("the line is not a JSON object")
	}
	id, err = videos.ReadID(r.idColumn, values[r.idColumn])
	delete(values, r.idColumn)
	if err == nil && len(values) == 0 {
		err = fmt.Errorf("the row has nothing but its %s", r.idColumn)
	}
	return id, values, err
}

// firstPass collects the names, and decides the type of each column of a CSV file.
func (r *featureImport) firstPass(ctx context.Context, in *input, opts Options) (err error) {
	r.summary.Layout, err = in.scan(ctx, func(record files.Record) error {
		id, values, bad := r.split(record)
		if err := r.erased.Note(ctx, []byte(id)); err != nil {
			return err
		}
		if bad != nil {
			clear(values) // the second pass reports the row
		}
		for name, value := range values {
			if r.columns[name] == nil {
				if len(r.columns) == maxNames {
					return in.fault(fmt.Errorf("line %d: the file has over %d names of features; put related values in a list", record.Line, maxNames))
				}
				if checkName(name) != nil {
					continue
				}
				r.columns[name] = &column{}
			}
			if record.CSV {
				r.columns[name].see(cellOf(value), record.Line)
			}
		}
		return nil
	})
	if err == nil {
		err = r.erased.Ask(ctx)
	}
	if err != nil || len(r.columns) == 0 {
		return err
	}
	if r.summary.Warnings, err = decideTypes(r.columns, opts); err != nil {
		return in.fault(err)
	}
	return nil
}

func checkName(name string) error {
	if name == "" || len(name) > maxNameBytes || strings.ContainsFunc(name, unicode.IsControl) {
		return fmt.Errorf("the name %.60q must have 1 to %d bytes and no control characters", name, maxNameBytes)
	}
	return nil
}

// encode returns a row's id and the JSON object of its values, and counts the row if it is good.
func (r *featureImport) encode(record files.Record) (id string, members []byte, err error) {
	id, values, err := r.split(record)
	if err != nil {
		return "", nil, err
	}
	names := slices.Sorted(maps.Keys(values))
	for _, name := range names {
		if err := checkName(name); err != nil {
			return "", nil, err
		}
		if c := r.columns[name]; record.CSV && c != nil {
			values[name], err = c.value(cellOf(values[name]))
		}
		if err == nil {
			err = checkValue(values[name])
		}
		if err != nil {
			return "", nil, fmt.Errorf("%s %w", name, err)
		}
	}
	if members, err = json.Marshal(values); err != nil {
		return "", nil, err
	}
	if len(members) > video.MaxImportedBytes {
		return "", nil, fmt.Errorf("the row's values take %d bytes as JSON, and the limit is %d", len(members), video.MaxImportedBytes)
	}
	r.summary.Accepted++
	for _, name := range names {
		r.count(name, kindOf(values[name]))
	}
	return id, members, nil
}

func (r *featureImport) count(name string, k kind) {
	if k == noValue {
		r.summary.Removals++
		return
	}
	r.summary.Values++
	if kinds := r.summary.Features[name]; !slices.Contains(kinds, kindNames[k]) {
		r.summary.Features[name] = append(kinds, kindNames[k])
	}
}

// warnOfMixedTypes names the first feature whose values have several types, as JSON Lines allow.
func (r *featureImport) warnOfMixedTypes() {
	for _, name := range slices.Sorted(maps.Keys(r.summary.Features)) {
		if kinds := r.summary.Features[name]; len(kinds) > 1 {
			r.summary.Warnings = append(r.summary.Warnings, fmt.Sprintf("%s has values of several types: %s", name, strings.Join(kinds, ", ")))
			return
		}
	}
}

// cellOf returns the cell that the file reader gave as a JSON string or null.
func cellOf(value json.RawMessage) (cell string) {
	_ = json.Unmarshal(value, &cell)
	return cell
}
