package events_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"freshet/internal/video"
	"freshet/internal/wire"
	"freshet/sources/dates"
	"freshet/sources/events"
)

// This file is the decoder's rules again, written plainly with encoding/json and a map.

var (
	errRefused = errors.New("refused")

	numberText     = regexp.MustCompile(`^-?\d+(\.\d+)?([eE][-+]?\d+)?$`)
	timeText       = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)[Tt ](\d\d:\d\d):(\d\d)(\.\d+)?( UTC| ?[Zz]| ?([-+](?:[01]\d|2[0-3]))(?::?([0-5]\d))?)?$`)
	spreadsheet    = regexp.MustCompile(`^[1-9](?:[.,](\d+))?[eE](\+?)(\d\d)$`)
	startsLikeJSON = regexp.MustCompile(`^[ \t\r\n]*[{[]`)
	quotedList     = regexp.MustCompile(`^\[[ \t\r\n]*["']`)
	perMilli       = map[string]*big.Rat{"s": big.NewRat(1, 1000), "": big.NewRat(1, 1), "ms": big.NewRat(1, 1), "us": big.NewRat(1e3, 1), "ns": big.NewRat(1e6, 1)}
)

// plainEvents leaves out drop_if, the limits on numbers of events and attrs, and the reasons for refusals.
func plainEvents(m events.Mapping, record []byte) (items []events.Item) {
	whole, ok := parse(string(record))
	if !ok {
		return []events.Item{{Err: errRefused}}
	}
	element := 0
	add := func(numbered bool, more ...events.Item) {
		if numbered {
			element++
		}
		for _, item := range more {
			item.Place.Element = element
			items = append(items, item)
		}
	}
	objects, isArray := whole.([]any)
	if !isArray {
		objects = []any{whole}
	} else if len(objects) == 0 {
		add(false, events.Item{Err: events.ErrIgnored})
	}
	for _, object := range objects {
		if isArray {
			object = opened(object)
		}
		if _, ok := object.(map[string]any); !ok {
			add(isArray, events.Item{Err: errRefused})
			continue
		}
		each := opened(lookup(object, m.Each))
		elements, isBatch := each.([]any)
		switch {
		case isDamaged(each), each == nil && damagedOn(object, m.Each):
			add(isArray, events.Item{Err: errRefused})
		case !isBatch:
			add(isArray, plainEvent(m, object)...)
		case len(elements) == 0:
			add(isArray, events.Item{Err: events.ErrIgnored})
		}
		for _, e := range elements {
			if _, ok := opened(e).(map[string]any); ok {
				add(true, plainEvent(m, opened(e), object)...)
			} else {
				add(true, events.Item{Err: errRefused})
			}
		}
	}
	return items
}

// plainEvent takes each field from the first object that has it.
func plainEvent(m events.Mapping, objects ...any) (items []events.Item) {
	refused, ignored := []events.Item{{Err: errRefused}}, []events.Item{{Err: events.ErrIgnored}}
	get := func(name string) (v any) {
		for _, object := range objects {
			if v = lookup(object, name); v != nil {
				break
			}
		}
		return v
	}
	names := m.Names()

	typ := m.Type
	if typ == "" {
		v := get(names.Type)
		spellings := []string{textOf(v)}
		if n := numberOf(v); n != nil && n.IsInt() {
			spellings = append(spellings, n.Num().String())
		}
		for _, s := range spellings {
			if typ == "" && slices.Contains(m.IgnoreTypes, s) {
				return ignored
			}
			if name := cmp.Or(m.TypeValues[s], s); name == video.Progress || name != "play_ms" && slices.Contains(counters, name) {
				typ = cmp.Or(typ, name)
			}
		}
		lost := v == nil && slices.ContainsFunc(objects, func(object any) bool { return damagedOn(object, names.Type) })
		if typ == "" && slices.Contains(m.IgnoreTypes, "*") && !lost {
			return ignored
		}
	}
	id := get(names.VideoID)
	videos, listed := id.([]any)
	if text, _ := id.(string); strings.HasPrefix(text, "[") && m.Fields.VideoID != "" {
		videos, listed = opened(text).([]any)
		if !listed && quotedList.MatchString(text) {
			return refused
		}
	}
	if listed && len(videos) == 0 {
		return ignored
	} else if !listed {
		videos = []any{id}
	}

	e := events.Event{Type: slices.Index(counters, typ), Counts: make([]int64, len(counters))}
	var tsOK, userOK bool
	e.TS, tsOK = plainTime(get(names.TS), m)
	e.UserID, userOK = plainID(get(names.UserID))
	if typ == "" || !tsOK || !userOK || e.TS < time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli() {
		return refused
	}
	types := []string{typ}
	for i, name := range counters {
		switch v := get(m.Flags[name]); {
		case strings.ToLower(textOf(v)) == "true", numberOf(v) != nil && numberOf(v).Sign() > 0:
			types = append(types, name)
		case v != nil && numberOf(v) == nil && strings.ToLower(textOf(v)) != "false":
			return refused
		}
		if slices.Contains(types, name) {
			e.Counts[i] = 1
		}
	}
	among := func(list []string, otherwise bool) bool {
		return len(list) == 0 && otherwise || slices.ContainsFunc(types, func(name string) bool { return slices.Contains(list, name) })
	}
	playOK, positionOK := true, true
	if v := get("freshet_play_ms"); v != nil && m.Canonical {
		e.Counts[video.PlayMS], playOK = plainMillis(v, "ms")
	} else if among(m.PlayTimeTypes, slices.Contains(types, "play")) {
		e.Counts[video.PlayMS], playOK = plainMillis(get(names.PlayMS), m.PlayUnit)
	}
	if v := get(names.PositionMS); v != nil && among(m.PositionTypes, true) && (numberOf(v) == nil || numberOf(v).Sign() >= 0) {
		e.PositionMS, positionOK = plainMillis(v, m.PositionUnit)
		e.HasPosition = true
	}
	if !playOK || !positionOK {
		return refused
	}
	if id, ok := plainID(get(names.EventID)); ok {
		e.ID = id
	}
	attrs := map[string]any{}
	if object, ok := opened(get("attrs")).(map[string]any); ok && m.Canonical {
		attrs = object
	}
	for name, source := range m.Attrs {
		attrs[name] = get(cmp.Or(source, name))
	}
	e.Attrs = plainAttrs(attrs)

	for i, v := range videos {
		item := events.Item{Event: e}
		if listed {
			item.Place.Video = i + 1
		}
		id, ok := plainID(v)
		item.VideoID = id
		if !ok || len(id) == 0 {
			item.Err = errRefused
		} else if e.TS > now+(10*time.Minute).Milliseconds() {
			item.Err = events.ErrFuture
		}
		items = append(items, item)
	}
	return items
}

func plainAttrs(attrs map[string]any) []byte {
	var members []string
	for _, name := range slices.Sorted(maps.Keys(attrs)) {
		text := textOf(attrs[name])
		switch v := attrs[name].(type) {
		case string:
			text = string(wire.AppendJSONBytes(nil, []byte(v)))
		case json.Number:
			if n := numberOf(v); n.IsInt() && n.Num().CmpAbs(big.NewInt(1e18)) < 0 {
				text = n.Num().String()
			}
		case bool:
		default:
			continue
		}
		if text != `""` && name != "" && len(name) <= 64 {
			members = append(members, string(wire.AppendJSONBytes(nil, []byte(name)))+":"+text)
		}
	}
	if members == nil {
		return nil
	}
	return []byte("{" + strings.Join(members, ",") + "}")
}

func parse(text string) (v any, ok bool) {
	dec := json.NewDecoder(strings.NewReader(text))
	dec.UseNumber()
	ok = json.Valid([]byte(text)) && depth([]byte(text)) <= video.MaxDepth && dec.Decode(&v) == nil
	return v, ok
}

// opened returns the object or array that a string holds, or else v.
func opened(v any) any {
	if text, _ := v.(string); startsLikeJSON.MatchString(text) {
		if inner, ok := parse(text); ok {
			return inner
		}
	}
	return v
}

func isDamaged(v any) bool {
	text, _ := opened(v).(string)
	return startsLikeJSON.MatchString(text)
}

// damagedOn reports whether a path of two parts leads through a string of invalid JSON.
func damagedOn(object any, name string) bool {
	head, _, nested := strings.Cut(name, ".")
	return nested && isDamaged(lookup(object, head))
}

func lookup(object any, name string) any {
	for _, path := range append([]string{name}, strings.Split(name, " | ")...) {
		if v := lookupPath(object, path); v != nil {
			return v
		}
	}
	return nil
}

func lookupPath(object any, name string) any {
	if name == "" {
		return nil
	}
	members, _ := object.(map[string]any)
	if entries, ok := object.([]any); ok {
		members = map[string]any{}
		for i, entry := range entries {
			members[strconv.Itoa(i)] = entry
		}
	}
	if v := members[name]; v != nil && v != "" {
		return v
	}
	for i := len(name) - 1; i >= 0; i-- {
		if name[i] == '.' {
			if v := lookupPath(opened(members[name[:i]]), name[i+1:]); v != nil {
				return v
			}
		}
	}
	return nil
}

func depth(record []byte) (deepest int) {
	dec := json.NewDecoder(bytes.NewReader(record))
	dec.UseNumber()
	for level := 0; ; deepest = max(deepest, level) {
		switch token, err := dec.Token(); {
		case err != nil:
			return deepest
		case token == json.Delim('{') || token == json.Delim('['):
			level++
		case token == json.Delim('}') || token == json.Delim(']'):
			level--
		}
	}
}

func textOf(v any) string {
	if s, ok := v.(string); ok {
		return s
	}
	text, _ := json.Marshal(v)
	return string(text)
}

func numberOf(v any) *big.Rat {
	s := strings.Trim(textOf(v), " \t\r\n")
	if !numberText.MatchString(s) {
		return nil
	}
	n, _ := new(big.Rat).SetString(s)
	return n
}

// floor rounds down, to -1 at the least, and saturates from 10^18.
func floor(n *big.Rat) int64 {
	switch {
	case n.Sign() < 0:
		return -1
	case n.Cmp(big.NewRat(1e18, 1)) >= 0:
		return math.MaxInt64
	}
	return new(big.Int).Div(n.Num(), n.Denom()).Int64()
}

func plainTime(v any, m events.Mapping) (int64, bool) {
	if n := numberOf(v); n != nil {
		return floor(n.Quo(n, perMilli[m.TimeUnit])), true
	}
	text, _ := v.(string)
	parser, _ := dates.NewParser(m.TimeZone, m.DateOrder)
	if p := timeText.FindStringSubmatch(text); p != nil {
		zone := ""
		if p[5] != "" {
			zone = cmp.Or(p[6], "+00") + ":" + cmp.Or(p[7], "00")
		}
		if t, err := parser.Parse(p[1] + "T" + p[2] + ":" + strings.Replace(p[3], "60", "59", 1) + p[4][:min(len(p[4]), 4)] + zone); err == nil {
			return t.UnixMilli(), true
		}
	}
	t, err := parser.Parse(text)
	return t.UnixMilli(), err == nil && len(text) <= 100
}

func plainID(v any) ([]byte, bool) {
	rounded := func(text string) bool {
		p := spreadsheet.FindStringSubmatch(text)
		if p == nil {
			return false
		}
		exponent, _ := strconv.Atoi(p[3])
		if p[2] == "" {
			return p[1] != "" && exponent >= 15
		}
		return exponent > len(p[1]) || exponent >= 15
	}
	switch v := v.(type) {
	case nil:
		return nil, true
	case string:
		return []byte(v), len(v) <= video.MaxIDBytes && !rounded(v)
	case json.Number:
		n := numberOf(v)
		id := n.Num().String()
		inexact := strings.ContainsAny(string(v), "eE") && n.Num().CmpAbs(big.NewInt(1e15)) >= 0
		return []byte(id), n.IsInt() && len(id) <= video.MaxIDBytes && !inexact && !rounded(strings.TrimPrefix(string(v), "-"))
	}
	return nil, false
}

func plainMillis(v any, unit string) (int64, bool) {
	n := numberOf(v)
	if n == nil {
		return 0, v == nil
	}
	ms := floor(n.Quo(n, perMilli[unit]))
	return ms, 0 <= ms && ms <= video.MaxMillis
}
