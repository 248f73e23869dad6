//go:build servers

package verify_test

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"freshet/internal/testing/testbed"
)

func TestRowsThatTheBinlogMissedAreFoundAndRepaired(t *testing.T) {
	t.Parallel()
	db := testbed.MySQL(t)
	for id := range videos {
		db.Exec("INSERT INTO videos (id, author_id, title) VALUES (?, 'a', 'first')", id)
	}
	db.Exec("INSERT INTO videos (id, author_id) VALUES ('bad', ''); UPDATE videos SET duration_ms = -1 WHERE id = '4'")
	d := testbed.Deploy(t, map[string]string{"mysql.dsn": db.Settings.DSN})
	d.Heavy = true
	d.Start()
	d.Wait()
	db.Exec(`SET sql_log_bin = 0;
		UPDATE videos SET author_id = 'b' WHERE id = '1';
		DELETE FROM videos WHERE id = '2';
		UPDATE videos SET enabled = 2 WHERE id = '3';
		INSERT INTO videos (id, author_id) VALUES ('new', 'a');
		SET sql_log_bin = 1`)
	findsAndRepairs(t, d, map[string]string{"1": "redis stale", "2": "redis extra", "3": "redis extra", "new": "redis missing"})
	p := d.Parts()
	documents := p.Documents(p.Serving())
	if len(documents) != videos-1 || documents["1"].Routing != "b" || documents["new"].ID == "" || documents["2"].ID != "" {
		t.Errorf("after the repair the index has %d documents, and 1 is %s", len(documents), documents["1"].Body)
	}
	if out := d.Run("verify"); !strings.Contains(out, "2 rows cannot be videos") {
		t.Errorf("verify does not mention the bad rows:\n%s", out)
	}

	noAlarmDuring(t, d, func(r *rand.Rand) {
		db.Exec(`UPDATE videos SET enabled = NOT enabled WHERE id = ?; DELETE FROM videos WHERE id = ?;
			REPLACE INTO videos (id, author_id) VALUES (?, ?)`, strconv.Itoa(r.IntN(4)), strconv.Itoa(r.IntN(videos)), r.IntN(videos), r.IntN(4))
	})
}
