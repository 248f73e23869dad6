package workers

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/avro"

	"freshet/internal/testing/testbed"
	"freshet/pipelines/jobs/deadletters"
	"freshet/sources/events"
	"freshet/sources/registry"
)

func TestALookBackReadsAvroWhoseSchemaWasUnknownAtFirst(t *testing.T) {
	schema := testbed.Schema{Text: `{"type":"record","name":"Event","fields":[{"name":"ts","type":"long"},
		{"name":"video_id","type":"string"}, {"name":"type","type":"string"}, {"name":"mid","type":"string"}]}`}
	// The schema is registered before the second owner starts, or while it runs.
	for _, early := range []bool{true, false} {
		t.Run(fmt.Sprint("early=", early), func(t *testing.T) {
			r, mock := newRig(t), testbed.NewRegistry(t)
			r.mapping = events.Mapping{Fields: events.Fields{EventID: "mid"}}
			mock.Put(1, schema)
			mock.Start()
			open := func() *registry.Client {
				client, err := registry.Open(registry.Settings{
					URL: mock.URL, Username: testbed.RegistryUser, Password: testbed.RegistryPassword, Timeout: testbed.Patience,
				})
				check(t, err)
				return client
			}
			start := func() (stop func() error) {
				w := r.aggregator(r.log)
				w.Registry = open()
				return testbed.Go(t, w.Run)
			}
			play := func(schemaID int, id string) string {
				payload, err := avro.MustParse(schema.Text).Encode(map[string]any{"ts": r.now().UnixMilli(), "video_id": "7", "type": "play", "mid": id})
				check(t, err)
				return string(testbed.Frame(schemaID, payload...))
			}
			r.startStats()
			r.startIndex()
			stop := start()
			r.send(0, play(2, "a"), play(1, "b"))
			r.wait()
			check(t, stop())

			if !early {
				start()
				r.send(0, play(1, "b"))
				r.wait()
			}
			mock.Put(2, schema)
			if early {
				start()
			} else {
				time.Sleep(5 * time.Second) // for so long the worker believes that the schema is missing
			}
			r.send(0, play(2, "a"), play(1, "b"), play(2, "c"))
			r.wait()
			r.wantPlays("7", 2)
			_, err := deadletters.Replay{Letters: deadletters.Letters{Log: r.log, Topics: r.bothTopics(), Registry: open(), Counters: r.counters}, Now: r.now}.Run(r.patient())
			check(t, err)
			r.wait()
			r.wantPlays("7", 3)
		})
	}
}
