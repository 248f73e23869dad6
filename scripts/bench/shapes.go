package main

import (
	endian "encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"strconv"
	"strings"

	"freshet/internal/video"
)

// sdks are the clients that send events, with the share of users that each has, in twentieths. All use the canonical names
// for the fields that count. They differ in everything else. Each name in angle brackets is one of the fillers.
var sdks = []struct {
	share    int
	template string
}{
	// Android.
	{6, `{"ts":<ts>,"user_id":"<user>","video_id":"<video>","type":"<type>"<times><id>,"request_id":"<request>","page":"<page>","slot":<slot>,` +
		`"device":{"os":"android","app":"9.14.<patch>"}<autoplay>}`},
	// iOS sorts its keys and escapes slashes.
	{5, `{"app":"9.13.<patch>"<id>,"muted":<bool>,"page":"<page>"<times>,"request_id":"<request>"<source>,"ts":<ts>,"type":"<type>",` +
		`"user_id":"<user>","video_id":"<video>","visible":<fraction>}`},
	// The web.
	{4, `{"type":"<type>","video_id":"<video>"<times>,"user_id":"<user>","ts":<ts>,"page":"<page>"<query>,"referrer":<referrer>,` +
		`"experiments":[<experiments>],"request_id":"<request>"<id>}`},
	// A mini program.
	{2, `{"user_id":"<user>","ts":<ts>,"type":"<type>","video_id":"<video>"<id><times>,"page":"<page>",` +
		`"context":{"city":"<city>","geo":[<degrees>,<degrees>],"net":{"wifi":<bool>}},"tags":[<tags>]}`},
	// An old Android release writes ids as numbers where it can.
	{2, `{"ts":<ts>,"type":"<type>","user_id":<bare user>,"video_id":<bare video><times>,"request_id":"<request>","page":"<page>","slot":<slot>,` +
		`"campaign":null,"os":"android","app":"7.2.<patch>"<id>}`},
	// Televisions, through a gateway that puts spaces between tokens and escapes all that is not ASCII.
	{1, `{"video_id": "<video>", "user_id": "<user>", "type": "<type>", "ts": <ts><spaced>, "page": "<page>", "row": "<row>", ` +
		`"screen": {"width": 3840, "hdr": <bool>}, "volume": <fraction>}`},
}

// pages are where an event can happen.
var pages = []string{"home", "home", "follow", "search"}

func (e event) page() string { return pages[e.noise%4] }

// draft is an event while it is being written.
type draft struct {
	event
	json []byte
	// random starts from the event's noise, so an event that is sent again has the same bytes.
	random rand.PCG
}

func (d *draft) text(s string)      { d.json = append(d.json, s...) }
func (d *draft) number(n int64)     { d.json = strconv.AppendInt(d.json, n, 10) }
func (d *draft) below(n int) int64  { return int64(d.random.Uint64() % uint64(n)) }
func (d *draft) oneOf(of ...string) { d.text(of[d.below(len(of))]) }

// list writes up to most entries of an array.
func (d *draft) list(most int, entry func()) {
	for i := range d.below(most + 1) {
		if i > 0 {
			d.text(",")
		}
		entry()
	}
}

// bare writes an id without quotes, if it is a number that JavaScript can hold.
func (d *draft) bare(n int64) {
	if formOf(n) == shortID {
		d.number(n)
		return
	}
	d.json = append(appendID(append(d.json, '"'), n), '"')
}

// times writes the play time and the position, if the event has them.
func (d *draft) times(space string) {
	if d.kind == video.Play {
		d.text("," + space + `"play_ms":` + space)
		d.number(d.playMS)
	}
	if d.kind == video.Play || d.kind == heartbeat {
		d.text("," + space + `"position_ms":` + space)
		d.number(d.playMS)
	}
}

// messageID writes the event's id, if it has one.
func (d *draft) messageID(space string) {
	if d.id != [16]byte{} {
		d.text("," + space + `"message_id":` + space + `"`)
		d.json = append(appendUUID(d.json, d.id), '"')
	}
}

var fillers = map[string]func(*draft){
	"ts":         func(d *draft) { d.number(d.ts) },
	"user":       func(d *draft) { d.json = appendID(d.json, d.user) },
	"video":      func(d *draft) { d.json = appendID(d.json, d.video) },
	"bare user":  func(d *draft) { d.bare(d.user) },
	"bare video": func(d *draft) { d.bare(d.video) },
	"type":       func(d *draft) { d.text(d.typeName()) },
	"times":      func(d *draft) { d.times("") },
	"id":         func(d *draft) { d.messageID("") },
	"spaced":     func(d *draft) { d.times(" "); d.messageID(" ") },
	"page":       func(d *draft) { d.text(d.page()) },
	"request":    func(d *draft) { d.json = strconv.AppendUint(d.json, d.noise, 16) },
	"slot":       func(d *draft) { d.number(d.below(20)) },
	"patch":      func(d *draft) { d.number(d.user % 3) },
	"bool":       func(d *draft) { d.oneOf("true", "false") },
	"fraction":   func(d *draft) { d.json = strconv.AppendFloat(d.json, float64(d.below(101))/100, 'f', -1, 64) },
	"degrees":    func(d *draft) { d.json = strconv.AppendFloat(d.json, float64(d.below(18_000)-9000)/100, 'f', -1, 64) },
	"autoplay":   func(d *draft) { d.oneOf("", "", `,"autoplay":true`, `,"autoplay":false`) },
	"source":     func(d *draft) { d.oneOf("", "", "", "", "", "", `,"source":"push\/daily"`, `,"source":"share\/link"`) },
	"referrer":   func(d *draft) { d.oneOf("null", "null", `"https://example.com/"`, `"https://example.org/r/videos"`) },
	"city":       func(d *draft) { d.oneOf("北京", "上海", "深圳", "São Paulo", "Москва", "Jakarta") },
	"row":        func(d *draft) { d.oneOf("Trending", "Keep watching", `Com\u00e9dies`, `\u4eba\u6c17`) },
	"experiments": func(d *draft) {
		d.list(5, func() { d.number(100 + d.below(40)*37) })
	},
	"tags": func(d *draft) {
		d.list(3, func() { d.oneOf(`"food"`, `"pets"`, `"旅行"`, `"музыка"`) })
	},
	"query": func(d *draft) {
		if d.page() == "search" {
			d.text(`,"query":`)
			d.oneOf(`"cats"`, `"how to bake bread"`, `"crème brûlée"`, `"猫 おもしろ"`, `"dance 💃"`, `"\"let it be\" live"`)
		}
	},
}

// piece is some constant text of a template, and the filler that follows it, if any.
type piece struct {
	text string
	fill func(*draft)
}

// templates has each SDK's template once for each of its shares.
var templates = func() (all [][]piece) {
	for _, sdk := range sdks {
		var pieces []piece
		for rest := sdk.template; rest != ""; {
			var text, name string
			text, rest, _ = strings.Cut(rest, "<")
			name, rest, _ = strings.Cut(rest, ">")
			pieces = append(pieces, piece{text, fillers[name]})
		}
		for range sdk.share {
			all = append(all, pieces)
		}
	}
	return all
}()

// appendJSON appends the event as its user's SDK writes it.
func (e event) appendJSON(b []byte) []byte {
	d := &draft{event: e, json: b}
	d.random.Seed(e.noise, uint64(e.ts))
	for _, p := range templates[scramble(e.user)>>32%uint64(len(templates))] {
		d.text(p.text)
		if p.fill != nil {
			p.fill(d)
		}
	}
	return d.json
}

// The forms of an id. A tenth of videos and users have a snowflake of 19 digits, and a tenth a UUID of 36 characters.
const (
	shortID = iota
	snowflakeID
	uuidID
)

// plainBelow is the least number that can have a long id. KuaiRand's ids and the probes' are less, and so stay as they are.
const plainBelow = 100_000

func formOf(n int64) int {
	switch {
	case n >= plainBelow && n%10 == 1:
		return snowflakeID
	case n >= plainBelow && n%10 == 9:
		return uuidID
	}
	return shortID
}

// appendID appends the id of the video or the user with a given number.
func appendID(b []byte, n int64) []byte {
	switch formOf(n) {
	case snowflakeID:
		return strconv.AppendUint(b, 7e18+scramble(n)%1e18, 10)
	case uuidID:
		var id [16]byte
		endian.BigEndian.PutUint64(id[:], scramble(n))
		endian.BigEndian.PutUint64(id[8:], scramble(-n))
		return appendUUID(b, id)
	}
	return strconv.AppendInt(b, n, 10)
}

func idOf(n int64) string { return string(appendID(make([]byte, 0, 36), n)) }

func appendUUID(b []byte, id [16]byte) []byte {
	for _, part := range [...][]byte{id[:4], id[4:6], id[6:8], id[8:10]} {
		b = append(hex.AppendEncode(b, part), '-')
	}
	return hex.AppendEncode(b, id[10:])
}

// scramble returns bits that look random, and are always the same for a number.
func scramble(n int64) uint64 { return rand.NewPCG(uint64(n), uint64(n)).Uint64() }
