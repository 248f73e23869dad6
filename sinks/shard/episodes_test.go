package shard_test

import (
	"testing"
	"time"

	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/sinks/shard"
)

// The first release shares these lists during an upgrade, and after a rollback.
func TestAListKeepsTheReleasedFormatUnlessItHasAnAvailability(t *testing.T) {
	t.Parallel()
	client := testbed.Connect(t, testbed.Redis(t))
	writer := shard.NewStore(client, "freshet", 1).Writer(0)
	stored := func(old, now *video.Video) string {
		var b shard.Batch
		b.Relist(old, now)
		check(t, writer.Write(t.Context(), shard.Head{Phase: shard.Ready, Counters: video.BuiltinCounters()}, shard.SequenceIDs{}, &b))
		list, err := client.HGet(t.Context(), client.Keys(t.Context(), "*meta").Val()[0], "show:s").Result()
		check(t, err)
		return list
	}
	open := video.Video{ID: "e", ShowID: "s", Episode: new(int32(2)), PublishedAt: time.Unix(3, 0), DurationMS: 5, Enabled: true}
	bounded := open
	bounded.AvailableUntil = time.UnixMilli(7)
	const released = "\xf5\x01\x01e\x02\x04\x06\x05\x01"
	if got := stored(nil, &open); got != released {
		t.Errorf("with no bounds, the list is %q", got)
	}
	if got := stored(&open, &bounded); got != "\xf5\x02\x01e\x02\x04\x06\x05\x03\x00\x0e" {
		t.Errorf("with an end, the list is %q", got)
	}
	if got := stored(&bounded, &open); got != released {
		t.Errorf("once the end is removed, the list is %q", got)
	}
}
