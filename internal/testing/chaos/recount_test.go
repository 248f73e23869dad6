//go:build servers && chaos

package chaos

import (
	"encoding/json"
	"fmt"
	"time"
)

// spammed is the video that a bot clicks on before the faults begin. The workers count the bot, and the recounts take it out.
const spammed = "0"

var recountArgs = []string{"backfill", "--recount", "--since", "4d", "--events.drop_if", `user_id == "bot"`, "--json"}

func (l *load) spam() {
	for range 1000 {
		l.truth.tally(&l.truth.spam)
		l.produce(fmt.Appendf(nil, `{"ts":%d,"video_id":%q,"type":"click","user_id":"bot"}`, time.Now().UnixMilli(), spammed))
	}
	l.acknowledged(nil, l.producer.Flush(l.t.Context()))
}

// recount kills a recount after a while, and then runs one until it succeeds. That may change only the bot's
// video: any other change would repair, and so hide, something that the workers got wrong.
func recount(at, killAfter time.Duration) fault {
	return fault{at: at, name: "recount", lane: "jobs", certain: true, strike: func(c *cluster) error {
		doomed := c.d.Spawn(recountArgs...)
		time.Sleep(killAfter)
		doomed.Kill()
		var report struct {
			Largest []struct {
				Video string `json:"video_id"`
			}
		}
		out := c.runJob(recountArgs...)
		err := json.Unmarshal([]byte(out), &report)
		for _, change := range report.Largest {
			if change.Video != spammed {
				return fmt.Errorf("it changed counts that should have been right: %s", out)
			}
		}
		return err
	}}
}
