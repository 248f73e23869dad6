package training

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"freshet/internal/video"
	"freshet/sources/events"
)

// recounted works out a row's counts and labels from the whole log, with none of the product's code.
func recounted(log []event, r row) map[string]float64 {
	authors := map[string]string{}
	for _, v := range catalogue {
		authors[v.ID] = v.AuthorID
	}
	now, user, id := r.ts()/minute*minute, r.text("user_id"), r.text("video_id")
	starts := map[string]int64{"1h": now - 59*minute, "24h": (now/hour - 23) * hour, "7d": (now/hour - 167) * hour, "30d": (now/day - 29) * day, "all": 0}
	sums := map[string]float64{}
	for _, e := range log {
		add := func(applies bool, prefix, suffix string) {
			if applies {
				sums[prefix+e.Type+suffix]++
				sums[prefix+"play_ms"+suffix] += float64(e.PlayMS)
			}
		}
		add(e.User == user && e.Video == id && r.ts() <= e.TS && e.TS < r.ts()+30*minute, "label_", "")
		for horizon, start := range starts {
			if start <= e.TS && e.TS < now {
				add(e.Video == id, "", "_"+horizon)
				add(e.Video == id && strings.Replace(e.Attrs["surface"], "widget", "other", 1) == r["surface"], "surface_", "_"+horizon)
				add(authors[e.Video] == authors[id], "author_", "_"+horizon)
				add(e.User == user, "user_", "_"+horizon)
			}
		}
	}
	return sums
}

func TestCountsAndLabelsEqualARecount(t *testing.T) {
	t.Parallel()
	config, log := settings(t, everything), generate(1, 70)
	rows, _ := exported(t, jobOf(t, config, jsonLines(shuffled(1, log)...), jsonLines(catalogue...)))
	exposures := slices.DeleteFunc(slices.Clone(log), func(e event) bool { return e.Type != "exposure" })
	if len(rows) != len(exposures) {
		t.Fatalf("%d rows for %d exposures", len(rows), len(exposures))
	}
	above := map[string]bool{}
	for i, r := range rows {
		if r.ts() != exposures[i].TS {
			t.Fatalf("row %d is at %d, want %d", i, r.ts(), exposures[i].TS)
		}
		sums := recounted(log, r)
		want := func(name string, null bool) {
			var value any = sums[name]
			if null {
				value = nil
			}
			if got, ok := r[name]; !ok || got != value {
				t.Fatalf("row %d has %s %v, want %v", i, name, got, value)
			}
			above[name] = above[name] || !null && sums[name] > 0
		}
		for _, counter := range config.Counters() {
			for _, horizon := range video.HorizonNames {
				want(counter+"_"+horizon, false)
				want("surface_"+counter+"_"+horizon, false)
				want("author_"+counter+"_"+horizon, r.text("video_id") >= "v8")
				want("user_"+counter+"_"+horizon, r["user_id"] == nil)
			}
			if counter != "exposure" {
				want("label_"+counter, r["user_id"] == nil)
			}
		}
	}
	for name, seen := range above {
		if !seen {
			t.Errorf("the log never puts %s above 0", name)
		}
	}
	if last := rows[len(rows)-1]; last["exposure_all"] == last["exposure_30d"] {
		t.Error("the log does not reach past 30 days")
	}
}

func TestNothingLaterLeaksIn(t *testing.T) {
	t.Parallel()
	config, log, videos := settings(t, everything), generate(2, 40), jsonLines(catalogue...)
	// featuresBefore returns the rows before a time, without their labels.
	featuresBefore := func(log []event, end int64) []row {
		rows, _ := exported(t, jobOf(t, config, jsonLines(log...), videos))
		rows = slices.DeleteFunc(rows, func(r row) bool { return r.ts() >= end })
		for _, r := range rows {
			maps.DeleteFunc(r, func(name string, _ any) bool { return isLabel(name) })
		}
		return rows
	}
	whole := featuresBefore(log, video.MaxEpochMS)
	for part := 1; part <= 4; part++ {
		// The exposures of the cut's own minute stay, since not even that minute's events may reach their features.
		cut := whole[part*len(whole)/5].ts() / minute * minute
		var removed, changed []event
		for _, e := range log {
			if e.TS < cut || e.TS < cut+minute && e.Type == "exposure" {
				removed, changed = append(removed, e), append(changed, e)
			}
			if e.TS >= cut {
				e.TS, e.Type, e.PlayMS = cut+(e.TS-cut)%(2*minute), "play", 5000
				changed = append(changed, e, event{TS: cut, User: e.User, Video: e.Video, Type: "like"})
			}
		}
		want := slices.DeleteFunc(slices.Clone(whole), func(r row) bool { return r.ts() >= cut+minute })
		for what, other := range map[string][]event{"removing": removed, "changing": changed} {
			if got := featuresBefore(other, cut+minute); !reflect.DeepEqual(got, want) {
				t.Fatalf("%s the events from %d on changes the features of the %d rows up to that minute", what, cut, len(want))
			}
		}
	}
}

func TestTheOrderOfTheLogMakesNoDifference(t *testing.T) {
	t.Parallel()
	config, log := settings(t, everything), generate(3, 20)
	for i := range len(log) / 3 { // copies, which differ in time
		log[i].ID = "e" + strings.Repeat("x", i)
		again := log[i]
		again.TS += 3 * hour
		log = append(log, again)
	}
	want, report := exported(t, jobOf(t, config, jsonLines(log...), jsonLines(catalogue...)))
	got, _ := exported(t, jobOf(t, config, jsonLines(shuffled(3, log)...), jsonLines(catalogue...)))
	once, _ := exported(t, jobOf(t, config, jsonLines(log[:len(log)-int(report.Repeats)]...), jsonLines(catalogue...)))
	if report.Repeats == 0 || !reflect.DeepEqual(got, want) || !reflect.DeepEqual(once, want) {
		t.Fatalf("the shuffled log, or the log without its %d repeats, gives other rows", report.Repeats)
	}
}

func TestSinceAndUntilOnlyPickRows(t *testing.T) {
	t.Parallel()
	j := jobOf(t, settings(t, everything), jsonLines(generate(4, 150)...), jsonLines(catalogue...))
	all, _ := exported(t, j)
	from, to := len(all)-100, len(all)-30 // so late that the events before them are folded in several batches
	j.Since, j.Until = time.UnixMilli(all[from].ts()), time.UnixMilli(all[to].ts())
	if got, _ := exported(t, j); !reflect.DeepEqual(got, all[from:to]) {
		t.Fatalf("the span gives %d rows, which are not those %d of the whole export", len(got), to-from)
	}
}

func TestABusyMinute(t *testing.T) {
	t.Parallel()
	const n = 2*examplesAtOnce + 1
	log := append(slices.Repeat([]event{at(minute, "u", "v", "exposure"), at(minute+1, "u", "v", "click")}, n), at(2*minute, "u", "v", "exposure"))
	rows, _ := exported(t, jobOf(t, settings(t, ""), jsonLines(log...), ""))
	wantRows(t, rows, "click_1h label_click", append(slices.Repeat([]string{"0 1025"}, n), "1025 0")...)
}

func TestLabelsSpanThirtyMinutes(t *testing.T) {
	t.Parallel()
	rows, report := exported(t, jobOf(t, settings(t, ""), jsonLines(
		at(999, "u", "v", "like"), at(1000, "u", "v", "exposure"), at(1000, "u", "v", "click"), at(1001, "", "v", "exposure"),
		at(2000, "other", "v", "like"), at(2000, "u", "other", "like"), at(2000, "", "v", "like"),
		at(30*minute+999, "u", "v", "click"), at(30*minute+1000, "u", "v", "comment"),
		at(30*minute+1000, "u", "v", "exposure"), at(30*minute+1001, "u", "v", "exposure"), at(hour+1000, "u", "v", "progress"),
	), ""))
	wantRows(t, rows, "user_id label_click label_like label_comment labels_complete", "u 2 0 0 1", "<nil> <nil> <nil> <nil> 1", "u 0 0 1 1", "u 0 0 0 0")
	if report.NoUser != 1 || report.Incomplete != 1 || report.UnknownVideo != 4 {
		t.Fatal(report)
	}
}

func TestAMappedFile(t *testing.T) {
	t.Parallel()
	config := settings(t, strings.Replace(everything, "types: [share]", `drop_if: 'user_id == "bot" || type == "like"'`, 1))
	j := jobOf(t, config, "when,user_id,video_id,page,clicked,liked,watched\n"+
		"2024-03-01 00:00:05,u,v1,home,1,1,4000\n2024-03-01 00:00:06,bot,v1,home,1,0,0\nnever,u,v1,home,1,0,0\n"+
		"2024-03-01 00:01:00,u,v3,tv,0,0,0\n2024-03-01 00:40:00,u,v1,home,0,0,0\n2024-03-01 00:41:00,u,v9,home,0,0,0\n", jsonLines(catalogue...))
	j.File.Events = events.Mapping{
		Fields: events.Fields{TS: "when", PlayMS: "watched"}, Type: "exposure", Attrs: map[string]string{"surface": "page"},
		Flags: map[string]string{"click": "clicked", "like": "liked", "play": "watched"},
	}
	rows, report := exported(t, j)
	wantRows(t, rows, "video_id author_id surface label_click label_like label_play_ms surface_click_1h viewers_1h user_tag_weight user_author_weight",
		"v1 a1 home 1 0 4000 0 0 0 0", "v3 a0 other 0 0 0 0 0 2 0", "v1 a1 home 0 0 0 1 1 2 2", "v9 <nil> home 0 0 0 0 0 <nil> <nil>")
	if report.Ignored != 1 || report.Rejected != 1 || len(report.Warnings) != 1 || !strings.Contains(report.Warnings[0], "line 4") {
		t.Fatal(report)
	}
}

func TestColumnsFollowTheSettings(t *testing.T) {
	t.Parallel()
	log := jsonLines(at(0, "u", "v1", "click"), at(0, "u", "v2", "click"), at(minute, "u", "v1", "exposure"))
	plain, _ := exported(t, jobOf(t, settings(t, ""), log, ""))
	if want := 4 + 3*(6+3) + 5 + 1; len(plain[0]) != want {
		t.Fatalf("with no feature on there are %d columns, want %d: %v", len(plain[0]), want, plain[0])
	}
	rows, report := exported(t, jobOf(t, settings(t, `
events: {types: [user_click, complete], attrs: {user: a, TS: b, label_click: c}}
stats: {dimensions: {user: [x], TS: [x], label_click: [x]}, of: [user]}`), log, ""))
	// The user's clicks, those of the type user_click, and the video's clicks in the segment user:other.
	wantRows(t, rows, "user_click_1h user_click_1h_2 user_click_1h_3 TS_2 label_click label_click_2", "2 0 1 other 0 other")
	if text := report.String(); !strings.Contains(text, "TS_2") || !strings.Contains(text, `the user of every row is "other"`) {
		t.Fatal(text)
	}
}
