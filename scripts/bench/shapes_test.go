package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"testing"
)

func TestEventsHaveManyShapesAndSayWhatTheyShould(t *testing.T) {
	const n = 5000
	key := regexp.MustCompile(`"\w+":`)
	shapes, lengths, size := map[string]bool{}, map[string]int{}, 0
	for e := range traffic(n, 100_000, 1) {
		record := e.record("events", partitions)
		var got map[string]any
		reader := json.NewDecoder(bytes.NewReader(record.Value))
		reader.UseNumber()
		if err := reader.Decode(&got); err != nil {
			t.Fatalf("%s: %v", record.Value, err)
		}
		want := map[string]string{"ts": itoa(e.ts), "user_id": string(record.Key), "video_id": idOf(e.video), "type": e.typeName(), "page": e.page()}
		if e.typeName() == "play" {
			want["play_ms"] = itoa(e.playMS)
		}
		for name, value := range want {
			if fmt.Sprint(got[name]) != value {
				t.Fatalf("%s should have %s as its %s", record.Value, value, name)
			}
		}
		shapes[string(bytes.Join(key.FindAll(record.Value, -1), nil))] = true
		lengths["video "+itoa(len(want["video_id"]))]++
		lengths["user "+itoa(len(want["user_id"]))]++
		size += len(record.Value)
	}
	t.Logf("%d sequences of keys, %d bytes on average, and these lengths of ids: %v", len(shapes), size/n, lengths)
	if len(shapes) < 24 || size/n < 180 || size/n > 220 || min(lengths["video 19"], lengths["video 36"], lengths["user 19"], lengths["user 36"]) < n/20 {
		t.Error("that is not the input that docs/performance.md describes")
	}
}
