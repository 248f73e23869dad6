package cache

import (
	"bytes"
	"testing"
	"time"

	"github.com/klauspost/compress/s2"

	"freshet/internal/video"
	"freshet/internal/wire"
	"freshet/sinks/index"
)

func seedEntry() []byte {
	return newEntry(validity{1, 2, 3, 4}, []index.Hit{{ID: "7", Source: []byte(`{"id":"7"}`)}, {ID: "8"}}, "").append(nil)
}

func FuzzEntry(f *testing.F) {
	f.Add(seedEntry())
	f.Add(newEntry(validity{}, []index.Hit{{ID: "7", Availability: video.Availability{From: -1, Until: 9}}}, "next").append(nil))
	f.Add(s2.Encode(nil, seedEntry()))
	f.Fuzz(func(t *testing.T, data []byte) {
		unpack(data)
		if e, err := decodeEntry(data); err == nil {
			if again := unpack(s2.Encode(nil, e.append(nil))); again == nil || again.validity != e.validity || again.ends != e.ends || !bytes.Equal(again.body, e.body) {
				t.Fatalf("%+v came back as %+v", e, again)
			}
		}
	})
}

// FuzzFile compresses its input itself, since few changes would get past the checksums.
func FuzzFile(f *testing.F) {
	c := &Cache{Parts: Parts{Settings: Defaults(), Now: func() time.Time { return time.Unix(1, 0) }}, scope: "s"}
	c.Settings.LocalBytes = 1000
	f.Add(append(wire.AppendBytes(wire.AppendBytes(nil, c.scope), append(make([]byte, len(key{})), seedEntry()...)), 0))
	f.Fuzz(func(t *testing.T, frames []byte) {
		file := bytes.NewBuffer(wire.AppendHeader(nil, fileFormat))
		w := s2.NewWriter(file, s2.WriterConcurrency(1), s2.WriterBlockSize(4<<10))
		_, _ = w.Write(frames) // a Buffer takes every write
		_ = w.Close()
		entries, err := c.readFrom(file)
		room := c.Settings.LocalBytes
		for _, e := range entries {
			room -= int(e.weight)
		}
		if err == nil && room < 0 {
			t.Fatalf("it loaded %d bytes too many", -room)
		}
	})
}
