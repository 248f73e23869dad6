package health

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func newTestBoard() (*Board, *strings.Builder) {
	var log strings.Builder
	return NewBoard(slog.New(slog.NewTextHandler(&log, nil))), &log
}

func TestWorkWithoutProgressIsStalled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		board, log := newTestBoard()
		busy, stuck := board.For("stats").About("0"), board.For("stats").About("1")
		defer busy.Watch()()
		stop, began := stuck.Watch(), time.Now()
		for range 3 {
			time.Sleep(StallAfter / 2)
			busy.Progress()
			board.Problems()
		}
		problems := board.Problems()
		if len(problems) != 1 || problems[0].Subject != "1" || !problems[0].Stalled || !problems[0].Since.Equal(began) {
			t.Fatalf("got %+v, want a stall of subject 1 since %v", problems, began)
		}
		if n := strings.Count(log.String(), "msg=stalled"); n != 1 {
			t.Errorf("the stall was logged %d times", n)
		}
		stuck.Progress()
		if problems := board.Problems(); len(problems) != 0 {
			t.Errorf("after progress: %+v", problems)
		}
		stop()
		time.Sleep(2 * StallAfter)
		busy.Progress()
		if problems := board.Problems(); len(problems) != 0 {
			t.Errorf("after the watch ended: %+v", problems)
		}
	})
}

func TestAStepThatOutlastsItsPatienceIsStalled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		board, _ := newTestBoard()
		done := board.For("capture").Await(2*time.Second, "no answer yet")
		time.Sleep(time.Second)
		if problems := board.Problems(); len(problems) != 0 {
			t.Errorf("too soon: %+v", problems)
		}
		time.Sleep(time.Second)
		if problems := board.Problems(); len(problems) != 1 || !problems[0].Stalled || problems[0].Reason != "no answer yet" {
			t.Errorf("got %+v, want a stall", problems)
		}
		done()
		if problems := board.Problems(); len(problems) != 0 {
			t.Errorf("after the step: %+v", problems)
		}
	})
}

func TestALoopThatKeepsStartingAgainIsStalledWithItsError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		board, _ := newTestBoard()
		r := board.For("aggregate").About("events/0")
		for range 4 {
			stop := r.Watch()
			time.Sleep(StallAfter / 4)
			r.Report(errors.New("the disk is on fire"))
			stop()
			time.Sleep(time.Second)
			r.Report(nil)
		}
		defer r.Watch()()
		if problems := board.Problems(); len(problems) != 1 || !strings.Contains(problems[0].Reason, "the disk is on fire") {
			t.Fatalf("got %+v", problems)
		}
	})
}

func TestAWarningIsLoggedOnceAndIsNoProblem(t *testing.T) {
	board, log := newTestBoard()
	for _, shard := range []string{"0", "1", "0"} {
		board.For("stats").About(shard).Warn(errors.New("cannot trim"))
	}
	if len(board.Warnings()) != 2 || len(board.Problems()) != 0 || strings.Count(log.String(), "cannot trim") != 1 {
		t.Fatalf("warnings %v, problems %v, log %q", board.Warnings(), board.Problems(), log)
	}
	board.For("stats").About("0").Warn(nil)
	if warnings := board.Warnings(); len(warnings) != 1 || warnings[0].Subject != "1" {
		t.Errorf("after clearing one: %v", warnings)
	}
}

func TestStoppingBackgroundWorkWaitsForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ended atomic.Int32
		loop := func(ctx context.Context) {
			<-ctx.Done()
			time.Sleep(time.Second)
			ended.Add(1)
		}
		stop := Background(t.Context(), loop, loop)
		time.Sleep(time.Hour)
		before := ended.Load()
		stop()
		if before != 0 || ended.Load() != 2 {
			t.Errorf("%d loops had ended before stop, and %d after it", before, ended.Load())
		}
	})
}

func TestTickWakesOnMultiplesOfItsPeriod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now() // the virtual clock starts at midnight
		time.Sleep(300 * time.Millisecond)
		for _, want := range []time.Duration{time.Second, 2 * time.Second} {
			if !Tick(t.Context(), time.Second) || time.Since(began) != want {
				t.Errorf("woke after %v, and should have after %v", time.Since(began), want)
			}
		}
	})
}
