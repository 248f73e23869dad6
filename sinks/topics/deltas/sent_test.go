package deltas

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"

	"freshet/internal/video"
	"freshet/window"
)

// Batches are sent, repeated and lost at random, and now and then a shard forgets its account as the first release does.
func TestAShardKnowsWhatItLacks(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 1))
		shards := 1 + random.IntN(6)
		sent := Sent{From: 5, Totals: make(Totals, 1+random.IntN(shards))}
		shared, lossy, forgetful := len(sent.Totals) < shards, seed%2 == 0, seed%3 == 0
		received, lost := make([]video.Received, shards), make([]int64, shards)
		for batch := range int64(12) {
			panes := window.New(video.Builtin)
			for range []int{0, 1, 3, 3 * panesPerDelta}[random.IntN(4)] {
				panes.Add(fmt.Append(nil, random.IntN(1<<20)), 0, []int64{0, 1, int64(random.IntN(3)), 0, 0, 5000})
			}
			header := Header{Source: "s", SequenceID: video.SequenceID{Start: 5 + batch, End: 6 + batch}, Clock: 1, Counters: video.BuiltinCounters()}
			records, next := sent.Encode("", shards, header, panes)
			withoutTotals, _ := Sent{}.Encode("", shards, header, panes)
			for i, plain := range withoutTotals {
				if string(plain.Value) != string(records[i].Value) {
					t.Fatalf("seed %d: the totals changed a delta's value", seed)
				}
			}
			sent = next
			for _, record := range records {
				d, err := Decode(record.Value)
				if err != nil {
					t.Fatal(err)
				}
				r := &received[record.Partition]
				if lossy && random.IntN(8) == 0 || !d.SequenceID.Follows(r.SequenceID) {
					for _, pane := range d.Panes {
						lost[record.Partition] += video.Events(pane.Counts)
					}
					continue
				}
				*r = r.Next(d.SequenceID, SpanOf(record), d.Clock, video.Week)
				if forgetful && random.IntN(10) == 0 {
					r.Account = video.Account{}
				}
			}
		}
		for n, r := range received {
			tail, known := r.Lacks(sent.From, sent.To(n))
			got, unchecked := r.Account.Lost.Counts+tail, !known || r.Account.Unchecked > 0
			if got > 0 && !lossy || got > lost[n] && !shared || got < lost[n] && !unchecked || unchecked && !forgetful {
				t.Errorf("seed %d: shard %d lost %d, and knows of %d: %+v", seed, n, lost[n], got, r)
			}
		}
	}
}

func TestTotalsKeepTheirStoredForm(t *testing.T) {
	const text = `{"from":7,"since":1650812741436,"clock":27513545,"totals":"AKwCgICAgIAg"}`
	want, got := Sent{From: 7, Since: 1650812741436, Clock: 27513545, Totals: Totals{0, 300, 1 << 40}}, Sent{}
	if written, err := json.Marshal(want); err != nil || string(written) != text {
		t.Errorf("they are written as %s: %v", written, err)
	}
	if err := json.Unmarshal([]byte(text), &got); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("they read as %+v: %v", got, err)
	}
}

func TestASpanKeepsItsStoredForm(t *testing.T) {
	panes := window.New(video.Builtin)
	panes.Add([]byte("7"), 0, []int64{0, 1, 2, 0, 0, 5000})
	records, _ := Sent{From: 7, Totals: Totals{300}}.Encode("", 1, Header{Counters: video.BuiltinCounters()}, panes)
	if h := records[0].Headers[0]; h.Key != "sent" || string(h.Value) != "\xf5\x01\x07\xac\x02\xaf\x02" {
		t.Errorf("the header is %q", h)
	}
	if got := SpanOf(records[0]); got != (video.Span{From: 7, Before: 300, After: 303}) {
		t.Errorf("it reads as %+v", got)
	}
}
