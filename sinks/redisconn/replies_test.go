package redisconn

import (
	"fmt"
	"reflect"
	"testing"
)

func parsed(commands int, reply string) [][]string {
	t := Transaction{Commands: make([][]any, commands)}
	t.raw.WriteString(reply)
	t.parse()
	return t.Replies
}

func TestATransactionWithAnErrorHasNoReplies(t *testing.T) {
	for _, reply := range []string{"-EXECABORT Transaction discarded\r\n", "-MOVED 1 a:1\r\n", "*2\r\n:1\r\n-WRONGTYPE Operation\r\n", "*-1\r\n", "*1\r\n:1\r\n"} {
		if got := parsed(2, reply); len(got) > 0 {
			t.Errorf("%q gives %q", reply, got)
		}
	}
}

func FuzzReplies(f *testing.F) {
	f.Add("", "value", int64(0))
	f.Add("$-1\r\n", "*1\r\n\xff\x00", int64(-1<<63))
	f.Fuzz(func(t *testing.T, a, b string, n int64) {
		reply := fmt.Sprintf("*4\r\n*4\r\n$%d\r\n%s\r\n$-1\r\n_\r\n$%d\r\n%s\r\n:%d\r\n*0\r\n$%[1]d\r\n%[2]s\r\n", len(a), a, len(b), b, n)
		if got, want := parsed(4, reply), [][]string{{a, "", "", b}, {fmt.Sprint(n)}, {}, {a}}; !reflect.DeepEqual(got, want) {
			t.Errorf("%q gives %q", reply, got)
		}
		for end := range len(reply) {
			if got := parsed(4, reply[:end]); len(got) > 0 {
				t.Errorf("the incomplete %q gives %q", reply[:end], got)
			}
		}
		parsed(1, a) // it must not panic
	})
}
