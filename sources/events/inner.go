package events

// The methods in this file look inside values that the scanner has already checked: strings, arrays and objects.

// text returns a string's unescaped text, or any other value as written.
func (s *scanner) text(v *value) []byte {
	if v.Kind == escaped {
		s.unescape(v)
	}
	return s.record[v.Start:v.End:v.End]
}

// unescape points v at its unescaped text, which it adds to s.record.
func (s *scanner) unescape(v *value) {
	start := len(s.record)
	s.record = appendUnescaped(s.record, s.record[v.Start:v.End])
	*v = value{Start: uint32(start), End: uint32(len(s.record)), Kind: plain}
}

// open replaces a string that holds a JSON object or array by that value, and notes what is below n, which may
// be nil. If the string only starts like one, it becomes broken. Any other value stays as it is.
func (s *scanner) open(v *value, n *node) {
	if v.Kind != plain && v.Kind != escaped {
		return
	}
	text := s.text(v)
	first := skipSpace(text, 0)
	if c := at(text, first); c != '{' && c != '[' {
		return
	}
	was, start := *v, len(s.record)
	s.record = append(append(s.record, text[first:]...), padding[:]...)
	if end := s.value(start, n, 0); end >= 0 && skipSpace(s.record, end) == len(s.record)-len(padding) {
		*v = value{Start: uint32(start), End: uint32(end), Kind: nested}
		return
	}
	if n != nil {
		clear(s.values[n.slot:n.end])
	}
	*v = value{Start: was.Start, End: was.End, Kind: broken}
}

// openParents opens every string that a path leads through.
func (s *scanner) openParents() {
	for _, n := range s.parents {
		s.open(&s.values[n.slot], n)
	}
}

func (s *scanner) isArray(v *value) bool  { return v.Kind == nested && s.record[v.Start] == '[' }
func (s *scanner) isObject(v *value) bool { return v.Kind == nested && s.record[v.Start] == '{' }

// nextEntry returns the offset of an array's next entry or an object's next key, or -1 if there is none.
// The offset i is that of the opening bracket, or the one after the previous entry.
func (s *scanner) nextEntry(i int) int {
	b := s.record
	if i = skipSpace(b, i); b[i] != ']' && b[i] != '}' {
		i = skipSpace(b, i+1)
	}
	if b[i] == ']' || b[i] == '}' {
		return -1
	}
	return i
}

// element scans the array entry at i into s.values, as if it were a record, and returns the offset after it.
func (s *scanner) element(i int) (end int, isObject bool) {
	whole := &s.values[s.root.slot]
	if s.record[i] == '{' {
		end = s.whole(i)
		*whole = value{Start: uint32(i), End: uint32(end), Kind: nested}
	} else {
		end = s.value(i, s.root, 0)
		s.open(whole, s.root)
	}
	s.openParents()
	return end, s.isObject(whole)
}

// entry returns the value at i and the offset after it.
func (s *scanner) entry(i int) (value, int) {
	end := s.value(i, &s.spare, 0)
	return s.values[s.spare.slot], end
}

// entries appends the entries of an array. It stops at one more than MaxEvents.
func (s *scanner) entries(dst []value, array *value) []value {
	for i := s.nextEntry(int(array.Start)); i >= 0 && len(dst) <= MaxEvents; i = s.nextEntry(i) {
		var v value
		v, i = s.entry(i)
		dst = append(dst, v)
	}
	return dst
}

// member returns the key and the value of the object member at i, and the offset after it.
func (s *scanner) member(i int) (key []byte, v value, end int) {
	name, end := s.entry(i)
	v, end = s.entry(skipSpace(s.record, skipSpace(s.record, end)+1))
	return s.text(&name), v, end
}
