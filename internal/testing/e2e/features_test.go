package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"freshet/internal/testing/testbed"
)

// everyFeature counts KuaiRand by its tab column. The log has more tabs than these, which count as "other".
var everyFeature = map[string]string{
	"stats.horizons": "[1h, 24h, 7d, 30d, all]", "stats.dimensions": "{surface: [0, 1, 2, 4]}", "stats.of": "[video, author, user]", "stats.viewers": "true",
}

type weighted struct {
	Name   string
	Weight float64
}

// subject is a video, an author or a user in the API.
type subject struct {
	Stats         stats
	By            map[string]map[string]stats
	Tags, Authors json.RawMessage
}

// featureModel knows the features of the KuaiRand log, with none of Freshet's code.
type featureModel struct {
	*recount
	user, tab       []int64
	byVideo, byUser map[string][]int
	author          map[string]string
	tags            map[string][]string
}

func newFeatureModel(t *testing.T, r *recount) *featureModel {
	m := &featureModel{
		recount: r, user: r.log.numbers(t, "user_id"), tab: r.log.numbers(t, "tab"),
		byVideo: map[string][]int{}, byUser: map[string][]int{}, author: map[string]string{}, tags: map[string][]string{},
	}
	for row := range r.ms {
		m.byVideo[itoa(r.video[row])] = append(m.byVideo[itoa(r.video[row])], row)
		m.byUser[itoa(m.user[row])] = append(m.byUser[itoa(m.user[row])], row)
	}
	videos := readTable(t, testbed.Data(t, "kuairand/videos.csv"))
	for i, author := range videos.numbers(t, "author_id") {
		m.author[r.ids[i]] = itoa(author)
		m.tags[r.ids[i]] = strings.FieldsFunc(videos.rows[i][slices.Index(videos.header, "tag")], func(c rune) bool { return c == ',' })
	}
	return m
}

func itoa(n int64) string { return strconv.FormatInt(n, 10) }

// sum returns the counts of some rows of the log in each horizon, and their distinct viewers.
func (m *featureModel) sum(rows []int, now time.Time) (stats, map[string]int) {
	all, viewers := stats{}, map[string]int{}
	for horizon, from := range map[string]time.Time{
		"1h": now.Add(-59 * time.Minute), "24h": now.Truncate(time.Hour).Add(-23 * time.Hour), "7d": now.Truncate(time.Hour).Add(-167 * time.Hour),
		"30d": now.Truncate(24 * time.Hour).Add(-29 * 24 * time.Hour), "all": time.UnixMilli(0),
	} {
		var c [6]int64
		users := map[int64]bool{}
		for _, i := range rows {
			if m.ms[i]+m.shift < from.UnixMilli() {
				continue
			}
			for n, count := range [...]int64{1, m.click[i], min(1, m.watch[i]), m.like[i], m.say[i], m.watch[i]} {
				c[n] += count
			}
			if m.watch[i] > 0 {
				users[m.user[i]] = true
			}
		}
		all[horizon] = map[string]int64{"exposure": c[0], "click": c[1], "play": c[2], "like": c[3], "comment": c[4], "play_ms": c[5]}
		viewers[horizon] = len(users)
	}
	return all, viewers
}

// ask returns an answer with the minute that it was given in.
func ask[T any](t *testing.T, d *testbed.Deployment, method, path string, request any) (answer T, minute time.Time) {
	var body []byte
	if request != nil {
		body, _ = json.Marshal(request)
	}
	for {
		minute = time.Now().Truncate(time.Minute)
		code, text := d.Do(method, path, string(body))
		if code != http.StatusOK {
			t.Fatalf("%s %s: %d %s", method, path, code, text)
		}
		if time.Now().Truncate(time.Minute).Equal(minute) {
			check(t, json.Unmarshal([]byte(text), &answer))
			return answer, minute
		}
	}
}

// compare checks every video and author, and one user in every so many.
func (m *featureModel) compare(t *testing.T, d *testbed.Deployment, everyUser int) {
	t.Helper()
	m.compareVideos(t, d)
	m.compareAuthors(t, d)
	for i, user := range slices.Sorted(maps.Keys(m.byUser)) {
		if i%everyUser == 0 {
			m.compareUser(t, d, user)
		}
	}
}

func (m *featureModel) compareVideos(t *testing.T, d *testbed.Deployment) {
	errs, estimated, worst := map[string]float64{}, map[string]int{}, 0.0
	for ids := range slices.Chunk(m.ids, 1000) {
		got, minute := ask[struct{ Videos map[string]subject }](t, d, http.MethodPost, "/v1/features", map[string]any{"videos": ids})
		for _, id := range ids {
			v := got.Videos[id]
			want, viewers := m.sum(m.byVideo[id], minute)
			for horizon, n := range viewers {
				estimate, given := v.Stats[horizon]["viewers"]
				delete(v.Stats[horizon], "viewers")
				if !given || n == 0 && estimate != 0 {
					t.Fatalf("video %s has %d viewers in %s (%v), want %d", id, estimate, horizon, given, n)
				}
				if n > 0 {
					off := math.Abs(float64(estimate)/float64(n) - 1)
					errs[horizon], estimated[horizon] = errs[horizon]+off, estimated[horizon]+1
					if horizon == "all" {
						worst = max(worst, off)
					}
				}
			}
			if !v.Stats.equal(want) {
				t.Fatalf("video %s has %v, want %v", id, v.Stats, want)
			}
			bySurface := map[string][]int{"0": nil, "1": nil, "2": nil, "4": nil, "other": nil}
			for _, row := range m.byVideo[id] {
				surface := itoa(m.tab[row])
				if _, listed := bySurface[surface]; !listed {
					surface = "other"
				}
				bySurface[surface] = append(bySurface[surface], row)
			}
			for surface, rows := range bySurface {
				if want, _ := m.sum(rows, minute); !v.By["surface"][surface].equal(want) {
					t.Fatalf("video %s has %v on the surface %s, want %v", id, v.By["surface"][surface], surface, want)
				}
			}
		}
	}
	for horizon, n := range estimated {
		if mean := errs[horizon] / float64(n); mean > 0.02 {
			t.Errorf("the viewers in %s are %.2f%% off on average", horizon, 100*mean)
		}
	}
	t.Logf("all-time viewers of %d videos are %.4f%% off on average, and %.2f%% at worst", estimated["all"], 100*errs["all"]/float64(estimated["all"]), 100*worst)
}

func (m *featureModel) compareAuthors(t *testing.T, d *testbed.Deployment) {
	rows := map[string][]int{}
	for id, author := range m.author {
		rows[author] = append(rows[author], m.byVideo[id]...)
	}
	for ids := range slices.Chunk(slices.Sorted(maps.Keys(rows)), 1000) {
		got, minute := ask[struct{ Authors map[string]subject }](t, d, http.MethodPost, "/v1/features", map[string]any{"authors": ids})
		for _, id := range ids {
			if want, _ := m.sum(rows[id], minute); !got.Authors[id].Stats.equal(want) {
				t.Fatalf("author %s has %v, want %v", id, got.Authors[id].Stats, want)
			}
		}
	}
}

func (m *featureModel) compareUser(t *testing.T, d *testbed.Deployment, user string) {
	got, minute := ask[subject](t, d, http.MethodGet, "/v1/users/"+user, nil)
	if want, _ := m.sum(m.byUser[user], minute); !got.Stats.equal(want) {
		t.Fatalf("user %s has %v, want %v", user, got.Stats, want)
	}
	// A profile is made of the latest 200 pairs of a minute and a video.
	type pair struct {
		minute int64
		video  string
	}
	weights := map[pair]float64{}
	for _, i := range m.byUser[user] {
		if w := m.click[i] + min(1, m.watch[i]) + 3*m.like[i] + 3*m.say[i]; w > 0 {
			weights[pair{m.ms[i] / 60_000, itoa(m.video[i])}] += float64(w)
		}
	}
	latest := slices.SortedFunc(maps.Keys(weights), func(a, b pair) int { return cmp.Or(cmp.Compare(b.minute, a.minute), cmp.Compare(b.video, a.video)) })
	tags, authors := map[string]float64{}, map[string]float64{}
	for _, p := range latest[:min(len(latest), 200)] {
		authors[m.author[p.video]] += weights[p]
		for _, tag := range slices.Compact(slices.Sorted(slices.Values(m.tags[p.video]))) {
			tags[tag] += weights[p]
		}
	}
	for what, c := range map[string]struct {
		got  json.RawMessage
		want map[string]float64
	}{"tags": {got.Tags, tags}, "authors": {got.Authors, authors}} {
		var got, want []weighted
		check(t, json.Unmarshal(c.got, &got))
		for name, weight := range c.want {
			want = append(want, weighted{name, weight})
		}
		slices.SortFunc(want, func(a, b weighted) int { return cmp.Or(cmp.Compare(b.Weight, a.Weight), cmp.Compare(a.Name, b.Name)) })
		want = want[:min(len(want), 50)]
		if !slices.Equal(got, want) {
			t.Fatalf("user %s has the %s %v, want %v", user, what, got, want)
		}
	}
}

// moveTopVideos gives the most shown videos other authors: a new one, and that of another video.
func (m *featureModel) moveTopVideos(t *testing.T, d *testbed.Deployment) {
	top := slices.SortedFunc(slices.Values(m.ids), func(a, b string) int { return cmp.Compare(len(m.byVideo[b]), len(m.byVideo[a])) })
	for i, id := range top[:20] {
		former := m.author[id]
		m.author[id] = []string{"newcomer", m.author[top[100+i]]}[i%2]
		m.author["none of "+former] = former // the former author is still compared
		tags, err := json.Marshal(m.tags[id])
		check(t, err)
		d.Post("/v1/videos", fmt.Sprintf(`{"id":%q,"author_id":%q,"tags":%s}`, id, m.author[id], tags))
	}
}
