package history

import (
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"freshet/internal/video"
	"freshet/sinks/redisconn"
)

const (
	// chunkSize bounds the entries in one script and the users in one pipeline, so that neither blocks Redis for long.
	chunkSize = 1000
	// LoadFor is how long a load may take before another can begin.
	LoadFor = 15 * time.Second
	// otherLoadTimeout is how long Load waits for another process's load. That process may have died.
	otherLoadTimeout = 5 * time.Second
)

// Load puts one of a user's lists in Redis, unless it is there already, or waits while another process does that. It calls read
// at most once, for the whole list from the archive. It returns the master's replication id, for ReadMaster.
//
// Load first stores a random token in the user's keys. From then on, new writes are merged into those keys, and every earlier
// write is in the archive, because writers go there first. If Redis loses the token meanwhile, the error is ErrNotLoaded.
func (s *Store) Load(ctx context.Context, user string, list video.List, read func() (erasedAt int64, all []video.Watch, err error)) (string, error) {
	keys := s.keys(user, list)
	for began, pause := time.Now(), 2*time.Millisecond; time.Since(began) < otherLoadTimeout; pause = min(2*pause, 100*time.Millisecond) {
		m, err := s.confirmedMaster(ctx, user)
		if err != nil {
			return "", wrap("begin to load", err)
		}
		token := newToken()
		stored, err := s.run(ctx, beginScript, keys, format, m.id, token, LoadFor.Milliseconds()).Text()
		if err != nil {
			return "", wrap("begin to load", err)
		}
		if st, err := parseState(stored); err != nil || st.loaded {
			return m.id, err
		}
		if strings.Contains(stored, " loading "+token.prefix) {
			erasedAt, all, err := read()
			if err == nil {
				err = s.fill(ctx, user, list, m.id, stored, erasedAt, all)
			}
			if err != nil { // remove the token, so that the next load need not wait for LoadFor to pass
				s.run(context.WithoutCancel(ctx), setStateScript, keys, stored, "", 0)
			}
			return m.id, err
		}
		time.Sleep(pause)
	}
	return "", errors.New("another process is still loading the history")
}

// run runs a script on the keys of a list, on their master.
func (s *Store) run(ctx context.Context, script *redis.Script, keys []string, args ...any) *redis.Cmd {
	ctx, cancel := s.withTimeout(ctx)
	defer cancel()
	return script.Run(ctx, s.master, keys, args...)
}

// token is a script's argument that is a different random word each time that it is sent.
//
// The client sends a script again after a timeout, and the first copy may still run later. If both had one
// token, that copy could bring back a load's token after an erasure or a flush had removed it, and the
// load would then store what it had read before.
type token struct {
	prefix string
	sends  atomic.Int64
}

func newToken() *token { return &token{prefix: rand.Text()[:12]} }

// MarshalBinary is called by the client for each copy that it sends.
func (t *token) MarshalBinary() ([]byte, error) {
	return strconv.AppendInt([]byte(t.prefix), t.sends.Add(1), 10), nil
}

// fill merges a user's whole history into Redis and marks the user as loaded, as long as their state is still loading.
func (s *Store) fill(ctx context.Context, user string, list video.List, replicationID, loading string, erasedAt int64, all []video.Watch) error {
	send := func(chunk []video.Watch, loaded string, life int64) error {
		ours, err := s.run(ctx, fillScript, s.keys(user, list), s.mergeArgs(list, chunk, loading, erasedAt, loaded, life)...).Bool()
		if err == nil && !ours {
			return ErrNotLoaded
		}
		return wrap("load", err)
	}
	for ; len(all) > chunkSize; all = all[chunkSize:] {
		if err := send(all[:chunkSize], "", 0); err != nil {
			return err
		}
	}
	keep := s.settings.ReloadAfter
	if m := s.stateOfMaster(ctx, user); m.id != replicationID || time.Since(m.changedAt) < settleFor {
		keep = min(keep, trustFor) // the master has failed over during the load, or shortly before it
	}
	st, life := s.extend(state{replicationID: replicationID, until: time.Now().Add(keep).UnixMilli()})
	return send(all, st.String(), life)
}

// extend returns the new state of a user who is read now, and the keys' time to live in milliseconds. That is Idle plus a
// quarter, so that only one read in each quarter of Idle has to write to Redis.
func (s *Store) extend(st state) (state, int64) {
	now, idle := time.Now().UnixMilli(), s.settings.Idle.Milliseconds()
	st.renew = now + idle/4
	return st, max(1, min(idle+idle/4, st.until-now))
}

type renewal struct {
	user  string
	list  video.List
	state state
}

// renew extends the time to live of users who were read. It runs in the background, since the master may be far away.
func (s *Store) renew(ctx context.Context) {
	for {
		due := map[renewal]bool{}
		select {
		case r := <-s.renewals:
			due[r] = true
		case <-ctx.Done():
			return
		}
		for len(due) < chunkSize && len(s.renewals) > 0 {
			due[<-s.renewals] = true
		}
		var calls []redisconn.Call
		for r := range due {
			st, life := s.extend(r.state)
			calls = append(calls, redisconn.Call{Keys: s.keys(r.user, r.list), Args: []any{r.state.String(), st.String(), life}})
		}
		ctx, cancel := s.withTimeout(ctx)
		redisconn.RunAll(ctx, s.master, setStateScript, calls) // after a failure the next read asks again
		cancel()
	}
}
