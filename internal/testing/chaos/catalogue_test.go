//go:build servers && chaos

package chaos

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"freshet/internal/health"
	"freshet/internal/testing/normalised"
)

// steady videos stay published while their tags and shows change, so every answer for their author must have them all.
const steady = 20

// The random writers leave these authors and their videos' rows alone.
var (
	steadyAuthor = strconv.Itoa(normalised.Reserved)
	probeAuthor  = strconv.Itoa(normalised.Reserved + 1)
	pulseAuthor  = strconv.Itoa(normalised.Reserved + 2)
)

// reserveVideos makes the first videos the steady ones, and adds one each for the probe and the pulse.
func (l *load) reserveVideos() {
	l.mysql.Exec("INSERT INTO author (id, name) VALUES (?, 'steady'), (?, 'probe'), (?, 'pulse')", steadyAuthor, probeAuthor, pulseAuthor)
	for id := range steady {
		l.mysql.Exec("UPDATE video SET id = ?, author_id = ?, opens_at = NULL, closes_at = NULL WHERE public_id = ?", normalised.Reserved+id, steadyAuthor, strconv.Itoa(id))
	}
	l.mysql.Exec("INSERT INTO video (id, public_id, author_id, title) VALUES (?, 'probe', ?, '0'), (?, 'pulse', ?, '0')",
		normalised.Reserved+steady, probeAuthor, normalised.Reserved+steady+1, pulseAuthor)
}

// catalogue runs the random writers. It records nothing, because the query shows what MySQL acknowledged.
// Cascades that cause a reload end when the reindex is due, since each would repair the changes lost before it.
func (l *load) catalogue(ctx context.Context) {
	write := func(n uint64, reloads bool, stop <-chan struct{}) {
		plan := normalised.Plan{Seed: *seed<<1 | n, Writers: 3, Pause: 100 * time.Millisecond, WidePause: min(15*time.Second, *lasting/30), Reloads: reloads}
		tally, err := l.tables.Write(l.t.Context(), plan, stop)
		if err != nil {
			l.t.Errorf("the catalogue's writers: %v", err)
		}
		l.transactions += tally.Total()
	}
	early, cancel := context.WithTimeout(ctx, reindexAt(*lasting))
	defer cancel()
	write(0, true, early.Done())
	write(1, false, ctx.Done())
}

// pulse gives capture input that the watcher can count on. A random change may affect no video.
func (l *load) pulse(ctx context.Context) {
	for n := int64(1); health.Sleep(ctx, 250*time.Millisecond); n++ {
		l.retitle("pulse", n)
	}
}

func (l *load) retitle(id string, n int64) {
	l.insist(func() error {
		began := time.Now()
		result, err := l.mysql.DB.ExecContext(l.t.Context(), "UPDATE video SET title = ? WHERE public_id = ?", fmt.Sprint(n), id)
		if err != nil {
			return err
		}
		rows, err := result.RowsAffected()
		if rows > 0 {
			l.changed.Store(began.UnixNano())
		}
		return err
	})
}
