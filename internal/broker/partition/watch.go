package partition

// Watcher wakes a reader when one of its logs has more for it, or is deleted.
// One goroutine owns it.
type Watcher struct {
	// C has a value if anything changed since the last was taken.
	C             chan struct{}
	committedOnly bool
	logs          []*Log
}

// NewWatcher returns a watcher of no logs yet.
func NewWatcher(committedOnly bool) *Watcher {
	return &Watcher{C: make(chan struct{}, 1), committedOnly: committedOnly}
}

// Watch adds a log. Read it afterwards, or a change may be missed.
func (w *Watcher) Watch(l *Log) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.watchers == nil {
		l.watchers = map[*Watcher]struct{}{}
	}
	l.watchers[w] = struct{}{}
	w.logs = append(w.logs, l)
}

// Stop lets go of the logs.
func (w *Watcher) Stop() {
	for _, l := range w.logs {
		l.mu.Lock()
		delete(l.watchers, w)
		l.mu.Unlock()
	}
}

func (w *Watcher) wake() {
	select {
	case w.C <- struct{}{}:
	default:
	}
}

// notify needs l.mu.
func (l *Log) notify(before Offsets) {
	now := l.offsets()
	for w := range l.watchers {
		if now.Visible(w.committedOnly) != before.Visible(w.committedOnly) || now.Start != before.Start {
			w.wake()
		}
	}
}
