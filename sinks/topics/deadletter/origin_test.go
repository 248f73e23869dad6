package deadletter

import (
	"testing"

	"freshet/internal/kafka"
)

func TestAnOriginIsReadAsItWasWritten(t *testing.T) {
	p := kafka.Partition{Topic: "app.events-1", Number: 3}
	for text, want := range map[string]Origin{
		"app.events-1/3/0":                   {Partition: p},
		"app.events-1/3/18@0a":               {p, 18, "", "0a"},
		"app.events-1/3/18#2":                {p, 18, "#2", ""},
		"app.events-1/3/18#0.3@0a":           {p, 18, "#0.3", "0a"},
		"app.events-1/3/9223372036854775807": {Partition: p, Offset: 1<<63 - 1},
	} {
		if got, ok := ParseOrigin(text); !ok || got != want || want.String() != text {
			t.Errorf("%s is read as %#v (%v), and written as %s", text, got, ok, want)
		}
	}
}

func TestOtherTextIsNoOrigin(t *testing.T) {
	for _, text := range []string{
		"", "app", "app/3", "app/3/", "app//1", "app/3/1/2", "app/-1/1", "app/3/+1", "app/03/1", "app/3/x",
		"app/2147483648/1", "app/3/9223372036854775808", "mysql-bin.000003:154", "a@b/3/1",
	} {
		if got, ok := ParseOrigin(text); ok {
			t.Errorf("%q is read as %#v", text, got)
		}
	}
}
