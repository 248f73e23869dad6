package redisnodes_test

import (
	"encoding/json"
	"strings"
	"testing"

	"freshet/internal/ops/redisnodes"
	"freshet/internal/testing/testbed"
)

func survey(t *testing.T, d *testbed.Deployment) (reports map[string]redisnodes.Report) {
	t.Helper()
	testbed.Check(t, json.Unmarshal([]byte(d.Run("shards", "--json")), &reports))
	return reports
}

func fails(t *testing.T, d *testbed.Deployment, want string, args ...string) (stdout string) {
	t.Helper()
	stdout, err := d.Try(args...)
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%v gave %v, want %q", args, err, want)
	}
	return stdout
}

func TestEmbedded(t *testing.T) {
	d := testbed.Deploy(t, map[string]string{"redis.addrs": ""})
	fails(t, d, "not running", "shards")
	fails(t, d, "saves itself", "shards", "snapshot")
	fails(t, d, "--max-skew", "shards", "--max-skew", "0.5")
	fails(t, d, "no node of redis", "shards", "--redis.addrs", testbed.FreeAddr(t))
	d.Start()
	testbed.Check(t, d.Redis().Set(t.Context(), "key", 1, 0).Err())
	if nodes := survey(t, d)["redis"].Nodes; len(nodes) != 1 || nodes[0].Role != "embedded" || nodes[0].Keys == 0 {
		t.Errorf("got %+v", nodes)
	}
}
