package cassandra

import (
	"fmt"
	"slices"
	"testing"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
)

func TestRetriesWithTwoLocalNodesDown(t *testing.T) {
	for level, want := range map[string][]string{
		"local_quorum": {"east"}, "LOCAL_ONE": {"east"},
		"quorum": {"east", "west", "west", "west"}, "each_quorum": {"east", "west", "west", "west"},
	} {
		policy := routing(Settings{WriteConsistency: level}, "east")
		for n, dc := range []string{"east", "east", "east", "west", "west", "west"} {
			host, err := gocql.NewTestHostInfoFromRow(map[string]any{"data_center": dc, "peer": fmt.Sprint("127.0.0.", n+1)})
			if err != nil {
				t.Fatal(err)
			}
			policy.HostUp(host)
			if n < 2 {
				policy.HostDown(host)
			}
		}
		var tried []string
		next := policy.Pick(nil)
		for host := next(); host != nil; host = next() {
			tried = append(tried, host.Info().DataCenter())
		}
		if !slices.Equal(tried, want) {
			t.Errorf("at %s a request goes to %v, want %v", level, tried, want)
		}
	}
}
