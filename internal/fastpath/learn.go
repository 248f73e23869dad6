package fastpath

import (
	"bytes"
	"strconv"
)

// These bound the memory and the time that any input can make Shapes spend.
const (
	maxSteps        = 4096
	maxFamilies     = 6
	maxAlternatives = 24
	maxPathBytes    = 512
	maxLearnedBytes = 64 << 10
	// restFor is how many texts that do not match are passed over after a lesson that added nothing.
	restFor = 64
	// After forgetAfter texts that did not match, the steps are learned anew, so that keys which no longer occur do not fill them for ever.
	forgetAfter = 1 << 16
)

// learner is the part of Shapes that only Learn uses.
type learner struct {
	// states has the first alternative after each path of keys.
	states map[string]uint32
	// opaque has the paths of unwanted objects whose keys vary too much, such as maps by id. The general scanner passes over them.
	opaque map[string]bool
	// misses counts the texts that did not match. There is no lesson until it reaches nextLesson.
	misses, nextLesson int
	lesson
}

// lesson is the state of one call of Learn.
type lesson struct {
	// The text from unlearned on needs a step, which is an alternative
	// of the given state and follows the step last. Within an unwanted object or array, outermost is its path.
	unlearned        int
	state, outermost string
	last             uint32
	// family sets apart the states of texts that begin with different keys, as those of two SDKs mostly do. Each state then has fewer alternatives.
	family  string
	stopped bool
}

// Learn adds the shape of the object or array from i to end, which the Scanner has accepted and Match has not.
func (s *Shapes) Learn(i, end int) {
	s.misses++
	if end > len(s.text)-Padding || end-i > maxLearnedBytes || s.misses < s.nextLesson {
		return
	}
	if s.misses >= forgetAfter {
		s.steps, s.opaque, s.misses, s.nextLesson = s.steps[:0], nil, 0, 0
	}
	if len(s.steps) == 0 {
		s.steps, s.states = append(s.steps, step{then: finish}), map[string]uint32{}
	}
	s.lesson = lesson{unlearned: i}
	known := len(s.steps)
	if s.add(s.learnInside(i, Root, 1, ""), step{then: finish}, ""); len(s.steps) == known {
		s.nextLesson = s.misses + restFor
	}
}

// learnValue learns the value at i, within an object or array of the given depth, and returns the place after it.
// The path names the value by the keys that lead to it.
func (s *Shapes) learnValue(i, slot, depth int, path string) int {
	c, st := s.text[i], step{slot: uint32(slot), depth: uint16(depth)}
	members, entries := s.scanner.Reach(slot)
	nested := c == '{' || c == '['
	if c == '[' && entries || nested && s.opaque[path] {
		s.add(i, st.with(anything), path)
		return s.pass(i)
	}
	// A key that is repeated replaces all that was noted below it. An opening leaves that case to the general scanner.
	if members || nested && slot != Unwanted {
		s.add(i, st.with(opening), path+"=")
	}
	switch {
	case !nested:
		s.add(i, st.with(scalar), path)
		return s.pass(i)
	case slot != Unwanted:
		i = s.learnInside(i, slot, depth+1, path)
		s.add(i, st.with(closing), path)
		return i
	case s.outermost == "":
		s.outermost = path
		defer func() { s.outermost = "" }()
	}
	return s.learnInside(i, slot, depth+1, path)
}

// learnInside learns the members or entries of the object or array at i, and returns the place after it.
func (s *Shapes) learnInside(i, slot, depth int, path string) int {
	isObject := s.text[i] == '{'
	for i++; !s.stopped; {
		if i = s.nextToken(i); s.text[i] == '}' || s.text[i] == ']' {
			return i + 1
		}
		if !isObject {
			i = s.learnValue(i, Unwanted, depth, path+"[")
			continue
		}
		end := s.scanner.Scan(i, Unwanted, 0)
		if key := s.text[i:end]; len(path)+len(key) > maxPathBytes || bytes.IndexByte(key, '\\') >= 0 {
			s.stop()
		} else {
			i = s.learnValue(s.nextToken(end), s.scanner.Member(slot, key[1:len(key)-1]), depth, path+string(key))
		}
	}
	return i
}

// nextToken passes over spaces, commas and colons.
func (s *Shapes) nextToken(i int) int {
	return len(s.text) - len(bytes.TrimLeft(s.text[i:], " \t\r\n,:"))
}

// pass returns the place after the value at i, which is no part of any step's text.
func (s *Shapes) pass(i int) int {
	s.unlearned = s.scanner.Scan(i, Unwanted, 0)
	return s.unlearned
}

func (st step) with(then action) step {
	st.then = then
	return st
}

// add makes steps of the text up to end, the last of which is st and leads to the given state.
func (s *Shapes) add(end int, st step, state string) {
	for !s.stopped && end-s.unlearned > stepBytes {
		s.addStep(s.unlearned+stepBytes, step{then: moreText})
		s.state = strconv.Itoa(int(s.last)) // no path starts with a digit
	}
	if !s.stopped {
		s.addStep(end, st)
		s.state = state
	}
}

// addStep adds a step to the present state's alternatives, unless it is among them.
func (s *Shapes) addStep(end int, st step) {
	st.size = uint32(copy(st.text[:], s.text[s.unlearned:end]))
	st.mask, st.headMask = uint32(uint64(1)<<st.size-1), 1<<(8*st.size)-1
	state := s.family + s.state
	index, before, alternatives := s.states[state], uint32(0), 0
	for ; index != 0 && (s.steps[index].text != st.text || s.steps[index].then != st.then); alternatives++ {
		before, index = index, s.steps[index].other
	}
	if index == 0 {
		if len(s.steps) == maxSteps || alternatives == maxAlternatives {
			s.stop()
			return
		}
		index, s.steps = uint32(len(s.steps)), append(s.steps, st)
		if before == 0 {
			s.states[state] = index
		} else {
			s.steps[before].other = index
		}
	}
	if s.last != 0 {
		s.steps[s.last].next = s.states[state]
	} else if alternatives < maxFamilies {
		s.family = string(rune('a' + alternatives))
	}
	s.last, s.unlearned = index, end
}

// stop ends a lesson that does not fit. If an unwanted object is the cause, later lessons start over without looking into it.
func (s *Shapes) stop() {
	s.stopped = true
	if s.outermost != "" && len(s.opaque) < maxAlternatives {
		if s.opaque == nil {
			s.opaque = map[string]bool{}
		}
		s.opaque[s.outermost], s.steps = true, s.steps[:0]
	}
}
