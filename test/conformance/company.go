package conformance

import "sync"

// A company is the scenes that take turns at some brokers. It bounds how many
// play at once, and lets them agree on a moment to take a broker down.
type company struct {
	seats chan struct{}

	mu      sync.Mutex // guards the rest, and is held while act runs
	playing int
	waiting []chan error
	act     func() error
}

func newCompany(seats int) *company { return &company{seats: make(chan struct{}, seats)} }

func (c *company) enter() {
	c.seats <- struct{}{}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.playing++
}

func (c *company) leave() {
	<-c.seats
	c.mu.Lock()
	defer c.mu.Unlock()
	c.playing--
	c.maybeAct()
}

// together waits until every scene at play has asked too, and acts once for all.
func (c *company) together(act func() error) error {
	done := make(chan error, 1)
	c.mu.Lock()
	c.waiting, c.act = append(c.waiting, done), act
	c.maybeAct()
	c.mu.Unlock()
	return <-done
}

func (c *company) maybeAct() {
	if len(c.waiting) == 0 || len(c.waiting) < c.playing {
		return
	}
	err := c.act()
	for _, done := range c.waiting {
		done <- err
	}
	c.waiting = nil
}
