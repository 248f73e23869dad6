package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"freshet/configs"
	"freshet/internal/features"
	"freshet/internal/video"
	"freshet/window"
)

const (
	// candidates is how many videos a request asks for, and distinctQueries how many different requests there are.
	candidates, distinctQueries = 500, 32
	// Events are by weekUsers users, and each author has videosPerAuthor videos.
	weekUsers, videosPerAuthor = 10_000, 5

	allOptions = `
stats:
  horizons: [1h, 24h, 7d, 30d, all]
  dimensions: {surface: [home, search]}
  of: [video, author, user]
  viewers: true
`
)

// features measures POST /v1/features beside a bare handler that fetches the same values from Redis.
func (r *rig) features(ctx context.Context) error {
	err := r.featuresWith(ctx, allOptions, "features", "features_authors")
	if err == nil {
		err = r.featuresWith(ctx, "{}", "features_off", "")
	}
	return err
}

// week is a deployment that has counted a week of events.
type week struct {
	*deployment
	videos int
	// clicks has each video's clicks, by its id.
	clicks map[string]int64
}

// featuresWith records, under the first name, requests for videos alone. Under the second, if any, they have as many authors and a user too.
func (r *rig) featuresWith(ctx context.Context, settings, videosName, authorsName string) error {
	defer r.scope()()
	file := r.path(videosName + ".yaml")
	if err := os.WriteFile(file, []byte(settings), 0o600); err != nil {
		return err
	}
	d, err := r.deploy(ctx, map[string]string{"config": file})
	if err != nil {
		return err
	}
	w := &week{deployment: d, videos: max(r.week/100, 2*candidates*videosPerAuthor), clicks: map[string]int64{}}
	if err := w.load(ctx); err != nil {
		return err
	}
	_, ours, err := d.startIndexing(ctx, "serve")
	if err != nil {
		return err
	}
	theirs, err := w.startBare()
	if err != nil {
		return err
	}
	for _, name := range []string{videosName, authorsName} {
		if name == "" {
			continue
		}
		queries, err := w.queries(ctx, name == authorsName)
		if err != nil {
			return err
		}
		pair, err := w.newPair(ctx, ours, theirs, queries)
		if err == nil {
			err = r.compareServers(ctx, name, pair)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *week) authorOf(rank int) string { return itoa(100_000 + rank%(w.videos/videosPerAuthor)) }

// load counts the events, which are spread evenly over the last 166 hours, so that none leaves 7d during a run.
// The stats worker goes on running.
func (w *week) load(ctx context.Context) error {
	const batch, span = 20_000, (7*24 - 2) * int64(time.Hour/time.Millisecond)
	stats, err := w.startStats(ctx)
	if err != nil {
		return err
	}
	err = w.publishEach(ctx, stats, w.videos, func(rank int) video.Video {
		v := videoOf(rank)
		v.AuthorID = w.authorOf(rank)
		return v
	})
	random, first := rand.New(rand.NewPCG(4, 0)), time.Now().UnixMilli()-span
	var lines [][]byte
	for i := 0; i < w.week && err == nil; i++ {
		e := randomEvent(random, first+span*int64(i)/int64(w.week), w.videos)
		w.clicks[idOf(e.video)] += e.counts()[video.Click]
		lines = append(lines, fmt.Appendf(nil, `{"ts":%d,"user_id":%d,"video_id":%q,"type":%q,"play_ms":%d,"attrs":{"surface":%q}}`,
			e.ts, e.user%weekUsers, idOf(e.video), e.typeName(), e.playMS, e.page()))
		if len(lines) == batch || i+1 == w.week {
			lines, err = nil, w.log.PutEvents(ctx, lines)
		}
	}
	if err != nil {
		return err
	}
	defer w.scope()()
	aggregate, err := w.run(nil, "aggregate")
	if err != nil {
		return err
	}
	err = aggregate.until(ctx, "the week to be counted", func() (bool, error) {
		n, err := w.counted(ctx)
		return n >= int64(w.week), err
	})
	return cmp.Or(err, w.awaitStored(ctx, stats))
}

func (w *week) startBare() (*process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	listen, err := freeAddress()
	if err != nil {
		return nil, err
	}
	return w.start(&process{name: bareCommand, listen: listen}, nil, self, bareCommand, listen, w.redisAddr, w.id, itoa(w.shards))
}

// queries draws videos, and authors through their videos, by popularity, as recall would.
func (w *week) queries(ctx context.Context, withAuthors bool) ([]featuresQuery, error) {
	config, err := configs.Load(configs.Sources{File: w.settings["config"]})
	if err != nil {
		return nil, err
	}
	random, queries := rand.New(rand.NewPCG(5, 0)), make([]featuresQuery, distinctQueries)
	draw := func(idOf func(rank int) string) []string {
		ids := map[string]bool{}
		for len(ids) < candidates {
			ids[idOf(randomRank(random, w.videos))] = true
		}
		return slices.Collect(maps.Keys(ids))
	}
	for i := range queries {
		q := &queries[i]
		q.Videos = draw(videoID)
		if !withAuthors {
			continue
		}
		q.Authors, q.User = draw(w.authorOf), itoa(i)
		a, err := config.Features(w.store).Read(ctx, features.Request{Users: []string{q.User}}, window.Minute(time.Now().UnixMilli()))
		if err != nil {
			return nil, err
		}
		for _, v := range a.Users[0].Videos {
			q.Rows = append(q.Rows, v.Name)
		}
	}
	return queries, nil
}

// newPair returns Freshet and the bare handler once both answer, and Freshet's answer is right.
func (w *week) newPair(ctx context.Context, ours, theirs *process, queries []featuresQuery) (pair [2]*server, err error) {
	pair = [2]*server{{process: ours}, {process: theirs}}
	for _, q := range queries {
		withRows, _ := json.Marshal(q) // strings always marshal
		q.Rows = nil
		plain, _ := json.Marshal(q)
		pair[0].bodies, pair[1].bodies = append(pair[0].bodies, plain), append(pair[1].bodies, withRows)
	}
	var replies [2][]byte
	for i, s := range pair {
		var failure error
		err := s.until(ctx, "an answer", func() (bool, error) {
			replies[i], failure = request(ctx, http.MethodPost, s.url(), strings.NewReader(string(s.bodies[0])))
			return failure == nil, nil
		})
		if err != nil {
			return pair, errors.Join(err, failure)
		}
		s.replyBytes = len(replies[i])
	}
	var answer struct {
		Videos, Authors map[string]struct{ Stats video.Totals }
	}
	if err := json.Unmarshal(replies[0], &answer); err != nil {
		return pair, err
	}
	if len(answer.Videos) != candidates || len(answer.Authors) != len(queries[0].Authors) {
		return pair, fmt.Errorf("the answer has %d videos and %d authors", len(answer.Videos), len(answer.Authors))
	}
	for id, v := range answer.Videos {
		if counts := v.Stats.Counts[video.LastWeek]; counts == nil || counts[video.Click] != w.clicks[id] {
			return pair, fmt.Errorf("video %s has the counts %v, and should have %d clicks", id, counts, w.clicks[id])
		}
	}
	return pair, nil
}
