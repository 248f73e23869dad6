package kafka_test

import (
	"strings"
	"testing"

	"freshet/internal/health"
	"freshet/internal/kafka"
	"freshet/internal/testing/testbed"
)

func TestAChangedShardCountIsRefused(t *testing.T) {
	t.Parallel()
	s := testbed.Kafka(t)
	testbed.Log(t, s)
	s.Shards++
	log, err := kafka.Open(s)
	testbed.Check(t, err)
	defer log.Close()
	if _, err = log.Prepare(t.Context()); !health.IsPermanent(err) || !strings.Contains(err.Error(), "freshet restore") {
		t.Errorf("Prepare gave %v", err)
	}
}
