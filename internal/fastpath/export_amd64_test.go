//go:build !purego

package fastpath

// BothWays runs a test with the assembly, if the CPU allows, and without.
func BothWays(test func()) {
	defer func(was bool) { hasAVX2 = was }(hasAVX2)
	test()
	hasAVX2 = false
	test()
}
