package sqlsink

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"time"
)

const (
	firstPause = 20 * time.Millisecond
	maxPause   = 2 * time.Second
)

// temporary makes an error match ErrRetry without changing its text.
type temporary struct{ error }

func (t temporary) Unwrap() error      { return t.error }
func (temporary) Is(target error) bool { return target == ErrRetry }

// retry calls f until its error is not temporary, or ctx ends.
func retry(ctx context.Context, log *slog.Logger, f func() error) error {
	for pause := firstPause; ; pause = min(2*pause, maxPause) {
		err := f()
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if !errors.Is(err, ErrRetry) {
			return err
		}
		log.Warn("will try again", "cause", err)
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pause/2 + rand.N(pause/2)):
		}
	}
}
