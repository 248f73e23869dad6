//go:build upgrade

package upgrade

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	mysqldriver "github.com/go-sql-driver/mysql"
	"github.com/twmb/franz-go/pkg/kadm"

	"freshet/internal/testing/testbed"
)

// The workers run in two processes. While the feeders are down nothing changes, so two builds' answers can be compared.
var (
	feeders = []string{"content", "capture", "aggregate", "history"}
	servers = []string{"stats", "index", "serve"}
)

const (
	// cachedQuery is asked once of the release, and from then on must come from what that cached.
	cachedQuery = "/v1/recall?tag=t1&sort=play_24h"
	// staleUser's last write misses Redis.
	staleUser = "u5"
)

// TestUpgrade fills a deployment with a release, kills it with batches open, and goes on with this checkout.
func TestUpgrade(t *testing.T) {
	eachRelease(t, func(t *testing.T, release release) {
		run := func(name string, source source) {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				u := &upgrade{rig: newRig(t, release, source)}
				if u.real() {
					u.restrict()
				}
				u.fillUpToSnapshots()
				u.fillAndKill()
				u.serveTheSame()
				u.goOn()
			})
		}
		run("embedded", fromHTTP)
		if testbed.Real {
			run("servers", fromMySQL)
		}
	})
}

// upgrade is what the steps of TestUpgrade hand on.
type upgrade struct {
	*rig
	imported string
	// replayed is how many dead letters the release replayed, and dumped how many rows the table had when its dump began.
	replayed, dumped int
	// open and ownOpen are the batches that the release left open, in the platform's topic and in its own.
	open, ownOpen *batch
	// last are the release's last answers, and cached its answer to cachedQuery.
	last   answers
	cached any
	// api is the new build's serving process.
	api *node
}

// fillUpToSnapshots leaves data that can be rebuilt only from the release's snapshots.
func (u *upgrade) fillUpToSnapshots() {
	old := u.released("stats.snapshot_every", "0s").host()
	old.fillCatalogue()
	old.traffic("heart", "tap")
	var events []event
	events, u.imported = u.eventsFile()
	old.Run("import", "events", u.imported)
	u.model.receive(events...)
	old.settle("the release is filled")

	var trim kadm.Offsets
	for shard := range shards {
		u.eventually("saving a shard", func() error {
			meta := u.redis.HVals(u.t.Context(), fmt.Sprintf("freshet:{s%d}:meta", shard)).Val()
			if !strings.Contains(strings.Join(meta, " "), `"changed":false`) {
				return fmt.Errorf("it has changes since its snapshot: %q", meta)
			}
			return nil
		})
		trim.AddOffset(u.topic("catalog"), int32(shard), 1, -1)
	}
	// The release itself would trim the log only once it is older than kafka.retention.
	trimmed, err := u.admin.DeleteRecords(u.t.Context(), trim)
	check(u.t, errors.Join(err, trimmed.Error(), old.Stop()))
}

// fillAndKill adds a tail to the snapshots, and leaves unfinished all that can be.
func (u *upgrade) fillAndKill() {
	u.mapTypes(map[string]string{"heart": "like"})
	old := u.released().host(servers...)
	feeder := u.released().run(feeders...)
	old.traffic("tap")
	old.changeCatalogue()
	u.replayed = u.model.replay()
	old.expectResult(object{"counted": u.replayed}, "deadletters", "replay", "--reason", `"heart"`)
	old.putPosition("u0", videoID(2), 99_000)
	old.putPosition("u1", videoID(3), 5000)
	old.deletePosition("u1", videoID(3))
	old.erase("u2")
	if u.real() {
		u.model.videos["posted"] = u.video("posted")
		u.message("publish", 6, u.model.videos["posted"])
	}
	old.settle("the release has a tail")
	u.beginReindex(old)

	u.open, u.ownOpen = u.newBatch(0, "tap"), &batch{topic: "events"}
	u.addAvroQuirks(u.open)
	u.addQuirks(u.open, firstRules)
	u.addQuirks(u.ownOpen, firstRules)
	served := u.model.servedWith(feeder.killWithOpen(u.open, u.ownOpen))
	old.expect("a part of the open batch is served", served)
	u.count(u.open)
	u.count(u.ownOpen)

	page := old.record([]string{"/v1/users/u0/history?limit=3"})["/v1/users/u0/history?limit=3"]
	cursor, _ := page.(object)["next_cursor"].(string)
	delete(served, historyPath(staleUser))
	u.last = old.record(slices.AppendSeq([]string{
		"/v1/recall", "/v1/recall?q=night", "/v1/recall?tag=t0&tag=t2&sort=ctr_7d&fields=title,rates",
		"/v1/users/u0/history?limit=1000&cursor=" + url.QueryEscape(cursor), "/v1/users/u0/history?show_id=s1",
		"/v1/users/u0/continue", "/v1/users/u0/shows/s1/next", "/v1/users/u1/history/" + videoID(3), "/v1/deadletters",
	}, maps.Keys(served)))
	var err error
	u.cached, err = old.get(cachedQuery).answer()
	check(u.t, err)

	// A process that cannot reach Redis leaves a note in the log, for a history worker that is not running.
	cutOff := u.released("history.redis.addrs", testbed.FreeAddr(u.t)).run("serve")
	cutOff.putPosition(staleUser, videoID(1), 70_000)
	check(u.t, cutOff.Stop())

	u.expectEveryFormat(cursor)
	old.Kill()
	u.reached("the release is killed")
}

// beginReindex leaves a reindex unfinished: in the middle of its dump, or without MySQL just before its swap.
func (u *upgrade) beginReindex(old *node) {
	if !u.real() {
		old.Run("reindex", "--no-swap")
		return
	}
	check(u.t, u.mysql.DB.QueryRow("SELECT COUNT(*) FROM videos").Scan(&u.dumped))
	dsn, err := mysqldriver.ParseDSN(u.shared.Settings["mysql.dsn"])
	check(u.t, err)
	slow := testbed.Proxy(u.t, dsn.Addr)
	dsn.Addr = slow.Listen
	job := u.released("mysql.dsn", dsn.FormatDSN(), "dump.chunk", "2").Spawn("reindex")
	testbed.Toxic(u.t, slow, `{"type": "latency", "attributes": {"latency": 80}}`)
	u.eventually("dumping", func() error {
		check(u.t, job.Alive())
		if u.table("meta")["reindex/dump"] == "" {
			return errors.New("the dump has saved no checkpoint")
		}
		return nil
	})
	job.Kill()
}

// serveTheSame starts the new build without its feeders.
func (u *upgrade) serveTheSame() {
	u.mapTypes(map[string]string{"heart": "like", "tap": "click"})
	if u.real() {
		// With no stats worker to rebuild anything, these answers come from what the release left in Redis.
		alone := u.upgraded("recall.save_every", "0s").run("serve")
		u.expectCached(alone, "redis")
		alone.expect("the new build serves the release's Redis and index", u.last)
		check(u.t, alone.Stop())
	}
	u.api = u.upgraded().host(servers...)
	u.expectCached(u.api, "local")
	u.api.expect("the new build gives the release's answers", u.last)
}

func (u *upgrade) expectCached(n *node, level string) {
	u.t.Helper()
	var reply reply
	u.eventually("GET "+cachedQuery, func() error {
		reply = n.request(http.MethodGet, cachedQuery, "")
		_, err := reply.ok()
		return err
	})
	got, err := reply.answer()
	if err = errors.Join(err, includes(got, u.cached)); err != nil || reply.header.Get("X-Cache") != level {
		u.t.Fatalf("the answer that the release cached should be a %s hit; it is a %s one (%v)", level, reply.header.Get("X-Cache"), err)
	}
}

// goOn finishes what the release left, and adds to it.
func (u *upgrade) goOn() {
	api := u.api
	// The dump has passed this row. Only a dump that starts again would find one row less.
	api.deleteVideo(videoID(0))
	// These records wait right behind the open batches. One is a further copy of an event that the release read.
	u.sendQuirks(presentRules)
	u.produce("events", 0, u.ownOpen.withID)
	u.count(&batch{repeats: 1})
	feeder := u.upgraded().run(feeders...)
	api.settle("the open batches are finished, and what follows has the present rules")
	u.expectRepeated(u.open)
	u.expectRepeated(u.ownOpen)
	u.awaitPresentRules()
	api.expectResult(object{"events": object{"repeats": u.model.repeats, "ignored": 0}}, "status")

	resumed := object{"resumed": true}
	if u.real() {
		resumed["dumped"] = object{"rows": u.dumped}
	}
	api.expectResult(resumed, "reindex", "--timeout", patience.String())
	api.expectResult(object{"counted": 0, "replayed_before": u.replayed}, "deadletters", "replay", "--reason", `"heart"`)
	api.expectResult(object{"counted": u.model.replay()}, "deadletters", "replay", "--reason", `"tap"`)
	if _, err := api.Try("import", "events", u.imported); err == nil || !strings.Contains(err.Error(), "already imported") {
		u.t.Fatalf("importing the release's file again gave %v", err)
	}
	if u.real() {
		// The versions table knows that the first of these is older than the release's message.
		u.message("update", 4, object{"id": "posted", "title": "outdated"})
		u.message("update", 8, object{"id": "posted", "duration_ms": 7000})
		u.model.videos["posted"].DurationMS = 7000
	}
	// Events from before the release's delete and erasure must not undo them.
	past := u.model.began.UnixMilli() - 1000
	u.send(1, event{past, videoID(3), "play", "u1", 10, 10}, event{past, videoID(4), "play", "u2", 10, 10})
	api.traffic("heart", "tap")
	api.changeCatalogue()
	api.settle("the new build goes on")

	check(u.t, u.redis.FlushAll(u.t.Context()).Err())
	api.Run("reindex", "--rollback", "--timeout", patience.String())
	api.traffic()
	api.settle("Redis is rebuilt, and the release's index serves again")
	api.expectResult(nothingLost, "verify", "--timeout", patience.String())

	if !u.real() {
		// The embedded log has been migrated. The release must say so, and not start again from nothing.
		feeder.Kill()
		api.Kill()
		old := u.released().Spawn("run")
		u.eventually("hosting the migrated directory with the release", func() error {
			if old.Alive() == nil || !strings.Contains(old.Output(), "newer than supported") {
				return fmt.Errorf("it is not refused: %s", old.Output())
			}
			return nil
		})
		api.host(servers...)
		feeder.run(feeders...)
		api.settle("the refusal has changed nothing")
	}
}

// nothingLost is part of the result of the new build's verify.
var nothingLost = object{"delivery": object{"lost": 0}}
