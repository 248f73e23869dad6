//go:build servers && chaos

package chaos

// This file checks the figures of the longer horizons, surfaces, authors, users and viewers. It compares the
// horizons that no event of the load can leave during a run, and leaves the others to the simulation.

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"freshet/internal/testing/normalised"
)

const (
	day = 24 * time.Hour
	// A profile is made from a user's latest profilePairs pairs of a minute and a video, and lists profileNames tags and authors.
	profilePairs, profileNames = 200, 50
	// An estimate of viewers has a standard error of 1.6%. One may be off by four times that, and all by meanError on average.
	worstError, meanError = 4 * 0.016, 0.02
)

var (
	everyFeature = map[string]string{
		"events.attrs":   "{surface: attrs.surface}",
		"stats.horizons": "[1h, 24h, 7d, 30d, all]", "stats.dimensions": "{surface: [home, search]}", "stats.of": "[video, author, user]", "stats.viewers": "true",
	}
	horizons = []string{"7d", "30d", "all"}
	segments = []string{"home", "search", "other"}
	weights  = map[string]float64{"click": 1, "play": 1, "like": 3, "comment": 3}
)

// event is one that must be counted. Its user and its surface may be empty.
type event struct {
	video, user, surface, kind string
	ts, playMS                 int64
}

// horizons returns those that hold the event. The load sends none near an edge.
func (e event) horizons() []string {
	switch age := time.Since(time.UnixMilli(e.ts)); {
	case age > 30*day:
		return horizons[2:]
	case age > 7*day:
		return horizons[1:]
	}
	return horizons
}

// totals are counts by horizon.
type totals map[string]counts

func (t totals) add(e event) {
	for _, horizon := range e.horizons() {
		c := at(t, horizon)
		c[e.kind]++
		c["play_ms"] += e.playMS
	}
}

// features is what the events that were acknowledged add up to.
type features struct {
	// videos has totals by video and segment.
	videos map[[2]string]totals
	// viewers has the users with a play, by video and horizon.
	viewers map[[2]string]map[string]bool
	byUser  map[string][]event
}

func newFeatures() features {
	// The recounts must take out all that the bot did.
	return features{map[[2]string]totals{}, map[[2]string]map[string]bool{}, map[string][]event{"bot": nil}}
}

func (f features) add(e event) {
	if !slices.Contains(segments, e.surface) {
		e.surface = "other"
	}
	at(f.videos, [2]string{e.video, e.surface}).add(e)
	if e.user == "" {
		return
	}
	f.byUser[e.user] = append(f.byUser[e.user], e)
	for _, horizon := range e.horizons() {
		if e.kind == "play" {
			at(f.viewers, [2]string{e.video, horizon})[e.user] = true
		}
	}
}

// sum returns the totals of some videos.
func (f features) sum(ids ...string) totals {
	sum := totals{}
	for _, id := range ids {
		for _, segment := range segments {
			for horizon, c := range f.videos[[2]string{id, segment}] {
				for name, n := range c {
					at(sum, horizon)[name] += n
				}
			}
		}
	}
	return sum
}

type weighted struct {
	Name   string
	Weight float64
}

// profile returns a user's tags and authors.
func (f features) profile(user string, rows map[string]normalised.Video) (tags, authors []weighted) {
	events := slices.DeleteFunc(slices.Clone(f.byUser[user]), func(e event) bool { return e.kind == "exposure" })
	slices.SortFunc(events, func(a, b event) int {
		return cmp.Or(cmp.Compare(b.ts/60_000, a.ts/60_000), strings.Compare(b.video, a.video))
	})
	pairs, byTag, byAuthor := map[event]bool{}, map[string]float64{}, map[string]float64{}
	for _, e := range events {
		pairs[event{video: e.video, ts: e.ts / 60_000}] = true
		if row := rows[e.video]; row != nil && len(pairs) <= profilePairs {
			byAuthor[row["author_id"].(string)] += weights[e.kind]
			list, _ := row["tags"].([]any)
			for i, tag := range list {
				if !slices.Contains(list[:i], tag) {
					byTag[tag.(string)] += weights[e.kind]
				}
			}
		}
	}
	return heaviest(byTag), heaviest(byAuthor)
}

func heaviest(byName map[string]float64) (list []weighted) {
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		list = append(list, weighted{name, byName[name]})
	}
	slices.SortStableFunc(list, func(a, b weighted) int { return cmp.Compare(b.Weight, a.Weight) })
	return list[:min(len(list), profileNames)]
}

type featuresReply struct {
	Videos, Authors map[string]*document
	User            struct {
		Stats         totals
		Tags, Authors []weighted
	}
}

func (v *verdict) askFeatures(member string, value any) (reply featuresReply) {
	body, err := json.Marshal(map[string]any{member: value})
	check(v.t, err)
	if code := v.askWith(http.MethodPost, "/v1/features", string(body), &reply); code != http.StatusOK {
		v.t.Fatalf("POST /v1/features gave %d for %.100s", code, body)
	}
	return reply
}

func (v *verdict) compareFeatures(rows map[string]normalised.Video) {
	truth, byAuthor := v.truth.features, map[string][]string{}
	for ids := range slices.Chunk(slices.Sorted(maps.Keys(rows)), 500) {
		got := v.askFeatures("videos", ids).Videos
		for _, id := range ids {
			author := rows[id]["author_id"].(string)
			byAuthor[author] = append(byAuthor[author], id)
			if got[id] == nil {
				v.differ("video %s has no features", id)
			} else {
				v.compareFigures("video "+id, id, got[id])
			}
		}
	}
	for ids := range slices.Chunk(slices.Sorted(maps.Keys(byAuthor)), 500) {
		got := v.askFeatures("authors", ids).Authors
		for _, id := range ids {
			v.compareTotals("author "+id, cmp.Or(got[id], &document{}).Stats, truth.sum(byAuthor[id]...))
		}
	}
	for user, events := range truth.byUser {
		got, want := v.askFeatures("user_id", user).User, totals{}
		for _, e := range events {
			want.add(e)
		}
		v.compareTotals("user "+user, got.Stats, want)
		v.profiles++
		if tags, authors := truth.profile(user, rows); !slices.Equal(got.Tags, tags) || !slices.Equal(got.Authors, authors) {
			v.differ("user %s has the tags %v and the authors %v, want %v and %v", user, got.Tags, got.Authors, tags, authors)
		}
	}
	if mean := v.viewersError / float64(v.estimates); v.estimates == 0 || mean > meanError {
		v.differ("%d estimates of viewers are off by %.2f%% on average", v.estimates, 100*mean)
	}
}

// compareFigures checks a video's figures, in an answer or in a document.
func (v *verdict) compareFigures(where, id string, got *document) {
	truth := v.truth.features
	v.compareTotals(where, got.Stats, truth.sum(id))
	for _, segment := range segments {
		v.compareTotals(where+" on "+segment, got.By["surface"][segment], truth.videos[[2]string{id, segment}])
	}
	for _, horizon := range horizons {
		estimate, want := float64(got.Stats[horizon]["viewers"]), float64(len(truth.viewers[[2]string{id, horizon}]))
		off := math.Abs(estimate - want)
		if off > math.Ceil(worstError*want) {
			v.differ("%s has %v viewers over %s, want about %v", where, estimate, horizon, want)
		}
		if want > 0 {
			v.estimates, v.viewersError = v.estimates+1, v.viewersError+off/want
		}
	}
}

func (v *verdict) compareTotals(where string, got, want totals) {
	for _, horizon := range horizons {
		v.compareCounts(fmt.Sprint(where, " over ", horizon), got[horizon], want[horizon])
	}
}
