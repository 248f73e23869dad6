package cassandra

import (
	"strings"
	"testing"
	"time"
)

// A process with the longest retention runs from before that reaches 2038 until 2038 itself.
func TestTheLimitOf2038DrawsNearer(t *testing.T) {
	s, first := Settings{Retention: maxRetention}, time.Date(2027, 6, 1, 0, 0, 0, 0, time.UTC)
	original, _, _ := s.expiryOf(first.UnixMilli(), first)
	if want := (expiry{first.Unix(), int64(maxRetention/time.Second) + hour}); original != want || s.CheckRetention(first) != nil {
		t.Fatalf("while the limit is out of reach: %+v, want %+v; %v", original, want, s.CheckRetention(first))
	}
	for now := first; now.Year() < 2038; now = now.Add(173 * time.Hour) {
		x, keep, err := s.expiryOf(now.UnixMilli(), now)
		end, wanted := x.from+x.ttl, now.Add(s.Retention).Unix()
		if err != nil || !keep || now.Unix()+x.ttl > lastExpiry || end > lastExpiry || end < min(wanted, lastExpiry) {
			t.Fatalf("at %v a new entry gets %+v, %v, %v", now, x, keep, err)
		}
		if end < wanted && s.CheckRetention(now) == nil {
			t.Fatalf("at %v the retention is cut short with no warning", now)
		}
		// A replay must tie with the original write or lose to it, never win by its expiry or its TTL.
		if x, keep, _ := s.expiryOf(first.UnixMilli(), now); keep && x != original && x.from+x.ttl >= original.from+original.ttl {
			t.Fatalf("at %v a replay gets %+v, which beats %+v", now, x, original)
		}
	}
	late := time.Unix(lastExpiry, 0)
	if _, _, err := s.expiryOf(late.UnixMilli(), late); err == nil || !strings.Contains(err.Error(), "0s") {
		t.Errorf("at the limit, a write gives %v", err)
	}
}
