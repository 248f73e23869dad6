package features_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/sinks/topics/deltas"
)

// erasable is a running deployment with one shard and one video.
type erasable struct {
	*testbed.Deployment
	t   *testing.T
	log *kafka.Log
}

func startErasable(t *testing.T, of string, workers ...string) erasable {
	d := testbed.Deploy(t, map[string]string{"kafka.shards": "1", "kafka.event_partitions": "1", "stats.of": of})
	d.Spawn(append([]string{"run"}, workers...)...)
	testbed.Eventually(t, func() error { return d.TryGet("/v1/users/u/history", new(any)) })
	d.Post("/v1/videos", `{"id":"v","author_id":"a","tags":["food"]}`)
	return erasable{d, t, d.Log()}
}

func (e erasable) click(user string, at time.Time) {
	e.Post("/v1/events", fmt.Sprintf(`{"ts":%d,"user_id":%q,"video_id":"v","type":"click"}`, at.UnixMilli(), user))
}

func (e erasable) importFor(user string) {
	key := deltas.ImportKey(video.ImportedUserKind, user, time.Now().UnixMilli(), []byte(`{"age":30}`))
	testbed.Check(e.t, e.log.Produce(e.t.Context(), deltas.Command(e.log.Topics.Deltas, 0, 0, nil, key)))
}

func (e erasable) must(method, path, body string) {
	e.t.Helper()
	if code, reply := e.Do(method, path, body); code != 200 {
		e.t.Fatalf("%s %s: %d %s", method, path, code, reply)
	}
}

// await waits until a user's clicks, tags and features print as wanted.
func (e erasable) await(user, want string) {
	e.t.Helper()
	testbed.Eventually(e.t, func() error {
		var u struct {
			Stats          map[string]map[string]int
			Tags, Features any
		}
		err := e.TryGet("/v1/users/"+user, &u)
		if got := fmt.Sprint(u.Stats["7d"]["click"], u.Tags, u.Features); err == nil && got != want {
			return fmt.Errorf("%s has %s, want %s", user, got, want)
		}
		return err
	})
}

func TestBothRoutesEraseAUsersFigures(t *testing.T) {
	t.Parallel()
	e, before := startErasable(t, "user", "aggregate", "stats", "serve"), time.Now()
	routes := map[string]string{"first": "", "second": "/history"}
	for _, user := range []string{"first", "second", "kept"} {
		e.click(user, before)
		e.importFor(user)
		e.must("PUT", "/v1/users/"+user+"/history/v", `{"position_ms":5}`)
	}
	const whole = "1 [map[name:food weight:1]] map[age:30]"
	for user, route := range routes {
		e.await(user, whole)
		e.must("DELETE", "/v1/users/"+user+route, "")
		e.await(user, "0 [] map[]")
		if code, _ := e.Do("GET", "/v1/users/"+user+"/history/v", ""); code != 404 {
			t.Errorf("the position of %s gives %d", user, code)
		}
		e.click(user, before) // this one is late, and stays erased
		e.click(user, time.Now())
	}
	for user := range routes {
		e.await(user, "1 [map[name:food weight:1]] map[]")
	}
	e.await("kept", whole)
	if code, _ := e.Do("DELETE", "/v1/users/kept?only=history", ""); code != 400 {
		t.Errorf("an erasure with a parameter gives %d", code)
	}
}

func TestAnErasureIsSentOnlyToAShardWithFeatures(t *testing.T) {
	t.Parallel()
	e := startErasable(t, "video", "serve")
	stats := e.Spawn("run", "stats", "--listen", testbed.FreeAddr(t))
	e.await("u", "0 <nil> map[]")
	e.must("DELETE", "/v1/users/u", "")
	e.must("DELETE", "/v1/users/u/history", "")
	testbed.Check(t, e.log.Scan(t.Context(), kafka.Partition{Topic: e.log.Topics.Deltas}, func(record *kgo.Record) error {
		if deltas.HasFeatures(record.Value) {
			return fmt.Errorf("the first release cannot read the delta %q", record.Value)
		}
		return nil
	}))

	// The first imports are still waiting in the log when one of their users is erased.
	testbed.Check(t, stats.Stop())
	e.importFor("erased")
	e.importFor("u")
	e.must("DELETE", "/v1/users/erased", "")
	e.importFor("last")
	e.Spawn("run", "stats", "--listen", testbed.FreeAddr(t))
	e.await("last", "0 <nil> map[age:30]")
	e.await("erased", "0 <nil> map[]")
	e.await("u", "0 <nil> map[age:30]")
	e.must("DELETE", "/v1/users/u/history", "")
	e.await("u", "0 <nil> map[]")
}
