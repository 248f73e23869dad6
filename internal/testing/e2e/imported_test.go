package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"freshet/internal/testing/testbed"
	"freshet/sinks/topics/snapshot"
)

func TestImportedFeaturesSurviveTheLossOfRedis(t *testing.T) {
	t.Parallel()
	for from, every := range map[string]string{"the log": "24h", "a snapshot": "0s"} {
		t.Run("from "+from, func(t *testing.T) {
			t.Parallel()
			d := testbed.Deploy(t, map[string]string{"kafka.shards": "2", "stats.snapshot_every": every})
			d.Start()
			d.Post("/v1/videos", `{"id":"7","author_id":"7"}`)
			load := func(subject, text string) {
				file := filepath.Join(t.TempDir(), "features")
				check(t, os.WriteFile(file, []byte(text), 0o600))
				d.Run("import", "features", subject, file)
			}
			load("video", "id,quality,old,embedding\n7.0,0.50,x,\"[0.1, 0.2]\"\n")
			load("video", `{"id":7,"old":null,"big":9007199254740993}`)
			load("author", "id;verified\n7;TRUE\n")
			load("user", "id,zip\n7,007\n")
			compare := func() {
				t.Helper()
				d.Wait()
				for kind, want := range map[string]string{
					"videos": `{"big":9007199254740993,"embedding":[0.1,0.2],"quality":0.50}`, "authors": `{"verified":true}`, "users": `{"zip":"007"}`,
				} {
					var got struct{ Features json.RawMessage }
					d.Get("/v1/"+kind+"/7", &got)
					if string(got.Features) != want {
						t.Errorf("%s/7 has %s", kind, got.Features)
					}
				}
			}
			compare()
			if from == "a snapshot" {
				dropSavedDeltas(t, d.Parts())
			}
			check(t, d.Redis().FlushAll(t.Context()).Err())
			compare()

			// This is how a process of the first release lists itself.
			check(t, d.Redis().HSet(t.Context(), "freshet:fleet", "old",
				fmt.Sprintf(`{"id":"old","host":"h","pid":9,"workers":["serve"],"seen":%q}`, time.Now().Add(time.Hour).Format(time.RFC3339))).Err())
			if _, err := d.Try("import", "features", "user", "-"); !strings.Contains(fmt.Sprint(err), "process 9 on h is of the first release") {
				t.Errorf("beside the first release, the import gave %v", err)
			}
		})
	}
}

// dropSavedDeltas waits for a snapshot of each shard's deltas, and then deletes them.
func dropSavedDeltas(t *testing.T, p *testbed.Parts) {
	ends, err := p.Log.Ends(t.Context(), p.Log.Topics.Deltas)
	check(t, err)
	for partition, end := range ends {
		if end == 0 {
			continue
		}
		testbed.Eventually(t, func() error {
			m, err := snapshot.Of(p.Log, int(partition.Number)).Latest(t.Context(), p.LogID)
			if err == nil && (m == nil || m.Head.Offsets.Deltas < end) {
				err = errors.New("the deltas are not in a snapshot yet")
			}
			return err
		})
		check(t, p.Log.Drop(t.Context(), partition, end))
	}
}
