package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"freshet/internal/health"
)

const (
	// sixTables is the folder of the schema, the query and its mapping.
	sixTables = "internal/testing/normalised/"
	// The author with -banned videos has the key 0. Every other has videosEach.
	prolificAuthor, videosEach = "0", 10
	// sampleTag is on about sampleSize of the prolific author's videos, spread evenly from the first to the last.
	sampleTag, sampleSize = "sample", 1000
	// topicalTags is the number of tags that the videos have at first, two each. Their keys count from 0.
	topicalTags = 1000
	// busyWriters is how many connections write the busy stream.
	busyWriters = 4
)

// joined is a deployment on a catalogue of six tables. A video's key is also its id. The keys of the ordinary videos
// count from 0, and those of the prolific author's follow.
type joined struct {
	*deployment
	mysql    *database
	index    *searchIndex
	process  *process
	ordinary int
	// lastTag is the greatest key in the table tag, and sampled the number of videos with sampleTag.
	lastTag, sampled int
}

// joined measures how soon changes to a normalised catalogue are searchable, and what they cost MySQL.
func (r *rig) joined(ctx context.Context) (err error) {
	j := &joined{ordinary: r.banned / 5}
	if j.mysql, err = r.newDatabase(ctx, sixTables+"schema.sql"); err != nil {
		return err
	}
	query, err := os.ReadFile(sixTables + "query.sql")
	if err != nil {
		return err
	}
	if j.deployment, err = r.deploy(ctx, map[string]string{"mysql.dsn": j.mysql.dsn, "mysql.query": string(query), "config": sixTables + "query.yaml"}); err != nil {
		return err
	}
	if err := j.fill(ctx); err != nil {
		return err
	}
	// The server would take a minute to notice the new rows, and meanwhile choose plans that suit empty tables.
	if _, err := j.mysql.db.ExecContext(ctx, "ANALYZE TABLE author, `show`, video, tag, video_tag, video_region"); err != nil {
		return err
	}
	began := time.Now()
	if j.index, j.process, err = j.startIndexing(ctx, "capture", "stats", "index", "serve"); err != nil {
		return err
	}
	if err := j.awaitCount(ctx, "enabled", "true", j.ordinary+r.banned); err != nil {
		return err
	}
	r.report.figure("joined_load", "s", time.Since(began).Seconds())
	for _, measure := range []func(context.Context) error{j.tagsAtRest, j.bans, j.loneChanges, j.busyStream} {
		if err := measure(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (j *joined) fill(ctx context.Context) error {
	const shows = 100
	videos, insert := j.ordinary+j.banned, j.mysql.insertRows
	j.lastTag, j.sampled = topicalTags, min(sampleSize, j.banned)
	named := func(key int) []any { return []any{key, "name " + itoa(key)} }
	return errors.Join(
		insert(ctx, "author (id, name)", 2+j.ordinary/videosEach, named),
		insert(ctx, "`show`", shows, named),
		insert(ctx, "tag", topicalTags, named),
		insert(ctx, "tag", 1, func(int) []any { return []any{topicalTags, sampleTag} }),
		insert(ctx, "video (id, public_id, author_id, show_id, title, age_rating, published_at, duration_ms)", videos, func(key int) []any {
			v, author := videoOf(key), prolificAuthor
			if key < j.ordinary {
				author = itoa(1 + key/videosEach)
			}
			return []any{key, itoa(key), author, key % shows, v.Title, key % 19, v.PublishedAt, v.DurationMS}
		}),
		insert(ctx, "video_tag", 2*videos, func(i int) []any { return []any{i / 2, i % topicalTags} }),
		insert(ctx, "video_tag", j.sampled, func(i int) []any { return []any{j.ordinary + i*(j.banned-1)/(j.sampled-1), topicalTags} }),
		insert(ctx, "video_region", 2*videos, func(i int) []any { return []any{i / 2, []string{"BR", "DE", "JP", "KR", "US"}[i%5]} }),
	)
}

// newTag adds a tag that no video has. Its name is its key.
func (j *joined) newTag(ctx context.Context) (key int, err error) {
	j.lastTag++
	_, err = j.mysql.db.ExecContext(ctx, "INSERT INTO tag VALUES (?, ?)", j.lastTag, itoa(j.lastTag))
	return j.lastTag, err
}

// addTag tags the nth ordinary video, in an order that goes from author to author, and returns its id.
func (j *joined) addTag(ctx context.Context, tag, n int) (id string, err error) {
	const prime = 1_000_003
	id = itoa(n * prime % j.ordinary)
	_, err = j.mysql.db.ExecContext(ctx, "INSERT INTO video_tag VALUES (?, ?)", id, tag)
	return id, err
}

// search asks the alias, as a team that queries the index itself would.
func (j *joined) search(ctx context.Context, route, body string, result any) error {
	reply, err := request(ctx, http.MethodPost, j.searchURL+"/"+j.settings["elasticsearch.alias"]+"/"+route, strings.NewReader(body))
	if err != nil {
		return err
	}
	return json.Unmarshal(reply, result)
}

// awaitCount waits until a search finds exactly n videos with a value in a field.
func (j *joined) awaitCount(ctx context.Context, field, value string, n int) error {
	return j.process.until(ctx, fmt.Sprintf("%d videos with %s %s", n, field, value), func() (bool, error) {
		health.Sleep(ctx, sampleEvery)
		var found struct{ Count int }
		err := j.search(ctx, "_count", fmt.Sprintf(`{"query":{"term":{%q:%q}}}`, field, value), &found)
		return found.Count == n, err
	})
}

// awaitServed waits until recall answers with exactly n of the sample. Each run has a cache entry of its own.
func (j *joined) awaitServed(ctx context.Context, run, n int) error {
	url := fmt.Sprintf("http://%s/v1/recall?fields=id&tag=%s&limit=%d", j.process.listen, sampleTag, sampleSize+run)
	var refusal error
	err := j.process.until(ctx, fmt.Sprintf("recall to serve %d of the sample", n), func() (bool, error) {
		health.Sleep(ctx, sampleEvery)
		var reply []byte
		if reply, refusal = request(ctx, http.MethodGet, url, nil); refusal != nil {
			return false, nil
		}
		var answer struct{ Items []struct{} }
		err := json.Unmarshal(reply, &answer)
		return len(answer.Items) == n, err
	})
	return errors.Join(err, refusal)
}

func (j *joined) tagsAtRest(ctx context.Context) error {
	span, cancel := context.WithTimeout(ctx, j.steady/2)
	defer cancel()
	waits, err := j.timeTags(ctx, span.Done())
	if err == nil {
		j.report.percentiles("tag", waits)
	}
	return err
}

// bans bans the prolific author and lifts the ban again, and times tags while each ban is on its way.
func (j *joined) bans(ctx context.Context) error {
	var waits []float64
	for run := range j.runs {
		if err := j.awaitServed(ctx, run, j.sampled); err != nil {
			return err
		}
		began, done := time.Now(), make(chan struct{})
		if err := j.setBanned(ctx, true); err != nil {
			return err
		}
		var served, indexed time.Duration
		g, during := errgroup.WithContext(ctx)
		g.Go(func() error {
			defer func() { served = time.Since(began) }()
			return j.awaitServed(during, run, 0)
		})
		g.Go(func() error {
			defer func() { indexed = time.Since(began); close(done) }()
			return j.awaitCount(during, "author_id", prolificAuthor, 0)
		})
		g.Go(func() error {
			more, err := j.timeTags(during, done)
			waits = append(waits, more...)
			return err
		})
		if err := g.Wait(); err != nil {
			return err
		}
		j.report.figure("ban_served", "s", served.Seconds())
		j.report.figure("ban_indexed", "s", indexed.Seconds())

		began = time.Now()
		if err := errors.Join(j.setBanned(ctx, false), j.awaitCount(ctx, "author_id", prolificAuthor, j.banned)); err != nil {
			return err
		}
		j.report.figure("ban_lifted", "s", time.Since(began).Seconds())
	}
	j.report.percentiles("tag_during_ban", waits)
	j.report.figure("tags_during_ban", "tags", float64(len(waits)))
	return nil
}

func (j *joined) setBanned(ctx context.Context, banned bool) error {
	_, err := j.mysql.db.ExecContext(ctx, "UPDATE author SET banned = ? WHERE id = ?", banned, prolificAuthor)
	return err
}

// loneChanges makes each change only once the one before it has reached Kafka.
func (j *joined) loneChanges(ctx context.Context) error {
	n := j.ordinary / 100
	return j.countQueries(ctx, "queries_lone", n, func(tag int) error {
		for i := range n {
			before, err := j.written(ctx, j.log.Topics.Catalog)
			if err == nil {
				_, err = j.addTag(ctx, tag, i)
			}
			if err == nil {
				err = j.process.until(ctx, "a change to reach Kafka", func() (bool, error) {
					now, err := j.written(ctx, j.log.Topics.Catalog)
					return now > before, err
				})
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// busyStream tags every ordinary video, each in a transaction of its own, as fast as MySQL takes them.
func (j *joined) busyStream(ctx context.Context) error {
	j.mysql.db.SetMaxIdleConns(busyWriters)
	return j.countQueries(ctx, "queries_busy", j.ordinary, func(tag int) error {
		began := time.Now()
		g, ctx := errgroup.WithContext(ctx)
		for first := range busyWriters {
			g.Go(func() (err error) {
				for i := first; i < j.ordinary && err == nil; i += busyWriters {
					_, err = j.addTag(ctx, tag, i)
				}
				return err
			})
		}
		err := g.Wait()
		if err == nil {
			j.report.figure("busy_rate", "rows/s", float64(j.ordinary)/time.Since(began).Seconds())
		}
		return err
	})
}

// countQueries has write give a new tag to n videos, with one statement each. It reports how many other statements
// the server ran, for each of those, until all were searchable. Nothing else may use the server meanwhile.
func (j *joined) countQueries(ctx context.Context, name string, n int, write func(tag int) error) error {
	statements := func(count *int) error {
		return j.mysql.db.QueryRowContext(ctx, "SHOW GLOBAL STATUS LIKE 'Questions'").Scan(new(string), count)
	}
	var before, after int
	tag, err := j.newTag(ctx)
	if err == nil {
		err = statements(&before)
	}
	if err == nil {
		err = write(tag)
	}
	if err == nil {
		err = errors.Join(j.awaitCount(ctx, "tags", itoa(tag), n), statements(&after))
	}
	if err == nil {
		j.report.figure(name, "queries/row", float64(after-before-n-1)/float64(n))
	}
	return err
}
