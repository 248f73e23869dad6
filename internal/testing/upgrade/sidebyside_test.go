//go:build upgrade

package upgrade

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"freshet/internal/testing/testbed"
)

// TestSideBySide moves the work from a release to this checkout, back and forward again, as upgrades and a rollback do.
func TestSideBySide(t *testing.T) {
	eachRelease(t, func(t *testing.T, release release) {
		t.Run("embedded in the release", func(t *testing.T) {
			t.Parallel()
			r := newRig(t, release, fromDebezium)
			r.released().host("serve")
			r.rollForwardAndBack(true)
		})
		t.Run("embedded in the new build", func(t *testing.T) {
			t.Parallel()
			r := newRig(t, release, fromHTTP)
			r.upgraded().host("serve")
			r.rollForwardAndBack(false)
		})
		if testbed.Real {
			t.Run("servers", func(t *testing.T) {
				t.Parallel()
				newRig(t, release, fromMySQL).rollForwardAndBack(true)
			})
		}
	})
}

// rollForwardAndBack leaves batches open for the release, if the log lets a test change a topic's settings.
func (r *rig) rollForwardAndBack(openBatch bool) {
	r.shared.Settings["stats.snapshot_every"] = "0s"
	old := r.released().run()
	old.fillCatalogue()
	old.traffic()
	old.settle("the release runs alone")
	if r.real() { // on embedded backends doctor objects to the topic "app", which only a test can write to
		r.upgraded().Run("doctor")
	}

	fresh := r.upgraded().run()
	r.rebalance(2, old, fresh)
	old.putPosition("u0", videoID(1), 1000)
	fresh.putPosition("u0", videoID(2), 2000)
	fresh.deletePosition("u0", videoID(1))
	fresh.erase("u1")
	r.sendQuirks(firstRules)
	fresh.settle("both run, and the new build answers")
	old.settle("both run, and the release answers")
	if openBatch {
		r.leaveOpenBesideRelease(old, fresh)
	}
	if r.hasMovedOn() {
		r.t.Fatal("the step to the present rules was taken while the release ran")
	}

	check(r.t, old.Stop())
	r.rebalance(1, fresh)
	r.awaitPresentRules()
	r.sendQuirks(presentRules)
	fresh.settle("the new build runs alone")
	if openBatch {
		r.leaveOpenUnderPresentRules(fresh)
	}

	check(r.t, fresh.Stop())
	old.run()
	r.rebalance(1, old)
	old.settle("the release has taken the work back")

	check(r.t, r.redis.FlushAll(r.t.Context()).Err())
	old.traffic()
	old.settle("the release has rebuilt Redis from what both wrote")
	old.Run("verify", "--timeout", patience.String())
	fresh.expectResult(nothingLost, "verify", "--timeout", patience.String())

	// The release has dropped what only the new build stores, or left it out of date.
	check(r.t, old.Stop())
	fresh.run()
	fresh.traffic()
	fresh.settle("the new build has taken the work again")
	// The release has dropped the count of repeats, and every event must still be accounted for.
	e := fresh.command("status")["events"].(object)
	if e["repeats"].(float64)+e["ignored"].(float64) != float64(r.model.repeats) {
		r.t.Errorf("%d repeats are not accounted for in %v", r.model.repeats, e)
	}
	r.replayInTurns()
	fresh.settle("both have replayed dead letters")
	fresh.expectResult(nothingLost, "verify", "--timeout", patience.String())
}

// leaveOpenBesideRelease kills the new build with a batch open, which the release in its group must finish. It then starts it again.
func (r *rig) leaveOpenBesideRelease(old, fresh *node) {
	open := r.newBatch(r.newBuildsPartition())
	r.addQuirks(open, firstRules)
	fresh.killWithOpen(open)
	r.count(open)
	old.settle("the release has finished the new build's batch")
	r.expectRepeated(open)
	fresh.run()
	r.eventually("joining again", func() error { return r.sharedBy(2) })
}

// leaveOpenUnderPresentRules kills the new build with a batch open that the release must refuse, and starts it again to finish that.
func (r *rig) leaveOpenUnderPresentRules(fresh *node) {
	open := &batch{topic: "events"}
	r.addQuirks(open, presentRules)
	fresh.killWithOpen(open)
	r.count(open)

	old := r.released().Spawn("run", "aggregate")
	r.eventually("refusing the batch", func() error {
		if old.Alive() == nil || !strings.Contains(old.Output(), "upgrade Freshet") {
			return fmt.Errorf("the release has not stopped and said to upgrade: %s", old.Output())
		}
		return nil
	})
	if again, _ := r.deltasOf(open, open.sentBefore); len(again) > 0 {
		r.t.Fatalf("the release sent deltas of a batch that it cannot repeat: %.200v", again)
	}
	r.reached("the release has refused a batch under the present rules")

	fresh.run()
	fresh.settle("the new build has finished it")
	r.expectRepeated(open)
}

// replayInTurns has the new build, the release and the new build each replay the dead letters of one type.
func (r *rig) replayInTurns() {
	r.send(0, r.events(60, "heart", "tap", "swipe")...)
	r.released().Run("status", "--wait", "--timeout", patience.String())
	aliases := map[string]string{}
	for i, unknown := range []string{"heart", "tap", "swipe"} {
		aliases[unknown] = "like"
		r.mapTypes(aliases)
		n := r.node([]string{r.present, r.release.binary}[i%2])
		n.expectResult(object{"counted": r.model.replay()}, "deadletters", "replay", "--reason", `"`+unknown+`"`)
	}
}

// rebalance sends input through the nodes while partitions move, and once more when they have settled on so many processes.
func (r *rig) rebalance(processes int, through ...*node) {
	r.t.Helper()
	send := func() {
		for _, n := range through {
			n.traffic()
			n.changeCatalogue()
		}
		if r.real() {
			v := r.video("posted")
			r.model.videos[v.ID] = v
			r.message("publish", r.model.records, v)
		}
	}
	var sent time.Time
	r.eventually("moving the partitions", func() error {
		if time.Since(sent) > time.Second {
			send()
			sent = time.Now()
		}
		return r.sharedBy(processes)
	})
	send()
}
