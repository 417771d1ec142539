//go:build !linux

package testkit

import "os/exec"

// Only Linux can tie a child's life to its parent's.
func dieWithParent(*exec.Cmd) {}

// Only Linux can wait for a stop and leave an exit for Wait.
func awaitStopped(int) error { return nil }
