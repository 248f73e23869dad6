//go:build !amd64 || purego

package fastpath

// BothWays runs a test once, since this build has no assembly.
func BothWays(test func()) { test() }
