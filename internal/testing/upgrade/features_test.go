//go:build upgrade

package upgrade

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"freshet/internal/testing/testbed"
)

var everyFeature = []string{
	"stats.horizons", "30d,all", "stats.dimensions", "{surface: [home]}", "stats.of", "video,author,user", "stats.viewers", "true",
}

// TestFeaturesTurnOnOverTheReleasesData stops a release, and starts this checkout with every feature on.
func TestFeaturesTurnOnOverTheReleasesData(t *testing.T) {
	eachRelease(t, func(t *testing.T, release release) {
		source := fromHTTP
		if testbed.Real {
			source = fromMySQL
		}
		r := newRig(t, release, source)
		old := r.released("stats.snapshot_every", "0s").host()
		old.fillCatalogue()
		old.traffic()
		old.changeCatalogue()
		old.erase("u1")
		old.settle("the release is filled")
		// The release finds these too old for every horizon, but its topic keeps them.
		expired := []event{
			{TS: r.model.began.Add(-10 * 24 * time.Hour).UnixMilli(), VideoID: videoID(1), Type: "play", UserID: "early", PlayMS: 7},
			{TS: r.model.began.Add(-50 * 24 * time.Hour).UnixMilli(), VideoID: videoID(1), Type: "play", UserID: "earlier", PlayMS: 9},
		}
		old.write(http.MethodPost, "/v1/events", asJSON(expired[0])+"\n"+asJSON(expired[1]))
		old.Run("status", "--wait", "--timeout", patience.String())
		check(t, old.Stop())

		n := r.upgraded(everyFeature...).host()
		settle := func(what string, withUsers, older []event) {
			t.Helper()
			n.Run("status", "--wait", "--timeout", patience.String())
			n.expect(what, r.model.servedWith(nil))
			n.expect(what+", in the features too", r.model.features(withUsers, older))
		}
		settle("every count is kept", nil, nil)

		before := len(r.model.counted)
		n.traffic()
		n.changeCatalogue()
		settle("new events are counted", r.model.counted[before:], nil)

		n.Run("backfill", "--recount", "--since", r.model.began.Add(-60*24*time.Hour).Format(time.RFC3339))
		all := slices.Concat(r.model.counted, expired)
		r.model.erasedBefore = "u1"
		settle("a recount has filled in the rest", all, expired)

		check(t, r.redis.FlushAll(t.Context()).Err())
		settle("Redis is rebuilt", all, expired)
		n.expectResult(nothingLost, "verify", "--timeout", patience.String())

		if r.real() {
			check(t, n.Stop())
			again := r.released().Spawn("run", "stats")
			r.eventually("starting the release by mistake", func() error {
				if !strings.Contains(again.Output(), "has format 2") {
					return fmt.Errorf("it does not refuse the shards: %s", again.Output())
				}
				return nil
			})
			again.Kill()
			n.host()
			settle("the release has changed nothing", all, expired)
		}
	})
}

// features returns the answers of a deployment that has every feature on. The events in split were counted by
// surface, user and viewer, and those in older are from before the week.
func (m *model) features(split, older []event) answers {
	of := func(events []event, keep func(event) bool) []event {
		return slices.DeleteFunc(slices.Clone(events), func(e event) bool { return !keep(e) })
	}
	horizons := func(events []event) map[string]map[string]int64 {
		return map[string]map[string]int64{"7d": total(m.within(7*24*time.Hour, events)), "30d": total(m.within(29*24*time.Hour, events)), "all": total(events)}
	}
	all, byAuthor, enabled := answers{}, map[string][]event{"a0": nil, "a1": nil, "a2": nil, "a3": nil}, []object{}
	for _, id := range slices.Sorted(maps.Keys(m.videos)) {
		v, isOwn := m.videos[id], func(e event) bool { return e.VideoID == id }
		if v == nil {
			continue
		}
		events, viewers := of(slices.Concat(m.counted, older), isOwn), map[string]bool{}
		for _, e := range of(split, isOwn) {
			if e.Type == "play" {
				viewers[e.UserID] = true
			}
		}
		stats := horizons(events)
		stats["all"]["viewers"] = int64(len(viewers))
		all["/v1/videos/"+id] = object{"stats": stats, "by": object{"surface": object{"home": horizons(nil), "other": horizons(of(split, isOwn))}}}
		byAuthor[v.AuthorID] = append(byAuthor[v.AuthorID], events...)
		if v.Enabled {
			enabled = append(enabled, object{"id": id, "stats": stats})
		}
	}
	all["/v1/recall?limit=1000&sort=play_all"] = ranking(enabled, "all", "play")
	for author, events := range byAuthor {
		all["/v1/authors/"+author] = object{"stats": horizons(events)}
	}
	for _, user := range []string{"u0", "u1", "early", "earlier"} {
		all["/v1/users/"+user] = object{"stats": horizons(of(split, func(e event) bool { return e.UserID == user && user != m.erasedBefore }))}
	}
	return all
}
