package history

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/redis/go-redis/v9"

	"freshet/internal/video"
	"freshet/sinks/redisconn"
)

// Merge writes entries and marks to those of the users' lists that are loaded or being loaded. The archive must
// hold the entries already. Merge returns the users whose write may have failed, whom the caller must unload, and one of the
// errors.
func (s *Store) Merge(ctx context.Context, byUser map[string][]video.Watch) (missed []string, why error) {
	miss := func(user string, err error) { missed, why = append(missed, user), cmp.Or(why, err) }
	for users := range slices.Chunk(slices.Collect(maps.Keys(byUser)), chunkSize) {
		users = slices.DeleteFunc(users, func(user string) bool {
			down := s.stateOfMaster(ctx, user).down()
			if down {
				miss(user, errDown)
			}
			return down
		})
		s.merge(ctx, s.present(ctx, listsOf(users, byUser)), byUser, miss)
		s.guardWrites(ctx, users, miss) // for absent users too: a replica may still have one whom the master has evicted
	}
	slices.Sort(missed)
	return slices.Compact(missed), wrap("write", why)
}

// userList names one list of one user.
type userList struct {
	user string
	list video.List
}

// listsOf returns the lists that some users' writes belong in.
func listsOf(users []string, byUser map[string][]video.Watch) (lists []userList) {
	for _, user := range users {
		for list := range video.Everything {
			if slices.ContainsFunc(byUser[user], list.Has) {
				lists = append(lists, userList{user, list})
			}
		}
	}
	return lists
}

// present leaves out the lists that certainly have no keys. Most users in a backlog of events have none, and EXISTS costs
// Redis far less than a script.
func (s *Store) present(ctx context.Context, lists []userList) (found []userList) {
	if len(lists) <= int(video.Everything) { // the check would cost a lone user a second round trip
		return lists
	}
	ctx, cancel := s.withTimeout(ctx)
	defer cancel()
	cmds, pipe := make([]*redis.IntCmd, len(lists)), s.master.Pipeline()
	for i, l := range lists {
		cmds[i] = pipe.Exists(ctx, s.hash(l.user, l.list))
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return lists
	}
	for i, cmd := range cmds {
		if cmd.Val() > 0 {
			found = append(found, lists[i])
		}
	}
	return found
}

// mergeCalls is how many lists share one timeout.
const mergeCalls = 200

func (s *Store) merge(ctx context.Context, lists []userList, byUser map[string][]video.Watch, miss func(string, error)) {
	for lists := range slices.Chunk(lists, mergeCalls) {
		var calls []redisconn.Call
		var whose []string
		for _, l := range lists {
			for chunk := range slices.Chunk(l.list.Of(byUser[l.user]), chunkSize) {
				calls, whose = append(calls, redisconn.Call{Keys: s.keys(l.user, l.list), Args: s.mergeArgs(l.list, chunk, format)}), append(whose, l.user)
			}
		}
		ctx, cancel := s.withTimeout(ctx)
		for i, cmd := range redisconn.RunAll(ctx, s.master, mergeScript, calls) {
			if err := cmd.Err(); err != nil {
				miss(whose[i], err)
			}
		}
		cancel()
	}
}

// mergeArgs returns a script's own arguments, followed by those of the function merge in lua/prelude.lua.
func (s *Store) mergeArgs(list video.List, chunk []video.Watch, own ...any) []any {
	args := append(slices.Grow(own, 1+3*len(chunk)), s.settings.Most(list))
	for i := range chunk {
		args = append(args, &chunk[i].VideoID, chunk[i].TS, encodeCell(chunk[i]))
	}
	return args
}

// Unload removes users from Redis, and ends any load of them that is under way.
func (s *Store) Unload(ctx context.Context, users ...string) error {
	var first error
	for users := range slices.Chunk(users, chunkSize) {
		unloading, cancel := s.withTimeout(ctx)
		pipe := s.master.Pipeline()
		for _, user := range users {
			if s.stateOfMaster(ctx, user).down() {
				first = cmp.Or(first, errDown)
				continue
			}
			// A slot that is migrating refuses a command with two keys. Without its hash, a list is not loaded.
			for list := range video.Everything {
				for _, key := range s.keys(user, list) {
					pipe.Unlink(unloading, key)
				}
			}
		}
		_, err := pipe.Exec(unloading)
		cancel()
		first = cmp.Or(first, err)
		if first == nil {
			s.guardWrites(ctx, users, func(_ string, err error) { first = err })
		}
	}
	return wrap("unload", first)
}
