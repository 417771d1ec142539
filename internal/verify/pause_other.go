//go:build !unix

package verify

import (
	"errors"
	"os"
)

const canPause = false

func setFrozen(*os.Process, bool) error { return errors.ErrUnsupported }
