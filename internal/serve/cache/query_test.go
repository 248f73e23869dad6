package cache

import (
	"encoding/hex"
	"reflect"
	"testing"
	"time"

	"freshet/internal/video"
	"freshet/sinks/index"
	"freshet/sinks/index/filter"
)

func keyOf(t *testing.T, search index.Query) string {
	t.Helper()
	return keyUnder(t, index.Schema{}, search)
}

func keyUnder(t *testing.T, schema index.Schema, search index.Query) string {
	t.Helper()
	schema.Counters = video.BuiltinCounters()
	q, err := New(Parts{Settings: Defaults(), Schema: schema}).Prepare(search)
	if err != nil {
		t.Fatal(err)
	}
	return hex.EncodeToString(q.key[:])
}

func TestEveryMemberOfAQueryChangesItsKey(t *testing.T) {
	values := map[reflect.Type][]any{
		reflect.TypeFor[[]string]():     {[]string{"title"}, []string{"tags"}},
		reflect.TypeFor[string]():       {"click_1h", "click_7d"},
		reflect.TypeFor[int]():          {2, 3},
		reflect.TypeFor[time.Time]():    {time.UnixMilli(1), time.UnixMilli(2)},
		reflect.TypeFor[*filter.Node](): {&filter.Node{Op: filter.Exists, Name: "tags"}, &filter.Node{Op: filter.Exists, Name: "season"}},
	}
	// The cache sets At itself.
	ofMember := map[string][]any{"At": {}, "Cursor": {index.StartCursor}, "By": {"surface:home", "surface:other"}}
	schema := index.Schema{Features: video.FeatureSettings{Dimensions: map[string][]string{"surface": {"home"}}}.Features()}
	plain := index.Query{Sort: "like_7d", Limit: 1}
	owners := map[string]string{keyUnder(t, schema, plain): "the plain query"}
	for member := range reflect.TypeFor[index.Query]().Fields() {
		tried, special := ofMember[member.Name]
		if !special {
			tried = values[member.Type]
		}
		if tried == nil {
			t.Errorf("add two values of the type %v to this test, for Query.%s", member.Type, member.Name)
		}
		for _, value := range tried {
			q := plain
			reflect.ValueOf(&q).Elem().FieldByIndex(member.Index).Set(reflect.ValueOf(value))
			key := keyUnder(t, schema, q)
			if owner, taken := owners[key]; taken {
				t.Errorf("a query with %s = %v shares its cached answer with %s", member.Name, value, owner)
			}
			owners[key] = "another value of " + member.Name
		}
	}
}

func TestSettingsChangeOnlyTheKeysOfQueriesThatDependOnThem(t *testing.T) {
	plain := index.Schema{Filterable: video.Filterable{"age": video.Numeric, "shot": video.Numeric}}
	folded := index.Schema{Filterable: plain.Filterable, FoldTags: true}
	retyped := index.Schema{Filterable: video.Filterable{"age": video.Numeric, "shot": video.Time}}
	filtered, err := plain.ParseFilter(`attrs.age < 18 && "a" in tags`)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		q               index.Query
		folds, hasTypes bool
	}{
		{index.Query{Limit: 1, Authors: []string{"a"}}, false, false},
		{index.Query{Limit: 1, Tags: []string{"a"}}, true, false},
		{index.Query{Limit: 1, Filter: filtered}, true, true},
	} {
		key := keyUnder(t, plain, c.q)
		if (keyUnder(t, folded, c.q) != key) != c.folds || (keyUnder(t, retyped, c.q) != key) != c.hasTypes {
			t.Errorf("%+v", c)
		}
	}
}

// During an upgrade, processes of two releases share entries and locks in Redis by these keys.
func TestKeysAreThoseOfTheFirstRelease(t *testing.T) {
	for want, q := range map[string]index.Query{
		"97d68a90242dd71d72b7938e7aa81ddf": {Limit: 100},
		"344607df434c7a841fe5931903b23ee3": {
			Tags: []string{"b", "a"}, Authors: []string{"88"}, Text: "Night market", PublishedAfter: time.UnixMilli(1e12),
			Sort: "ctr_24h", Limit: 5, Fields: []string{"title"},
		},
	} {
		if got := keyOf(t, q); got != want {
			t.Errorf("%+v has the key %s, want %s", q, got, want)
		}
	}
}
