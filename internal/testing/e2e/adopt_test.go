//go:build servers

package e2e

import (
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"freshet/internal/testing/testbed"
)

// Clip n has the key n and the public id cn. Each reason to leave a clip out of the feed has a divisor of its own.
var theirCatalogue = `DROP TABLE videos;
CREATE TABLE creators (id INT PRIMARY KEY, handle VARCHAR(20), suspended_at DATETIME NULL);
CREATE TABLE clips (clip_id INT PRIMARY KEY, public_id VARCHAR(12) NOT NULL UNIQUE, creator_id INT NOT NULL, headline VARCHAR(80), state ENUM('draft', 'live') NOT NULL,
  go_live_at DATETIME NOT NULL, expires_at DATETIME NULL, deleted_at DATETIME NULL, lang CHAR(2), min_age TINYINT NOT NULL, FOREIGN KEY (creator_id) REFERENCES creators (id));
CREATE TABLE labels (id INT PRIMARY KEY, name VARCHAR(20));
CREATE TABLE clip_labels (clip_id INT, label_id INT, PRIMARY KEY (clip_id, label_id),
  FOREIGN KEY (clip_id) REFERENCES clips (clip_id) ON DELETE CASCADE, FOREIGN KEY (label_id) REFERENCES labels (id));
CREATE TABLE clip_markets (clip_id INT, market CHAR(2), PRIMARY KEY (clip_id, market), FOREIGN KEY (clip_id) REFERENCES clips (clip_id) ON DELETE CASCADE);
CREATE TABLE clip_likes (clip_id INT, user_id INT, PRIMARY KEY (clip_id, user_id), FOREIGN KEY (clip_id) REFERENCES clips (clip_id) ON DELETE CASCADE);
INSERT INTO creators SELECT n, CONCAT('creator ', n), IF(n % 7 = 0, '2020-01-01', NULL) FROM ` + testbed.Numbers(theirClips) + `;
INSERT INTO clips SELECT n, CONCAT('c', n), n, CONCAT('Clip ', n), IF(n % 11 = 0, 'draft', 'live'), UTC_TIMESTAMP() + INTERVAL IF(n % 13 = 0, 72, -1) HOUR,
  IF(n % 17 = 0, UTC_TIMESTAMP() - INTERVAL 1 MINUTE, NULL), IF(n % 19 = 0, '2020-01-01', NULL), IF(n % 5 = 0, 'en', 'ja'), IF(n % 3 = 0, 18, 0) FROM ` + testbed.Numbers(theirClips) + `;
INSERT INTO labels VALUES (1, 'food'), (2, 'spoilers');
INSERT INTO clip_labels SELECT clip_id, IF(clip_id % 23 = 0, 2, 1) FROM clips;
INSERT INTO clip_markets SELECT clip_id, 'US' FROM clips UNION ALL SELECT clip_id, 'JP' FROM clips WHERE clip_id % 2 = 1`

const theirClips = 60

func TestInitDoctorAndRunLeadToAFilteredFeed(t *testing.T) {
	t.Parallel()
	db := testbed.MySQL(t)
	db.Exec(theirCatalogue)
	d := testbed.Bare(t)
	d.Settings["mysql.dsn"], d.Settings["window.flush_every"], d.Settings["index.freshness"] = db.Reader(), "200ms", "1s"
	file := filepath.Join(t.TempDir(), "freshet.yaml")
	d.Run("init", "--yes", "-o", file)
	d.Settings["config"] = file
	if report := d.Run("doctor"); !strings.Contains(report, "follows "+db.Name+".creators") || strings.Contains(report, "clip_likes") {
		t.Errorf("doctor said:\n%s", report)
	}
	d.Start()
	d.Wait()

	var eligible, events []string
	for n := range theirClips {
		id := fmt.Sprint("c", n)
		events = append(events, event(time.Now(), id, "exposure"), event(time.Now(), id, "click"))
		if !slices.ContainsFunc([]int{2, 3, 5, 7, 11, 13, 17, 19, 23}, func(divisor int) bool { return n%divisor == 0 }) {
			eligible = append(eligible, id)
		}
	}
	d.Post("/v1/events", events...)
	d.Wait()
	filter := url.QueryEscape(`attrs.min_age < 18 && "JP" in attrs.markets && attrs.lang == "ja" && !("spoilers" in tags)`)
	differs := func(want []string) error {
		var feed struct{ Items []item }
		d.Get("/v1/users/newcomer/feed?limit=50&filter="+filter, &feed)
		var got []string
		for _, v := range feed.Items {
			got = append(got, v.ID)
		}
		if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			return fmt.Errorf("the feed has %v, want %v", got, want)
		}
		return nil
	}
	check(t, differs(eligible))

	// None of these touches the table of clips.
	db.Exec(`UPDATE creators SET suspended_at = NOW() WHERE id = 1; DELETE FROM clip_markets WHERE clip_id = 29 AND market = 'JP';
		INSERT INTO clip_labels VALUES (31, 2); INSERT INTO clip_markets VALUES (2, 'JP')`)
	d.Wait()
	eligible = append(slices.DeleteFunc(eligible, func(id string) bool { return id == "c1" || id == "c29" || id == "c31" }), "c2")
	testbed.Eventually(t, func() error { return differs(eligible) })
}
