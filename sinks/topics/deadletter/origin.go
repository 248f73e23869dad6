package deadletter

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
)

// Origin names a Kafka record, or a part of one.
type Origin struct {
	kafka.Partition
	Offset int64
	// Place is empty for the whole record. Otherwise it starts with #, and says which of the record's events are meant.
	Place string
	// TopicID may be empty.
	TopicID string
}

// String returns topic/partition/offset, followed by the place, and by @ and the topic's id if that is given.
func (o Origin) String() string {
	text := fmt.Sprintf("%s/%d/%d%s", o.Topic, o.Number, o.Offset, o.Place)
	if o.TopicID != "" {
		text += "@" + o.TopicID
	}
	return text
}

// OriginOf names a whole Kafka record.
func OriginOf(r *kgo.Record, topicID string) string { return OriginIn(r, "", topicID).String() }

// OriginIn returns the origin of the events at a place in a Kafka record.
func OriginIn(r *kgo.Record, place, topicID string) Origin {
	return Origin{kafka.Partition{Topic: r.Topic, Number: r.Partition}, r.Offset, place, topicID}
}

// ParseOrigin reads what Origin.String wrote. It reports false for any other text, such as the origin of a row in MySQL.
func ParseOrigin(text string) (o Origin, ok bool) {
	record, topicID, _ := strings.Cut(text, "@")
	if i := strings.IndexByte(record, '#'); i >= 0 {
		record, o.Place = record[:i], record[i:]
	}
	topic, numbers, _ := strings.Cut(record, "/")
	partition, offset, _ := strings.Cut(numbers, "/")
	number, _ := strconv.ParseUint(partition, 10, 31)
	at, _ := strconv.ParseUint(offset, 10, 63)
	o.Topic, o.Number, o.Offset, o.TopicID = topic, int32(number), int64(at), topicID
	return o, strconv.FormatUint(number, 10) == partition && strconv.FormatUint(at, 10) == offset
}
