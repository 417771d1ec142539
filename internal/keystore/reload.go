package keystore

import (
	"bytes"
	"crypto/tls"
	"log/slog"
	"slices"
	"sync"
)

// Reloader follows the files that its settings name.
type Reloader struct {
	settings Settings
	logger   *slog.Logger

	mu       sync.Mutex // guards what follows
	config   *tls.Config
	seen     sources // the last that were read, good or not
	reported string
}

// NewReloader loads the files for the first time.
func NewReloader(s Settings, logger *slog.Logger) (*Reloader, error) {
	all, err := s.read()
	if err != nil {
		return nil, err
	}
	config, err := s.build(all)
	return &Reloader{settings: s, logger: logger, config: config, seen: all}, err
}

// Current returns a copy of the configuration that the files now give or, while
// they are broken or half replaced, of the last that they gave. Reading them
// costs little beside a handshake.
func (r *Reloader) Current() *tls.Config {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.reload(); err != nil && err.Error() != r.reported {
		r.reported = err.Error()
		r.logger.Error("the certificates in use are kept, as their files cannot be loaded", "error", err)
	}
	return r.config.Clone()
}

func (r *Reloader) reload() error {
	all, err := r.settings.read()
	same := func(a, b source) bool { return bytes.Equal(a.data, b.data) }
	if err != nil || slices.EqualFunc(all.keys, r.seen.keys, same) && slices.EqualFunc(all.trust, r.seen.trust, same) {
		return err
	}
	r.seen = all
	config, err := r.settings.build(all)
	if err == nil {
		r.config, r.reported = config, ""
		r.logger.Info("loaded new certificates")
	}
	return err
}
