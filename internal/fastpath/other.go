//go:build !amd64 || purego

package fastpath

func lz4Block(dst, block []byte) int { return portableLZ4(dst, block) }

func (s *Shapes) classify() {}

func (s *Shapes) follow(index uint32, i int, values []Value) (uint32, int) {
	return s.portableFollow(index, i, values)
}
