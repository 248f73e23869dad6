package memredis_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"freshet/internal/embedded/memredis"
	"freshet/internal/testing/testbed"
	"freshet/sinks/redisconn"
)

func connect(t *testing.T, addr, password string) redis.UniversalClient {
	return testbed.Connect(t, redisconn.Settings{Addrs: []string{addr}, Password: password})
}

func start(t *testing.T, db *memredis.DB) redis.UniversalClient {
	return connect(t, testbed.StartEmbeddedRedis(t, db, "secret"), "secret")
}

// outcome is a reply as text. Only the first word of an error counts, and the order of a list that has none is fixed.
func outcome(cmd *redis.Cmd) string {
	if err := cmd.Err(); err != nil {
		code, _, _ := strings.Cut(err.Error(), " ")
		return code
	}
	if slices.Contains([]string{"hgetall", "hkeys", "smembers", "srandmember", "keys"}, cmd.Name()) {
		list, _ := cmd.StringSlice()
		slices.Sort(list)
		return fmt.Sprintf("%q", list)
	}
	return fmt.Sprintf("%#v", cmd.Val())
}

// randomRequest fills in one of the forms. Keys mostly have the right type, and sorted sets grow past one block.
func randomRequest(random *rand.Rand) (request []any) {
	forms := strings.Split("get K,strlen K,set K M,set K M nx,del Any,type Any,exists Any Any,rename Any Any,pttl Any,dbsize,keys [hs]*,"+
		"hset H M M M M,hset H M N,hget H M,hmget H M M,hdel H M M,hlen H,hkeys H,hgetall H,hincrby H M N,"+
		"sadd S M M,srem S M M,scard S,smembers S,sismember S M,smismember S M M,srandmember S 99,"+
		"zadd Z Pairs,zadd Z N Wide,zrem Z Wide Wide Wide,zcard Z,zscore Z Wide,zcount Z Bound Bound,zrange Z N N withscores,zrange Z 100 300,"+
		"zrevrange Z N N,zrevrange Z 200 -2,zrangebyscore Z Bound Bound,zrange Z Bound Bound byscore limit 3 140", ",")
	pick := func(words ...string) string { return words[random.IntN(len(words))] }
	for i, word := range strings.Fields(pick(forms...)) {
		if i == 1 && len(word) == 1 && random.IntN(20) == 0 {
			word = "Any"
		}
		number := strconv.Itoa(random.IntN(40) - 20)
		switch word {
		case "K", "H", "S", "Z":
			word = strings.ToLower(word) + pick("1", "2")
		case "Any":
			word = pick("k1", "h1", "s1", "z1")
		case "M":
			word = pick("a", "b", "c", "", "\xff\r\n", "7")
		case "N":
			word = number
		case "Wide":
			word = strconv.Itoa(random.IntN(1000))
		case "Bound":
			word = pick(number, "("+number, "-inf", "+inf")
		case "Pairs":
			for range 30 {
				request = append(request, random.IntN(40)-20, random.IntN(1000))
			}
			continue
		}
		request = append(request, word)
	}
	return request
}

// The oracle is a real Redis with the tag servers, and miniredis without.
func TestRandomCommandsGetRedissReplies(t *testing.T) {
	ours, random := start(t, memredis.New()), rand.New(rand.NewPCG(1, 2))
	oracle := miniredis.RunT(t).Addr()
	if testbed.Real {
		oracle = testbed.StartRedis(t).Addr
	}
	pipes := []redis.Pipeliner{ours.Pipeline(), connect(t, oracle, "").Pipeline()}
	for range 50 {
		var pairs [][2]*redis.Cmd
		for range 100 {
			request := randomRequest(random)
			// miniredis loses a key that is renamed to itself.
			if testbed.Real || request[0] != "rename" || request[1] != request[2] {
				pairs = append(pairs, [2]*redis.Cmd{pipes[0].Do(t.Context(), request...), pipes[1].Do(t.Context(), request...)})
			}
		}
		for _, pipe := range pipes {
			_, _ = pipe.Exec(t.Context()) // each command has its own error
		}
		for _, pair := range pairs {
			if got, want := outcome(pair[0]), outcome(pair[1]); got != want {
				t.Fatalf("%q gave %s, and should give %s", pair[0].Args(), got, want)
			}
		}
	}
}

func TestScriptsAndTransactions(t *testing.T) {
	client, ctx := testbed.Connect(t, testbed.Redis(t)), t.Context() // so the tag servers checks these cases on Redis
	for _, c := range []struct {
		request []any
		want    string
	}{
		{[]any{"eval", "return {KEYS[1], ARGV[1], 3.9, true, false, {'x'}, nil, 1}", 1, "k", "a"}, `[]interface {}{"k", "a", 3, 1, interface {}(nil), []interface {}{"x"}}`},
		{[]any{"eval", "return redis.call('SET', KEYS[1], 1700000000123)", 1, "k"}, `"OK"`},
		{[]any{"eval", "return {redis.call('GET', KEYS[1]), redis.call('GET', 'none') == false}", 1, "k"}, `[]interface {}{"1700000000123", 1}`},
		{[]any{"eval", "redis.call('HLEN', KEYS[1]); return 1", 1, "k"}, "WRONGTYPE"},
		{[]any{"eval", "return string.sub(redis.pcall('HLEN', KEYS[1]).err, 1, 9)", 1, "k"}, `"WRONGTYPE"`},
		{[]any{"eval", "return redis.error_reply('STALE token')", 0}, "STALE"},
		{[]any{"eval", "leak = 1", 0}, "ERR"},
		{[]any{"eval", "return dofile('none')", 0}, "ERR"},
		{[]any{"eval", "return (", 0}, "ERR"},
		{[]any{"eval", "return 1", 2, "k"}, "ERR"},
		{[]any{"eval", "return redis.call('EVAL', 'return 1', 0)", 0}, "ERR"},
		{[]any{"eval", "local t = {} for i = 1, 7000 do t[i] = 'x' end return #table.concat(t) + select('#', unpack(t))", 0}, "14000"},
		{[]any{"eval_ro", "return redis.call('DEL', KEYS[1])", 1, "k"}, "ERR"},
		{[]any{"evalsha", strings.Repeat("0", 40), 0}, "NOSCRIPT"},
		{[]any{"get", "k"}, `"1700000000123"`},
	} {
		if got := outcome(client.Do(ctx, c.request...)); got != c.want {
			t.Errorf("%q gave %s, and should give %s", c.request, got, c.want)
		}
	}
	_, err := client.TxPipelined(ctx, func(tx redis.Pipeliner) error {
		tx.Del(ctx, "k")
		return tx.Do(ctx, "hget").Err()
	})
	if err == nil || client.Exists(ctx, "k").Val() != 1 {
		t.Errorf("a transaction with a malformed command ran: %v", err)
	}
}

func TestKeysExpire(t *testing.T) {
	client, ctx := start(t, memredis.New()), t.Context()
	client.Set(ctx, "brief", "x", 20*time.Millisecond)
	client.HSet(ctx, "hash", "a", "b")
	client.PExpire(ctx, "hash", 20*time.Millisecond)
	client.Set(ctx, "lasting", "x", time.Hour)
	time.Sleep(30 * time.Millisecond)
	keys, left := client.Keys(ctx, "*").Val(), client.PTTL(ctx, "lasting").Val()
	if !slices.Equal(keys, []string{"lasting"}) || left < 59*time.Minute || left >= time.Hour {
		t.Errorf("the keys are %v, and the last has %v left", keys, left)
	}
}

func TestAScanMissesNoFieldThatStays(t *testing.T) {
	client, ctx, random := start(t, memredis.New()), t.Context(), rand.New(rand.NewPCG(3, 4))
	unseen := map[string]bool{}
	for i := range 500 {
		unseen[strconv.Itoa(i)] = true
		client.HSet(ctx, "h", i, "")
	}
	for scan := client.HScan(ctx, "h", 0, "", 7).Iterator(); scan.Next(ctx); {
		delete(unseen, scan.Val())
		if gone := strconv.Itoa(random.IntN(500)); random.IntN(3) == 0 {
			delete(unseen, gone)
			client.HDel(ctx, "h", gone)
		} else if random.IntN(6) == 0 {
			client.HSet(ctx, "h", "new"+gone, "")
		}
	}
	if len(unseen) > 0 {
		t.Errorf("the scan missed %v", unseen)
	}
}

func TestAPipelineLongerThanTheSocketsBuffers(t *testing.T) {
	pipe, value := start(t, memredis.New()).Pipeline(), strings.Repeat("x", 1<<20)
	var last *redis.StringCmd
	for range 24 {
		pipe.Set(t.Context(), "k", value, 0)
		last = pipe.Get(t.Context(), "k")
	}
	if _, err := pipe.Exec(t.Context()); err != nil || last.Val() != value {
		t.Fatal(err)
	}
}

func TestStrangersAndMalformedRequestsAreRefused(t *testing.T) {
	addr := testbed.StartEmbeddedRedis(t, memredis.New(), "secret")
	for _, password := range []string{"", "wrong"} {
		if err := connect(t, addr, password).Get(t.Context(), "k").Err(); !redis.IsAuthError(err) {
			t.Errorf("with the password %q: %v", password, err)
		}
	}
	for _, request := range []string{"PING\r\n", "*0\r\n", "*-1\r\n", "*11\r\n", "*1\r\n$99999\r\n", "*1\r\n:1\r\n", "\n"} {
		conn, err := net.Dial("tcp", addr)
		testbed.Check(t, err)
		_, err = io.WriteString(conn, request)
		reply, readErr := io.ReadAll(conn)
		if err := errors.Join(err, readErr, conn.Close()); err != nil || string(reply) != "-ERR Protocol error\r\n" {
			t.Errorf("%q gave %q, %v", request, reply, err)
		}
	}
}

func TestOthersWaitWhileOneUserIsAdmitted(t *testing.T) {
	db := memredis.New()
	addr := testbed.StartEmbeddedRedis(t, db, "secret")
	ping := func(user string) error {
		client := redis.NewClient(&redis.Options{Addr: addr, Username: user, Password: "secret", MaxRetries: -1})
		return errors.Join(client.Ping(t.Context()).Err(), client.Close())
	}
	db.AdmitOnly("host")
	if own, other := ping("host"), ping(""); own != nil || !strings.Contains(fmt.Sprint(other), "LOADING") {
		t.Errorf("got %v for the admitted user, and %v for another", own, other)
	}
	db.AdmitOnly("")
	testbed.Check(t, ping(""))
}

// contents returns all that the keys of randomRequest hold.
func contents(ctx context.Context, client redis.UniversalClient, prefix string) (all []string) {
	for _, key := range strings.Fields("k1 k2 h1 h2 s1 s2 z1 z2") {
		for _, request := range [][]any{{"get", prefix + key}, {"hgetall", prefix + key}, {"smembers", prefix + key}, {"zrange", prefix + key, 0, -1, "withscores"}} {
			all = append(all, outcome(client.Do(ctx, request...)))
		}
	}
	return all
}

func TestADumpRestoresItsKeysOrNothing(t *testing.T) {
	db, ctx, random := memredis.New(), t.Context(), rand.New(rand.NewPCG(5, 6))
	db.DumpOnly("kept:")
	client := start(t, db)
	pipe := client.Pipeline()
	for range 8000 {
		if request := randomRequest(random); len(request) > 1 {
			request[1] = fmt.Sprint("kept:", request[1])
			pipe.Do(ctx, request...)
		}
	}
	pipe.Set(ctx, "kept:brief", "x", time.Hour)
	pipe.Set(ctx, "other", "x", 0)
	_, _ = pipe.Exec(ctx) // some commands meet a key of another type
	stale := db.DumpIsStale()
	dump := db.Dump("label")
	if !stale || db.DumpIsStale() {
		t.Errorf("stale before the dump: %v, and after: %v", stale, db.DumpIsStale())
	}

	restored := memredis.New()
	reader := start(t, restored)
	flipped := slices.Clone(dump)
	flipped[len(dump)/2] ^= 1
	for name, err := range map[string]error{
		"another label": restored.Restore(dump, "other"), "a flipped bit": restored.Restore(flipped, "label"),
		"no end": restored.Restore(dump[:len(dump)-1], "label"), "no bytes": restored.Restore(nil, "label"),
	} {
		if keys := reader.DBSize(ctx).Val(); err == nil || keys != 0 {
			t.Errorf("a dump with %s left %d keys: %v", name, keys, err)
		}
	}
	testbed.Check(t, restored.Restore(dump, "label"))
	if got, want := contents(ctx, reader, "kept:"), contents(ctx, client, "kept:"); !slices.Equal(got, want) {
		t.Errorf("restored %v\nand should have %v", got, want)
	}
	if n := reader.Exists(ctx, "kept:brief", "other").Val(); n != 0 {
		t.Errorf("%d keys were dumped that should not be", n)
	}
}
