//go:build !linux

package main

// releaseStartupPages does nothing except on Linux.
func releaseStartupPages() {}
