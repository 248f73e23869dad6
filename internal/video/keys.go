package video

import (
	"encoding/binary"
	"fmt"

	"freshet/internal/wire"
)

// keyMark starts every Key but a video's. No id starts with it, since ids are UTF-8.
const keyMark = 0xFF

// KeyKind says what a Key names. The numbers are stored.
type KeyKind byte

// The kinds. Where one has a Detail in a pane, the stored value that the pane goes to has the same key without it.
const (
	// VideoKind is a video's Stats, or a pane of its counts. The key is just the video's id.
	VideoKind KeyKind = 0
	// SegmentKind is a pane of a video's counts in the segment that Detail names.
	SegmentKind KeyKind = 'd'
	// ViewersKind is a video's sketches, or a pane that adds a viewer to them. Detail is the hash of the user's id.
	ViewersKind KeyKind = 'w'
	// SketchKind is the sketch of one bucket, where that is too large to be stored with the others, or a pane in which a recount replaces a sketch.
	SketchKind KeyKind = 's'
	// AuthorKind is the Stats of an author's videos in one shard. It is not found by its id: any shard may have one.
	AuthorKind KeyKind = 'a'
	// UserKind is a user's Stats, or a pane of their counts. Detail is a Stamp.
	UserKind KeyKind = 'u'
	// TasteKind is a pane for a user's Taste. Detail is a Stamp of the video's id.
	TasteKind KeyKind = 't'
	// EraseKind is a pane that erases a user. Detail is a Stamp.
	EraseKind KeyKind = 'e'
	// MissedKind is a pane which says that an option, whose id is the ID, lacks events. Detail is a Stamp, here of the first minute that lacks none.
	MissedKind KeyKind = 'm'
	// These are the features imported for a video, an author or a user, or a pane that sets some. Detail is a Stamp of a JSON object.
	ImportedVideoKind  KeyKind = 'V'
	ImportedAuthorKind KeyKind = 'A'
	ImportedUserKind   KeyKind = 'U'
)

// Key names a pane, or a value among a shard's statistics. All that has the same ID goes to the same shard.
type Key struct {
	Kind   KeyKind
	ID     []byte
	Detail []byte
}

// KeyOf returns the encoded key, with no detail, of an id.
func KeyOf(kind KeyKind, id string) string {
	if kind == VideoKind {
		return id
	}
	var b [64]byte
	return string(wire.AppendBytes(append(b[:0], keyMark, byte(kind)), id))
}

// Append encodes the key. Anything that is appended after it becomes part of its Detail.
func (k Key) Append(b []byte) []byte {
	if k.Kind == VideoKind {
		return append(b, k.ID...)
	}
	return append(wire.AppendBytes(append(b, keyMark, byte(k.Kind)), k.ID), k.Detail...)
}

// KindOf returns the kind of an encoded key.
func KindOf[T ~string | ~[]byte](key T) KeyKind {
	if len(key) < 3 || key[0] != keyMark {
		return VideoKind
	}
	return KeyKind(key[1])
}

// ParseKey reads an encoded key, which the result aliases. A malformed one has no ID.
func ParseKey(key []byte) Key {
	kind := KindOf(key)
	if kind == VideoKind {
		return Key{ID: key}
	}
	n, size := binary.Uvarint(key[2:])
	if size <= 0 || n > uint64(len(key)-2-size) {
		return Key{Kind: kind}
	}
	rest := key[2+size:]
	return Key{kind, rest[:n:n], rest[n:]}
}

// Describe names the value of an encoded key for a message, such as `user "7"`.
func Describe(key string) string {
	k := ParseKey([]byte(key))
	what := map[KeyKind]string{
		VideoKind: "video", AuthorKind: "author", UserKind: "user", ViewersKind: "the viewers of video", SketchKind: "the viewers of video",
		ImportedVideoKind: "the features of video", ImportedAuthorKind: "the features of author", ImportedUserKind: "the features of user",
	}
	return fmt.Sprintf("%s %q", what[k.Kind], k.ID)
}

// HoldsStats reports whether a stored value of this kind is a Stats.
func (k KeyKind) HoldsStats() bool { return k == VideoKind || k == AuthorKind || k == UserKind }

// AppendStamp starts a Detail with a time in epoch milliseconds. A pane of a user is ignored if they were erased at or after that time.
func AppendStamp(b []byte, at int64) []byte { return wire.AppendUint(b, at) }

// Stamp splits a Detail into what AppendStamp wrote and the rest. It returns 0 for a malformed one.
func (k Key) Stamp() (at int64, rest []byte) {
	n, size := binary.Uvarint(k.Detail)
	return int64(n), k.Detail[max(0, size):]
}
