package normalised

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	mysqldriver "github.com/go-sql-driver/mysql"
	"golang.org/x/sync/errgroup"
)

// Plan says what the writers do.
type Plan struct {
	// Seed decides each writer's choices. How their transactions interleave is up to the server.
	Seed uint64
	// Writers is how many make changes to a few videos, and Pause is the mean time between two changes by one of them.
	Writers int
	Pause   time.Duration
	// WidePause is the same for the one further writer, whose changes affect thousands of videos.
	WidePause time.Duration
	// SlowAfter, unless it is 0, is when the pauses begin to grow, by their first length every second. A test that
	// waits for Freshet while the writers run then ends even on a machine that cannot keep up with them.
	SlowAfter time.Duration
	// Reloads lets that writer delete tags and shows too. Under a query or a view, Freshet cannot trace these cascades and reloads
	// the whole catalogue, which also repairs any change that it lost before. So check the index after a plan without them too.
	Reloads bool
}

// Tally counts, by kind, the transactions that changed rows.
type Tally map[string]int

// Total adds up the kinds.
func (t Tally) Total() (sum int) {
	for _, n := range t {
		sum += n
	}
	return sum
}

// Write changes the catalogue until stop is closed and every kind of change has been made, or else until ctx ends.
// It carries on through deadlocks, conflicts and lost connections. No transaction is open when it returns.
func (c *Catalogue) Write(ctx context.Context, p Plan, stop <-chan struct{}) (Tally, error) {
	narrow, wide, deletes := narrow, wide, []change{deleteTag, deleteShow}
	if c.form == Table {
		narrow = slices.Concat(narrow, deletes)
	} else if p.Reloads {
		wide = slices.Concat(wide, deletes)
	}
	var mu sync.Mutex
	tally, began := Tally{}, time.Now()
	complete := func() bool {
		mu.Lock()
		defer mu.Unlock()
		return len(tally) == len(narrow)+len(wide)
	}
	// rest reports whether to go on.
	rest := func(ctx context.Context, pause time.Duration) bool {
		if over := time.Since(began) - p.SlowAfter; p.SlowAfter > 0 && over > 0 && complete() {
			pause *= 1 + over/time.Second
		}
		next := time.After(pause)
		for stop := stop; ; stop = nil {
			select {
			case <-ctx.Done():
				return false
			case <-next:
				return true
			case <-stop:
				if complete() {
					return false
				}
			}
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	for n := range p.Writers + 1 {
		w, changes, pause := c.newWriter(p.Seed, 1+n), narrow, p.Pause
		if n == p.Writers {
			changes, pause = wide, p.WidePause
		}
		group.Go(func() error {
			for {
				for _, change := range w.shuffled(changes) {
					if !rest(ctx, time.Duration(w.Int64N(2*int64(pause)))) {
						return nil
					}
					changed, err := w.transact(context.WithoutCancel(ctx), change.make)
					if err != nil && !passing(err) {
						return fmt.Errorf("%s: %w", change.name, err)
					}
					if changed {
						mu.Lock()
						tally[change.name]++
						mu.Unlock()
					}
				}
			}
		})
	}
	err := group.Wait()
	return tally, err
}

// passing reports whether an error comes from another writer or from a fault of the server, and not from a wrong statement.
func passing(err error) bool {
	const shuttingDown, duplicate, lockTimeout, deadlock, noParent = 1053, 1062, 1205, 1213, 1452
	refusal, answered := errors.AsType[*mysqldriver.MySQLError](err)
	return !answered || slices.Contains([]uint16{shuttingDown, duplicate, lockTimeout, deadlock, noParent}, refusal.Number)
}

// errNoRow ends a transaction that found no row to change, or no free key.
var errNoRow = errors.New("no suitable row")

// writer makes one transaction at a time.
type writer struct {
	*Catalogue
	*rand.Rand
	transaction
}

// transaction keeps its first error, after which its statements do nothing.
type transaction struct {
	tx                *sql.Tx
	err               error
	changed, rollBack bool
}

func (c *Catalogue) newWriter(seed uint64, number int) *writer {
	return &writer{Catalogue: c, Rand: rand.New(rand.NewPCG(seed, uint64(number)))}
}

func (w *writer) shuffled(changes []change) (round []change) {
	for _, c := range changes {
		round = append(round, slices.Repeat([]change{c}, c.weight)...)
	}
	w.Shuffle(len(round), func(i, j int) { round[i], round[j] = round[j], round[i] })
	return round
}

// transact runs statements in a transaction, and reports whether it changed rows and ended as they meant it to.
func (w *writer) transact(ctx context.Context, statements func(*writer)) (changed bool, err error) {
	tx, err := w.db.BeginTx(ctx, nil)
	if err != nil {
		return false, err
	}
	w.transaction = transaction{tx: tx}
	statements(w)
	if w.err != nil || w.rollBack {
		err = errors.Join(w.err, tx.Rollback())
	} else {
		err = tx.Commit()
	}
	return w.changed && err == nil, err
}

func (t *transaction) exec(statement string, args ...any) {
	if t.err != nil {
		return
	}
	result, err := t.tx.Exec(statement, args...)
	var rows int64
	if err == nil {
		rows, err = result.RowsAffected()
	}
	t.err, t.changed = err, t.changed || rows > 0
}

func (t *transaction) scan(value any, statement string, args ...any) {
	if t.err == nil {
		t.err = t.tx.QueryRow(statement, args...).Scan(value)
	}
}

// read returns the number that a query selects. If there is none, the transaction fails.
func (t *transaction) read(statement string, args ...any) (n int) {
	t.scan(&n, statement, args...)
	return n
}

// idOf locks a video's row, and returns its id.
func (t *transaction) idOf(key int) (id string) {
	t.scan(&id, "SELECT public_id FROM video WHERE id = ? FOR UPDATE", key)
	return id
}

// between returns the first key of a table in a range.
func (t *transaction) between(table string, from, below int) int {
	return t.read("SELECT id FROM "+table+" WHERE id >= ? AND id < ? ORDER BY id LIMIT 1", from, below)
}

// used returns the key of an ordinary row.
func (w *writer) used(c column) int {
	bound := w.size.bound(c)
	return w.read("SELECT COALESCE(MIN(id), (SELECT MIN(id) FROM "+c.table+")) FROM "+c.table+" WHERE id >= ? AND id < ?", w.IntN(bound), bound)
}

// parent is used, but sometimes chooses the prolific author or that author's tag or show.
func (w *writer) parent(c column) int {
	if w.IntN(10) == 0 {
		return prolific
	}
	return w.used(c)
}

// video returns a video's key. Some choices are among the first few videos, so that writers race for them,
// and some among the prolific author's, so that they race with the wide changes.
func (w *writer) video() int {
	switch n := w.IntN(10); {
	case n == 0:
		return w.between("video", w.IntN(10), prolific)
	case n < 3:
		return w.between("video", prolific+w.IntN(w.size.Prolific), Reserved)
	}
	return w.used(videoKey)
}

// free returns an ordinary value that no row has. It gives up after a few tries. Most plans delete no tags
// and no shows, so their keys run out, and the last try for one of those is beyond the usual bound.
func (w *writer) free(c column) int {
	const tries = 6
	for try := 1; try <= tries; try++ {
		n := w.IntN(w.size.bound(c))
		if try == tries && (c == tagKey || c == showKey) {
			n = w.IntN(prolific)
		}
		if w.read("SELECT COUNT(*) FROM "+c.table+" WHERE "+c.name+" = ?", fmt.Sprint(n)) == 0 {
			return n
		}
	}
	w.err = errors.Join(w.err, errNoRow)
	return 0
}
