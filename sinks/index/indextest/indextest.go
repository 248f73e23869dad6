// Package indextest is the contract suite that every index engine passes.
package indextest

import (
	"slices"
	"testing"

	"freshet/internal/video"
	"freshet/sinks/index"
)

// Opener opens an engine on the same storage each time. The suite closes one before it opens the next.
type Opener func(index.Schema) index.Engine

// Run runs the suite. newStorage is called for each test, and gives it storage that holds no index.
func Run(t *testing.T, newStorage func(*testing.T) Opener) {
	for _, test := range []struct {
		name string
		run  func(*Fixture)
	}{
		{"NothingBeforeInstall", nothingBeforeInstall},
		{"InstallRace", installRace},
		{"Rebuild", rebuild},
		{"CreateRace", createRace},
		{"SwapRace", swapRace},
		{"NoneServing", noneServing},
		{"DroppedIndex", droppedIndex},
		{"ForeignLogID", foreignLogID},
		{"AddedCounter", addedCounter},
		{"Versions", versions},
		{"ConcurrentWriters", concurrentWriters},
		{"AuthorChanges", authorChanges},
		{"BadWrites", badWrites},
		{"AwkwardText", awkwardText},
		{"Scan", scan},
		{"Filters", filters},
		{"EveryFilter", everyFilter},
		{"Dates", dates},
		{"Order", order},
		{"Words", words},
		{"Scripts", scripts},
		{"Relevance", relevance},
		{"RandomFilters", randomFilters(false)},
		{"RandomFiltersWithFoldedTags", randomFilters(true)},
		{"NarrowFilter", narrowFilter},
		{"FoldedTags", foldedTags},
		{"Availability", availability},
		{"Cursors", cursors},
		{"DeepPages", deepPages},
		{"ChangedSettings", changedSettings},
		{"Fields", fields},
		{"VaryingAttrs", varyingAttrs},
		{"FeatureOrder", featureOrder},
		{"RandomFiltersOnFeatures", randomFiltersOnFeatures},
		{"FeaturesTurnedOn", featuresTurnedOn},
		{"MostSegments", mostSegments},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(NewFixture(t, newStorage(t))) })
	}
}

// Schema returns the schema that a Fixture starts with.
func Schema() index.Schema {
	return index.Schema{Counters: video.BuiltinCounters(), LogID: `log "one"`}
}

// Document returns the write of a video with no statistics.
func Document(v video.Video, version int64) index.Write {
	return counted(v, version, video.NewTotals(video.BuiltinCounters()))
}

func counted(v video.Video, version int64, totals video.Totals) index.Write {
	body := index.AppendDocument(nil, &v, totals, index.DefaultPriors())
	return index.Write{ID: v.ID, Routing: v.AuthorID, Version: version, Body: body}
}

// Tombstone returns the write of a tombstone.
func Tombstone(id, author string, version int64) index.Write {
	return index.Write{ID: id, Routing: author, Version: version, Body: index.AppendTombstone(nil, id, author)}
}

// Fixture is an engine under test, with helpers that fail the test on any error.
type Fixture struct {
	*testing.T
	Engine index.Engine
	open   Opener
	schema index.Schema
}

// NewFixture opens an engine with Schema, to be closed when the test ends.
func NewFixture(t *testing.T, open Opener) *Fixture {
	f := &Fixture{T: t, Engine: open(Schema()), open: open, schema: Schema()}
	t.Cleanup(func() { f.Must(f.Engine.Close()) })
	return f
}

// Must stops the test if err is not nil.
func (f *Fixture) Must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// Reopen closes the engine and opens another on the same storage.
func (f *Fixture) Reopen(schema index.Schema) {
	f.Helper()
	f.Must(f.Engine.Close())
	f.Engine, f.schema = f.open(schema), schema
}

// Install calls Engine.Install, and returns the only index.
func (f *Fixture) Install() index.Target {
	f.Helper()
	f.Must(f.Engine.Install(f.Context()))
	targets := f.Targets()
	if len(targets) != 1 {
		f.Fatalf("indices after Install: %+v, want one", targets)
	}
	return targets[0]
}

// Targets lists the indices.
func (f *Fixture) Targets() []index.Target {
	f.Helper()
	targets, err := f.Engine.Targets(f.Context())
	f.Must(err)
	return targets
}

// Create creates an index.
func (f *Fixture) Create(name string) index.Target {
	f.Helper()
	t, err := f.Engine.Create(f.Context(), name)
	f.Must(err)
	return t
}

// Bulk writes, and checks each verdict. One verdict stands for all the writes.
func (f *Fixture) Bulk(t index.Target, writes []index.Write, want ...index.Verdict) []index.Outcome {
	f.Helper()
	outcomes, err := f.Engine.Bulk(f.Context(), t, writes)
	f.Must(err)
	if len(outcomes) != len(writes) {
		f.Fatalf("%d outcomes for %d writes", len(outcomes), len(writes))
	}
	for i, got := range outcomes {
		if len(want) > 0 && got.Verdict != want[i%len(want)] {
			f.Fatalf("write %d (%.40q): %v, want %v", i, writes[i].ID, got, want[i%len(want)])
		}
		if got.Verdict > index.Superseded && got.Reason == "" {
			f.Fatalf("write %d is %v with no reason", i, got.Verdict)
		}
	}
	return outcomes
}

// Put writes and refreshes. Every write must be accepted.
func (f *Fixture) Put(t index.Target, writes ...index.Write) {
	f.Helper()
	f.Bulk(t, writes, index.Written)
	f.Must(f.Engine.Refresh(f.Context(), t))
}

// Search returns the hits of a query, whose limit defaults to the greatest.
func (f *Fixture) Search(q index.Query) []index.Hit {
	f.Helper()
	if q.Limit == 0 {
		q.Limit = index.MaxLimit
	}
	result, err := f.Engine.Search(f.Context(), q)
	f.Must(err)
	if result.Partial {
		f.Fatal("the result is partial")
	}
	return result.Hits
}

// Expect checks the ids that a query finds, and their order.
func (f *Fixture) Expect(q index.Query, want ...string) {
	f.Helper()
	var got []string
	for _, hit := range f.Search(q) {
		got = append(got, hit.ID)
	}
	if !slices.Equal(got, want) {
		f.Errorf("query %.200v\n got %q\nwant %q", q, got, want)
	}
}

// Scan returns all that an index holds.
func (f *Fixture) Scan(t index.Target) []index.Stored {
	f.Helper()
	var all []index.Stored
	f.Must(f.Engine.Scan(f.Context(), t, func(s index.Stored) error {
		all = append(all, s)
		return nil
	}))
	return all
}

func (f *Fixture) expectTargets(want ...index.Target) {
	f.Helper()
	if got := f.Targets(); !slices.Equal(got, want) {
		f.Fatalf("indices: %+v, want %+v", got, want)
	}
}

func (f *Fixture) mustFail(what string, err error) {
	f.Helper()
	if err == nil {
		f.Fatalf("%s succeeded", what)
	}
}

// plain is the write of a video that has only the required fields.
func plain(id string, version int64) index.Write {
	return Document(video.Video{ID: id, AuthorID: "a"}, version)
}
