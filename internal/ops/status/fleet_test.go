package status_test

import (
	"fmt"
	"testing"
	"time"

	"freshet/internal/ops/status"
	"freshet/internal/testing/testbed"
)

func TestAReleasedProcessOnASlowClockHoldsTheUpgradeBack(t *testing.T) {
	where := testbed.Redis(t)
	client, ctx := testbed.Connect(t, where), t.Context()
	fleet := status.NewFleet(client, where.Prefix)
	for behind, want := range map[time.Duration]bool{0: false, 4 * time.Minute: false, 6 * time.Minute: true} {
		testbed.Check(t, client.HSet(ctx, where.Prefix+":fleet",
			"new", fmt.Sprintf(`{"heard":%q,"stats_format":3}`, time.Now().Format(time.RFC3339)),
			"old", fmt.Sprintf(`{"seen":%q}`, time.Now().Add(-behind).Format(time.RFC3339))).Err())
		_, err := fleet.List(ctx)
		testbed.Check(t, err)
		if got, err := fleet.Upgraded(ctx); got != want || err != nil {
			t.Errorf("with a process last seen %v ago, got %v and %v", behind, got, err)
		}
	}
}
