package index_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"freshet/internal/health"
	"freshet/internal/testing/testbed"
	indexworker "freshet/pipelines/index"
	"freshet/sinks/index"
)

func answerAll(verdict index.Verdict, reason string) bulkFunc {
	return func(_ context.Context, _ index.Target, writes []index.Write) ([]index.Outcome, error) {
		return slices.Repeat([]index.Outcome{{Verdict: verdict, Reason: reason}}, len(writes)), nil
	}
}

// indexTroubles are the ways in which an index can fail, by the words that must reach the operator.
var indexTroubles = map[string]bulkFunc{
	"index_closed_exception": answerAll(index.Blocked, "index_closed_exception"),
	"429":                    answerAll(index.Throttled, "429 Too Many Requests"),
	"connection reset": func(context.Context, index.Target, []index.Write) ([]index.Outcome, error) {
		return nil, errors.New("connection reset")
	},
	"did not answer": func(ctx context.Context, _ index.Target, _ []index.Write) ([]index.Outcome, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	},
}

// withOldIndex lists a second index beside the serving one, as there is after a reindex.
type withOldIndex struct{ indexworker.Index }

func (x withOldIndex) Targets(ctx context.Context) ([]index.Target, error) {
	targets, err := x.Index.Targets(ctx)
	return append([]index.Target{{Name: "old", ID: "old"}}, targets...), err
}

// outdated lists an index that lacks a field, until it is rebuilt.
type outdated struct {
	indexworker.Index
	rebuilt *atomic.Bool
}

func (x outdated) Targets(ctx context.Context) ([]index.Target, error) {
	targets, err := x.Index.Targets(ctx)
	if !x.rebuilt.Load() {
		targets[0].Lacks = "attrs.language"
	}
	return targets, err
}

func TestADueReindexIsAWarningAndWritesGoOn(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, r *rig) {
		var rebuilt atomic.Bool
		r.engine.Index = outdated{r.model, &rebuilt}
		r.put("7")
		r.start(r.model.Bulk)
		r.wait()
		r.wantFound("7")
		if w := r.board.Warnings(); len(w) != 1 || !strings.Contains(w[0].Reason, "attrs.language. Run `freshet reindex`") || len(r.board.Problems()) > 0 {
			t.Errorf("the warnings are %+v, and the problems %+v", w, r.board.Problems())
		}
		rebuilt.Store(true)
		time.Sleep(2 * time.Second)
		if w := r.board.Warnings(); len(w) > 0 {
			t.Errorf("afterwards: %+v", w)
		}
	})
}

func TestAnIndexThatTakesNothingIsAStallWithACause(t *testing.T) {
	for cause, trouble := range indexTroubles {
		t.Run(cause, func(t *testing.T) {
			inVirtualTime(t, func(t *testing.T, r *rig) {
				r.put()
				var repaired atomic.Bool
				r.start(func(ctx context.Context, target index.Target, writes []index.Write) ([]index.Outcome, error) {
					if repaired.Load() {
						return r.model.Bulk(ctx, target, writes)
					}
					return trouble(ctx, target, writes)
				})
				r.wait()
				r.put("7")
				time.Sleep(25 * time.Second)
				problems := r.board.Problems()
				if len(problems) != 2 || !strings.Contains(problems[0].Reason, cause) || !problems[1].Stalled {
					t.Errorf("after 25 s the problems are %+v", problems)
				}
				repaired.Store(true)
				r.wait()
				time.Sleep(time.Second)
				if problems := r.board.Problems(); len(problems) > 0 {
					t.Errorf("afterwards: %+v", problems)
				}
			})
		})
	}
}

func TestWaitingByDesignIsNoStallOfTheIndex(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, r *rig) {
		r.worker.Settings.MinRate, r.worker.Settings.MaxRate = 0.01, 0.01
		r.start(r.model.Bulk)
		staysHealthy := func(while string) {
			time.Sleep(health.StallAfter + 3*time.Second)
			if problems := r.board.Problems(); len(problems) > 0 {
				t.Fatalf("while %s: %+v", while, problems)
			}
		}
		staysHealthy("stats has not built the shard")
		r.putMany(3)
		staysHealthy("the limiter allows nothing")
		if found := r.found(); len(found) == 3 {
			t.Errorf("the limiter held nothing back: %v", found)
		}
	})
}

func TestTroubleInTheOldIndexLeavesTheServingOneAlone(t *testing.T) {
	for cause, trouble := range indexTroubles {
		t.Run(cause, func(t *testing.T) {
			inVirtualTime(t, func(t *testing.T, r *rig) {
				r.put()
				r.engine.Index = withOldIndex{r.model}
				r.start(func(ctx context.Context, target index.Target, writes []index.Write) ([]index.Outcome, error) {
					if target.Serving {
						return r.model.Bulk(ctx, target, writes)
					}
					return trouble(ctx, target, writes)
				})
				r.wait()
				for n := range 23 {
					r.put(fmt.Sprint(n))
					time.Sleep(time.Second)
					if found := r.found(); len(found) != n+1 {
						t.Fatalf("a second after video %d was put, the serving index has %d", n, len(found))
					}
				}
				problems, warnings := r.board.Problems(), r.board.Warnings()
				if len(problems) > 0 || len(warnings) != 1 || warnings[0].Subject != "old" || !strings.Contains(warnings[0].Reason, cause) {
					t.Errorf("problems %+v, warnings %+v", problems, warnings)
				}
				if pace := r.pace(); pace.Cap != r.worker.Settings.MaxRate {
					t.Errorf("the serving index was slowed: %+v", pace)
				}
			})
		})
	}
}

func TestEveryBulkItemHasAnOutcome(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, r *rig) {
		r.put()
		var mu sync.Mutex
		tries := map[string][]time.Time{}
		r.start(func(ctx context.Context, target index.Target, writes []index.Write) (out []index.Outcome, _ error) {
			mu.Lock()
			defer mu.Unlock()
			for _, w := range writes {
				switch tries[w.ID] = append(tries[w.ID], time.Now()); {
				case w.ID == "0":
					out = append(out, index.Outcome{Verdict: index.Rejected, Reason: "400 cannot be parsed"})
				case w.ID == "1" && len(tries[w.ID]) < 6:
					out = append(out, index.Outcome{Verdict: index.Throttled, Reason: "429 too many requests"})
				default:
					written, _ := r.model.Bulk(ctx, target, []index.Write{w})
					out = append(out, written...)
				}
			}
			return out, nil
		})
		r.wait()
		r.putMany(3)
		r.wait()

		r.wantFound("1", "2")
		mu.Lock()
		defer mu.Unlock()
		if at := tries["1"]; len(tries["0"]) != 1 || len(tries["2"]) != 1 || at[5].Sub(at[4]) < 4*at[1].Sub(at[0]) {
			t.Errorf("tries: %v", tries)
		}
		if pace := r.pace(); pace.Cap >= r.worker.Settings.MaxRate || !strings.Contains(pace.Reason, "429") {
			t.Errorf("the limiter did not back off: %+v", pace)
		}
		for origin, letter := range testbed.Letters(t, r.log) {
			if !strings.HasSuffix(origin, "/0") || letter.Reason != "400 cannot be parsed" || !json.Valid(letter.Value) {
				t.Errorf("dead letter %s: %+v", origin, letter)
			}
		}
		if n := len(testbed.Letters(t, r.log)); n != 1 {
			t.Errorf("%d dead letters, want 1", n)
		}
	})
}

func TestADiskFullForMinutesIsWaitedOut(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, r *rig) {
		r.put()
		freed := time.Now().Add(2 * time.Minute)
		r.start(func(ctx context.Context, target index.Target, writes []index.Write) ([]index.Outcome, error) {
			if time.Now().Before(freed) {
				return slices.Repeat([]index.Outcome{{Verdict: index.Blocked, Reason: "the disk is full"}}, len(writes)), nil
			}
			return r.model.Bulk(ctx, target, writes)
		})
		r.putMany(2)
		time.Sleep(time.Until(freed) - time.Second)
		if problems := r.board.Problems(); !strings.Contains(fmt.Sprint(problems), "the disk is full") {
			t.Errorf("while the disk is full, the problems are %+v", problems)
		}
		r.wait()
		r.wantFound("0", "1")
		if problems, letters := r.board.Problems(), testbed.Letters(t, r.log); len(problems)+len(letters) > 0 {
			t.Errorf("afterwards: %v, %v", problems, letters)
		}
	})
}
