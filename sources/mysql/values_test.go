//go:build servers

package mysql_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/sources/mysql"
	"freshet/sources/videos"
)

func TestABadValueCostsItsFieldOrHidesTheVideo(t *testing.T) {
	mapping := videos.Mapping{
		Fields: videos.Fields{AvailableFrom: "starts", AvailableUntil: "ends"}, TimeZone: "America/Los_Angeles",
		Filterable: video.Filterable{"regions": video.Keyword, "age": video.Numeric},
	}
	onBoth(t, func(t *testing.T, d *testbed.Database) {
		// Under the second key, each changed video is looked up.
		for _, key := range []string{"id", "id, author_id"} {
			d.Exec(`DROP TABLE videos; CREATE TABLE videos (id INT, author_id INT DEFAULT 9, duration_ms INT, published_at DATE, enabled TINYINT,
				starts DATETIME, ends DATETIME, regions SET('JP', 'KR'), age VARCHAR(9), PRIMARY KEY (` + key + `))`)
			f := follow(t, d, mapping)
			d.Session(`SET sql_mode = ''; INSERT INTO videos (id) VALUES (1), (2), (3), (4), (5), (6);
				UPDATE videos SET duration_ms = -1, regions = 'JP,KR' WHERE id = 1;
				UPDATE videos SET published_at = '1999-00-00', duration_ms = 5 WHERE id = 2;
				UPDATE videos SET starts = '0000-00-00', ends = '9999-12-31 23:59:59' WHERE id = 3;
				UPDATE videos SET starts = '1999-00-00' WHERE id = 4;
				UPDATE videos SET age = 'adults' WHERE id = 5;
				UPDATE videos SET enabled = 2 WHERE id = 6;
				INSERT INTO videos (id, duration_ms) VALUES (7, -1)`)
			for path, rows := range map[string][]mysql.Row{"binlog": f.catchUp(), "dump": dump(t, f.source)} {
				letters := map[string]bool{}
				for _, row := range rows {
					if row.Fault() != nil && len(row.Raw) > 0 {
						_, rowKey, _ := strings.Cut(row.Origin, ".videos/")
						letters[rowKey[:1]+" "+strings.Fields(row.Fault().Error())[0]] = true
					}
				}
				const want = "[1 duration_ms 2 published_at 4 starts 5 attrs.age 6 enabled 7 duration_ms]"
				if got := fmt.Sprint(slices.Sorted(maps.Keys(letters))); got != want {
					t.Errorf("under the key %s, the %s reports %s", key, path, got)
				}
			}
			f.agrees(4)
			for id, want := range map[string]string{
				"1": `,"attrs":{"regions":["JP","KR"]}`, "2": `,"duration_ms":5`, "3": `,"available_until":"9999-12-31T23:59:59.999Z"`, "7": ``,
			} {
				if got := f.videos[id]; got != `{"id":"`+id+`","author_id":"9","enabled":true`+want+`}` {
					t.Errorf("video %s is %s", id, got)
				}
			}
		}
	})
}
