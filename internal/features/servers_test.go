//go:build servers

package features_test

import (
	"testing"

	"freshet/internal/testing/testbed"
	"freshet/sinks/redisconn"
	"freshet/sinks/shard"
)

func TestAClusterTakesOneRoundTripToEachMaster(t *testing.T) {
	t.Parallel()
	w, top := newWorld(t, allOptions, 16), testbed.StartCluster(t)
	reader := w.save(t, shard.NewStore(testbed.Connect(t, top.Settings), "freshet", 16))
	for _, from := range []string{redisconn.Master, redisconn.Nearest} {
		top.Settings.ReadFrom = from
		client := redisconn.ConnectReader(top.Settings)
		w.wantTrips(t, client, top.Nodes[0].Addr, top.Nodes[1].Addr, top.Nodes[2].Addr)
		testbed.Check(t, client.Close())
	}

	// The reader has not heard of the new master, so the old one redirects it.
	top.Hold("freshet:{s0}:meta")
	top.Failover("freshet:{s0}:meta")
	testbed.Eventually(t, func() error {
		a, err := reader.Read(t.Context(), everything, now)
		if err == nil {
			w.wantRecount(t, a, now)
		}
		return err
	})
}
