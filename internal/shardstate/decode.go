package shardstate

import (
	"fmt"

	"freshet/internal/shardstate/viewers"
	"freshet/internal/video"
	"freshet/internal/wire"
	"freshet/sinks/shard"
)

// Decode checks that any stored value is readable. It reads a row or a video.Stats into e, as Entry.DecodePart does.
func Decode(e *shard.Entry, head *shard.Head, part shard.Part, key string, data []byte) (nextExpiry int64, err error) {
	switch kind := video.KindOf(key); {
	case part == shard.RowsPart || kind.HoldsStats():
		return e.DecodePart(head, part, key, data)
	case kind == video.ViewersKind:
		_, err = viewers.Decode("", data)
	case kind == video.SketchKind:
		err = viewers.Check(data)
	case kind == video.ImportedVideoKind || kind == video.ImportedAuthorKind || kind == video.ImportedUserKind:
		_, err = video.ImportedJSON(data)
	default:
		err = fmt.Errorf("a key among the statistics: %w", wire.ErrMalformed)
	}
	return 0, err
}
