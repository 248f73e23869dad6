package events

import (
	"encoding/json"
	"regexp"
	"strings"

	"freshet/internal/video"
)

// NewOwnersDecoder returns a Decoder for a reader that must know whose a bad event is. An item that
// is refused or ignored has its UserID and its TS too, if those can be read.
func NewOwnersDecoder(m Mapping, counters video.Counters) (*Decoder, error) {
	d, err := NewDecoder(m, counters)
	if err != nil {
		return nil, err
	}
	var keys []string
	for _, path := range Paths(d.userID.name) {
		keys = append(keys, regexp.QuoteMeta(path), regexp.QuoteMeta(path[strings.LastIndexByte(path, '.')+1:]))
	}
	d.owners, err = regexp.Compile(`"(?:` + strings.Join(keys, "|") + `)"\s*:\s*("(?:[^"\\]|\\.)+"|-?\d+)`)
	return d, err
}

// fillOwner reads the user and the time of the current event.
func (d *Decoder) fillOwner(e *Event) {
	e.UserID, _ = d.id(&d.userID, d.find(&d.userID))
	e.TS = 0
	if text, k := d.text(&d.ts); k != absent {
		if ts, err := d.time(text, k); err == nil {
			e.TS = ts
		}
	}
}

// UsersNamed returns the values that follow the name of the user's field in a record that is not valid JSON, such as one that
// was cut short. The Decoder must come from NewOwnersDecoder.
func (d *Decoder) UsersNamed(record []byte) (users []string) {
	for _, match := range d.owners.FindAllSubmatch(record, MaxEvents) {
		user := string(match[1])
		_ = json.Unmarshal(match[1], &user) // a number stays as it is written
		if video.CheckID("user_id", user) == nil {
			users = append(users, user)
		}
	}
	return users
}
