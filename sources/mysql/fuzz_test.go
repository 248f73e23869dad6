package mysql

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"freshet/sources/mysql/joins"
)

func FuzzStatement(f *testing.F) {
	f.Add("/*!50000 TRUNCATE */ `shop`.`vid``eos` -- why")
	f.Add("SET STATEMENT a = 'x\\'' FOR CREATE OR REPLACE TABLE IF NOT EXISTS videos SELECT 1")
	f.Add("DROP DATABASE \"shop\" # gone")
	all := patterns{{database: "shop", table: "videos*"}}
	f.Fuzz(func(t *testing.T, statement string) {
		all.effectOf("shop", statement)
		foreignKeys(joins.Name{}, statement)
		if why, _ := all.effectOf("other", statement); why != "" && !strings.Contains(strings.ToLower(statement), "shop") {
			t.Fatalf("a statement about another database reloads the tables: %s", why)
		}
	})
}

func FuzzCell(f *testing.F) {
	for k, text := range map[kind]string{numberKind: "-1.50e+3", jsonKind: `{"a":[1.0,1e400]}`, calendarKind: "2026-12-24 08:00:00.500", instantKind: "2026-12-24 08:00:00"} {
		f.Add(uint8(k), []byte(text))
	}
	f.Fuzz(func(t *testing.T, k uint8, text []byte) {
		c := column{kind: kind(k) % (instantKind + 1)}
		if c.kind == numberKind && !json.Valid(text) { // the server spells its own numbers
			return
		}
		value, err := c.value(cell{text: text})
		if _, unfit := json.Marshal(value); c.kind == jsonKind && err == nil && unfit != nil {
			t.Fatalf("%q became %v: %v", text, value, unfit)
		}
	})
}

func FuzzPayload(f *testing.F) {
	f.Add([]byte("\x02\x03\xfc\xff\x00\x00" + "\x00\x00\x00\x00\x02\x01\x00\x00\x00\x14\x00\x00\x00\x00\x00\x00\x00\x00\x00x"))
	f.Add([]byte("\x02\x01\x00\x00\x28\xb5\x2f\xfd"))
	f.Fuzz(func(t *testing.T, body []byte) {
		var p payload
		defer p.close()
		for err := p.start(body); err == nil && p.open; {
			// An event may honestly claim a gigabyte, which is too much for a test.
			ahead := bufio.NewReader(p.events)
			if header, _ := ahead.Peek(13); len(header) == 13 && binary.LittleEndian.Uint32(header[9:]) > 1<<20 {
				return
			}
			p.events = ahead
			var event []byte
			if event, err = p.next(4); err == nil && p.open && len(event) < 23 {
				t.Fatalf("an event of %d bytes", len(event))
			}
		}
	})
}

// FuzzBinaryJSON checks that any value ends, even one that contains itself, and within bounds.
func FuzzBinaryJSON(f *testing.F) {
	f.Add(byte(0), []byte("\x01\x00\x0e\x00\x0b\x00\x01\x00\x0c\x0c\x00a\x01\n"))
	f.Add(byte(2), []byte("\x01\x00\x07\x00\x02\x00\x00"))
	f.Fuzz(func(t *testing.T, kind byte, data []byte) {
		defer func() { _ = recover() }() // as eventReader.decodeEvent does, for an offset past the end
		if text, err := appendJSONB(nil, kind, slices.Clip(data)); err == nil && len(text) > 2*maxCell+12*len(data)+64 {
			t.Fatalf("%d bytes became %d", len(data), len(text))
		}
	})
}
