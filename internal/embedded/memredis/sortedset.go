package memredis

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
)

// sortedSet has each member twice: by name and in order.
type sortedSet struct {
	scores map[string]float64
	order  ranking
}

func sortedSetCommands() map[string]command {
	return map[string]command{
		"zcard":         on(reads, 1, 1, func(z *sortedSet, _ []string) reply { return z.len() }),
		"zscore":        on(reads, 2, 2, zscore),
		"zcount":        on(reads, 3, 3, zcount),
		"zrange":        on(reads, 3, many, rangeQuery{}.run),
		"zrevrange":     on(reads, 3, many, rangeQuery{reversed: true}.run),
		"zrangebyscore": on(reads, 3, many, rangeQuery{byScore: true}.run),
		"zadd":          on(writes, 3, many, zadd),
		"zrem":          on(writes, 2, many, func(z *sortedSet, names []string) reply { return count(names, z.delete) }),
	}
}

func (z *sortedSet) len() int { return len(z.scores) }

func (z *sortedSet) delete(name string) bool {
	score, found := z.scores[name]
	if found {
		z.order = z.order.without(member{score, name})
		delete(z.scores, name)
	}
	return found
}

func parseScore(text string) (float64, error) {
	score, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(score) {
		return 0, errors.New("ERR value is not a valid float")
	}
	return score, nil
}

func formatScore(score float64) string {
	return strings.ToLower(strings.TrimPrefix(strconv.FormatFloat(score, 'f', -1, 64), "+"))
}

// zadd has no options.
func zadd(z *sortedSet, pairs []string) reply {
	if len(pairs)%2 != 0 {
		return errSyntax
	}
	members := make([]member, len(pairs)/2)
	for i := range members {
		score, err := parseScore(pairs[2*i])
		if err != nil {
			return err
		}
		members[i] = member{score, pairs[2*i+1]}
	}
	if z.scores == nil {
		z.scores = map[string]float64{}
	}
	before := z.len()
	for _, m := range members {
		z.delete(m.name)
		z.scores[m.name], z.order = m.score, z.order.with(m)
	}
	return z.len() - before
}

func zscore(z *sortedSet, args []string) reply {
	if score, found := z.scores[args[0]]; found {
		return formatScore(score)
	}
	return nil
}

func zcount(z *sortedSet, args []string) reply {
	from, to, err := z.ranksOfScores(args[0], args[1])
	if err != nil {
		return err
	}
	return max(0, to-from)
}

// ranksOfScores returns the first rank within two bounds, and the first after them. A bound that starts with ( is exclusive.
func (z *sortedSet) ranksOfScores(least, most string) (from, to int, _ error) {
	least, aboveLeast := strings.CutPrefix(least, "(")
	most, belowMost := strings.CutPrefix(most, "(")
	low, lowErr := parseScore(least)
	high, highErr := parseScore(most)
	from = z.order.rank(func(score float64) bool { return score > low || score == low && !aboveLeast })
	to = z.order.rank(func(score float64) bool { return score > high || score == high && belowMost })
	return from, to, cmp.Or(lowErr, highErr)
}

// ranksOfIndices is ranksOfScores for two inclusive indices, which count from the end if they are negative.
func (z *sortedSet) ranksOfIndices(first, last string) (from, to int, _ error) {
	from, firstErr := strconv.Atoi(first)
	to, lastErr := strconv.Atoi(last)
	if firstErr != nil || lastErr != nil {
		return 0, 0, errInteger
	}
	if from < 0 {
		from += z.len()
	}
	if to < 0 {
		to += z.len()
	}
	return max(from, 0), max(min(to, z.len()-1)+1, 0), nil
}

// rangeQuery is ZRANGE or one of its older forms. It has the options WITHSCORES, BYSCORE and LIMIT.
type rangeQuery struct{ byScore, reversed bool }

func (q rangeQuery) run(z *sortedSet, args []string) reply {
	withScores, skip, limit := false, 0, -1
	for i := 2; i < len(args); i++ {
		switch option := strings.ToLower(args[i]); {
		case option == "withscores":
			withScores = true
		case option == "byscore" && !q.reversed:
			q.byScore = true
		case option == "limit" && q.byScore && i+2 < len(args):
			var skipErr, limitErr error
			skip, skipErr = strconv.Atoi(args[i+1])
			limit, limitErr = strconv.Atoi(args[i+2])
			if skipErr != nil || limitErr != nil || skip < 0 {
				return errInteger
			}
			i += 2
		default:
			return errSyntax
		}
	}
	ranks := z.ranksOfIndices
	if q.byScore {
		ranks = z.ranksOfScores
	}
	from, to, err := ranks(args[0], args[1])
	if err != nil {
		return err
	}
	from += min(skip, z.len())
	if limit >= 0 && limit < to-from {
		to = from + limit
	}
	if q.reversed {
		from, to = z.len()-to, z.len()-from
	}
	members := z.order.between(from, to)
	if q.reversed {
		slices.Reverse(members)
	}
	list := make([]string, 0, len(members))
	for _, m := range members {
		list = append(list, m.name)
		if withScores {
			list = append(list, formatScore(m.score))
		}
	}
	return list
}
