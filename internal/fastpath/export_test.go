package fastpath

// LZ4Block and PortableLZ4 are the two versions of the LZ4 decoder.
var LZ4Block, PortableLZ4 = lz4Block, portableLZ4

// Steps returns how many steps have been learned.
func (s *Shapes) Steps() int { return len(s.steps) }
