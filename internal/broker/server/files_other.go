//go:build !unix

package server

import "math"

func fileLimit() int64 { return math.MaxInt32 }
