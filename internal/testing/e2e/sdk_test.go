package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/internal/testing/testbed"
)

// message is one call of an analytics SDK.
type message struct {
	id, name string
	at       time.Time
	// videos has several only in a list of impressions.
	videos    []string
	watchedMS int64
}

// events is how many events the status must count for the message.
func (m message) events() int64 { return int64(max(1, len(m.videos))) }

var shanghai = time.FixedZone("", 8*60*60)

// MarshalJSON writes a time without its zone, and properties as JSON inside a string, with play time in seconds.
func (m message) MarshalJSON() ([]byte, error) {
	properties := map[string]any{}
	if m.name == "Videos Shown" {
		properties["ids"] = m.videos
	} else if len(m.videos) > 0 {
		properties["ids"] = m.videos[0]
	}
	if m.watchedMS > 0 {
		properties["watched"] = json.Number(fmt.Sprintf("%d.%03d", m.watchedMS/1000, m.watchedMS%1000))
	}
	text, err := json.Marshal(properties)
	return fmt.Appendf(nil, `{"messageId":%q,"event":%q,"timestamp":%q,"properties":%q}`,
		m.id, m.name, m.at.In(shanghai).Format("2006-01-02 15:04:05.000"), text), err
}

// upload is the batch of messages that one user's app sends as one record.
type upload struct {
	User    string    `json:"userId"`
	Bot     bool      `json:"isBot"`
	Batch   []message `json:"batch"`
	isRetry bool
}

// withRetries sends a tenth of the uploads again, anywhere later. Half of those come back as two smaller batches.
func withRetries(r *rand.Rand, uploads []upload) (all []upload) {
	due := make([][]upload, len(uploads))
	for i, u := range uploads {
		all = append(all, u)
		if r.IntN(10) == 0 {
			batches := [][]message{u.Batch}
			if half := len(u.Batch) / 2; half > 0 && r.IntN(2) == 0 {
				batches = [][]message{u.Batch[half:], u.Batch[:half]}
			}
			for _, batch := range batches {
				later := i + r.IntN(len(uploads)-i)
				due[later] = append(due[later], upload{u.User, u.Bot, batch, true})
			}
		}
		all = append(all, due[i]...)
	}
	return all
}

// sdkMapping reads uploads rightly. Its arguments are the topic, and whether that must be re-keyed.
const sdkMapping = `
events:
  topics: [%s]
  repeats: {rekey: %t}
  each: batch
  fields: {event_id: messageId, ts: timestamp, user_id: userId, video_id: properties.ids, type: event, play_ms: properties.watched}
  type_values: {Videos Shown: exposure, Video Tapped: click, Video Watched: play, Video Liked: like, Comment Posted: comment, Reply Posted: comment}
  ignore_types: [App Opened]
  play_unit: s
  time_zone: Asia/Shanghai
  attrs: {bot: isBot}
  drop_if: 'attrs.bot == true'
`

// sdkTopic is a user's topic of uploads, and the deployment that counts it.
type sdkTopic struct {
	*testbed.Deployment
	t    *testing.T
	log  *kafka.Log
	name string
	// keyed is set if each user's uploads share a partition. Otherwise they take turns.
	keyed    bool
	producer *kgo.Client
}

// newSDKTopic starts the API, which also holds the embedded backends, and creates the topic. It starts no worker.
func newSDKTopic(t *testing.T, d *testbed.Deployment, keyed bool) *sdkTopic {
	s := &sdkTopic{Deployment: d, t: t, name: d.Settings["kafka.prefix"] + "sdk", keyed: keyed}
	s.configure(s.mapping())
	d.Spawn("run", "serve")
	testbed.Eventually(t, func() error { return d.TryGet("/v1/status", new(any)) })
	s.log = d.Log()
	_, err := s.log.Admin().CreateTopic(t.Context(), 3, 1, nil, s.name)
	check(t, err)
	partitioner := kgo.RoundRobinPartitioner()
	if keyed {
		partitioner = kgo.StickyKeyPartitioner(nil)
	}
	s.producer, err = s.log.NewClient(kgo.RecordPartitioner(partitioner), kgo.DefaultProduceTopic(s.name))
	check(t, err)
	t.Cleanup(s.producer.Close)
	return s
}

func (s *sdkTopic) mapping() string { return fmt.Sprintf(sdkMapping, s.name, !s.keyed) }

// configure gives a file of settings to the commands that start from now on.
func (s *sdkTopic) configure(yaml string) {
	s.Settings["config"] = filepath.Join(s.t.TempDir(), "freshet.yaml")
	check(s.t, os.WriteFile(s.Settings["config"], []byte(yaml), 0o600))
}

func (s *sdkTopic) work(workers ...string) *testbed.Process {
	return s.Spawn(slices.Concat([]string{"run", "--listen", testbed.FreeAddr(s.t)}, workers)...)
}

func (s *sdkTopic) send(uploads ...upload) error {
	records := make([]*kgo.Record, len(uploads))
	for i, u := range uploads {
		value, err := json.Marshal(u)
		if err != nil {
			return err
		}
		records[i] = &kgo.Record{Value: value}
		if s.keyed {
			records[i].Key = []byte(u.User)
		}
	}
	return s.producer.ProduceSync(s.t.Context(), records...).FirstErr()
}
