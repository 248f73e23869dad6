package memredis

import (
	"errors"
	"math/rand/v2"
	"strconv"
)

func hashCommands() map[string]command {
	return map[string]command{
		"hget":    on(reads, 2, 2, func(h *hash, args []string) reply { return field(h, args[0]) }),
		"hmget":   on(reads, 2, many, func(h *hash, names []string) reply { return each(h, names, field) }),
		"hlen":    on(reads, 1, 1, func(h *hash, _ []string) reply { return h.len() }),
		"hkeys":   on(reads, 1, 1, func(h *hash, _ []string) reply { return namesOf(h.entries) }),
		"hgetall": on(reads, 1, 1, hgetall),
		"hscan":   on(reads, 2, many, func(h *hash, args []string) reply { return h.scan(args, appendField) }),
		"hset":    on(writes, 3, many, hset),
		"hincrby": on(writes, 3, 3, hincrby),
		"hdel":    on(writes, 2, many, func(h *hash, names []string) reply { return count(names, h.delete) }),
	}
}

func setCommands() map[string]command {
	return map[string]command{
		"scard":       on(reads, 1, 1, func(s *set, _ []string) reply { return s.len() }),
		"smembers":    on(reads, 1, 1, func(s *set, _ []string) reply { return namesOf(s.entries) }),
		"sismember":   on(reads, 2, 2, func(s *set, args []string) reply { return isMember(s, args[0]) }),
		"smismember":  on(reads, 2, many, func(s *set, names []string) reply { return each(s, names, isMember) }),
		"srandmember": on(reads, 2, 2, srandmember),
		"sadd":        on(writes, 2, many, sadd),
		"srem":        on(writes, 2, many, func(s *set, names []string) reply { return count(names, s.delete) }),
	}
}

// each returns a list with one reply for each name.
func each[C any](c C, names []string, one func(C, string) reply) reply {
	list := make([]reply, len(names))
	for i, name := range names {
		list[i] = one(c, name)
	}
	return list
}

func namesOf[V any](entries []entry[V]) []string {
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.name
	}
	return names
}

func field(h *hash, name string) reply {
	if value, found := h.get(name); found {
		return value
	}
	return nil
}

func appendField(list []string, e entry[string]) []string { return append(list, e.name, e.value) }

func hgetall(h *hash, _ []string) reply {
	list := make([]string, 0, 2*h.len())
	for _, e := range h.entries {
		list = appendField(list, e)
	}
	return list
}

func hset(h *hash, pairs []string) reply {
	if len(pairs)%2 != 0 {
		return errArguments("hset")
	}
	added := 0
	for i := 0; i < len(pairs); i += 2 {
		if h.put(pairs[i], pairs[i+1]) {
			added++
		}
	}
	return added
}

func hincrby(h *hash, args []string) reply {
	step, err := strconv.Atoi(args[1])
	if err != nil {
		return errInteger
	}
	old := 0
	if text, found := h.get(args[0]); found {
		if old, err = strconv.Atoi(text); err != nil {
			return errors.New("ERR hash value is not an integer")
		}
	}
	sum := old + step
	if sum > old != (step > 0) {
		return errors.New("ERR increment or decrement would overflow")
	}
	h.put(args[0], strconv.Itoa(sum))
	return sum
}

func isMember(s *set, name string) reply {
	if _, found := s.get(name); found {
		return 1
	}
	return 0
}

func sadd(s *set, names []string) reply {
	return count(names, func(name string) bool { return s.put(name, struct{}{}) })
}

// srandmember takes a count that is not negative. It returns neighbours from a random position on, so every member is as likely as any other.
func srandmember(s *set, args []string) reply {
	n, err := strconv.Atoi(args[0])
	if err != nil || n < 0 {
		return errInteger
	}
	names, first := make([]string, min(n, s.len())), rand.IntN(max(1, s.len()))
	for i := range names {
		names[i] = s.entries[(first+i)%s.len()].name
	}
	return names
}
