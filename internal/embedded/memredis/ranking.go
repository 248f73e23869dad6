package memredis

import (
	"cmp"
	"slices"
	"sort"
	"strings"
)

// maxBlock is the length at which a block of a ranking is split.
const maxBlock = 256

// ranking is a sorted list of members. It is kept in blocks, none of them empty, so that a change moves only a few members.
type ranking [][]member

type member struct {
	score float64
	name  string
}

func (a member) compare(b member) int {
	if a.score == b.score {
		return strings.Compare(a.name, b.name)
	}
	return cmp.Compare(a.score, b.score)
}

// locate returns where m is or belongs, in a ranking that has a block.
func (r ranking) locate(m member) (block, position int) {
	block = sort.Search(len(r)-1, func(i int) bool { return r[i][len(r[i])-1].compare(m) >= 0 })
	position, _ = slices.BinarySearchFunc(r[block], m, member.compare)
	return block, position
}

func (r ranking) with(m member) ranking {
	if len(r) == 0 {
		return ranking{{m}}
	}
	b, i := r.locate(m)
	r[b] = slices.Insert(r[b], i, m)
	if len(r[b]) < maxBlock {
		return r
	}
	upper := slices.Clone(r[b][maxBlock/2:])
	r[b] = slices.Delete(r[b], maxBlock/2, maxBlock)
	return slices.Insert(r, b+1, upper)
}

// without removes a member that the ranking has.
func (r ranking) without(m member) ranking {
	b, i := r.locate(m)
	r[b] = slices.Delete(r[b], i, i+1)
	if len(r[b]) == 0 {
		return slices.Delete(r, b, b+1)
	}
	return r
}

// rank returns how many members come before the first whose score passes a test. Every higher score must pass it too.
func (r ranking) rank(passes func(score float64) bool) (n int) {
	for _, block := range r {
		if passes(block[len(block)-1].score) {
			return n + sort.Search(len(block), func(i int) bool { return passes(block[i].score) })
		}
		n += len(block)
	}
	return n
}

// between returns a copy of the members from one rank up to, and not including, another.
func (r ranking) between(from, to int) (members []member) {
	for _, block := range r {
		if start, end := max(from, 0), min(to, len(block)); start < end {
			members = append(members, block[start:end]...)
		}
		from, to = from-len(block), to-len(block)
	}
	return members
}
