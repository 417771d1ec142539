// Package member keeps an instance in its consumer group.
//
// It speaks the group protocol itself, in a goroutine that never waits for the
// tasks, so that it knows exactly which generations it took part in. While that
// chain is unbroken every leader has seen its claims, and no claimed task has
// gone to anyone else. One such chain is a term.
package member

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/semel-stream/semel/streams/internal/assign"
	"github.com/semel-stream/semel/streams/internal/cluster"
	"github.com/semel-stream/semel/streams/internal/task"
)

// Config describes a member.
type Config struct {
	Group string
	// InstanceID is nil for a dynamic member.
	InstanceID        *string
	SessionTimeout    time.Duration
	HeartbeatInterval time.Duration
	ProbeInterval     time.Duration
	Assign            assign.Config
	// Report describes the instance, but for its claims and copies.
	Report func(context.Context) assign.Report
	// Topics is what the group's members read, and Partitions what a task
	// does. The broker and its tools learn these in the consumers' format.
	Topics     []string
	Partitions func(task.ID) []cluster.Partition
}

// A Lease is the identity under which a term's tasks may commit.
type Lease struct {
	Term       int64
	MemberID   string
	Generation int32
}

// A Member is one instance's place in the group.
type Member struct {
	Config
	client  *cluster.Client
	rejoin  chan struct{}
	changed chan struct{}

	// Run's own.
	id     string
	joined int32 // the last generation joined in this term, or 0

	mu sync.Mutex
	// lease changes when an assignment arrives or the term ends, never at a
	// join: the assignment is what says that the claims still hold.
	lease      Lease
	renewed    chan struct{} // closed when lease changes
	assignment assign.Assignment
	// held are the tasks that the instance took and has not released.
	held       []task.ID
	confirmed  time.Time
	rebalances int64
}

// New returns a member that has not joined yet.
func New(client *cluster.Client, config Config) *Member {
	return &Member{
		Config: config, client: client,
		rejoin: make(chan struct{}, 1), changed: make(chan struct{}, 1), renewed: make(chan struct{}),
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Changed is signalled when Take has something new.
func (m *Member) Changed() <-chan struct{} { return m.changed }

// Take returns the latest assignment, which is empty if the lease has no
// MemberID. The member claims its active tasks until they are released.
func (m *Member) Take() (Lease, assign.Assignment) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.held = m.claims()
	return m.lease, m.assignment
}

func (m *Member) claims() []task.ID {
	claims := slices.Concat(m.held, m.assignment.Active)
	slices.SortFunc(claims, task.ID.Compare)
	return slices.Compact(claims)
}

// Release says that of the tasks taken, only those in keep will commit again.
func (m *Member) Release(keep []task.ID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.held = slices.DeleteFunc(m.held, func(id task.ID) bool { return !slices.Contains(keep, id) })
}

// Rejoin asks for a rebalance.
func (m *Member) Rejoin() { signal(m.rejoin) }

// Lease returns the current lease, and a channel that is closed when it changes.
func (m *Member) Lease() (Lease, <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.lease, m.renewed
}

// Confirmed returns the last time that the coordinator surely counted the
// member in, and the term it was in.
func (m *Member) Confirmed() (time.Time, int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.confirmed, m.lease.Term
}

// Rebalances counts the assignments received.
func (m *Member) Rebalances() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.rebalances
}

func (m *Member) confirm(sent time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.confirmed = sent
}

// endTerm drops every claim. Others may have run the tasks meanwhile.
func (m *Member) endTerm(why string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.joined = 0
	if m.lease.MemberID == "" {
		return
	}
	m.client.Log.Warn("lost all tasks", "reason", why)
	m.held, m.confirmed = nil, time.Time{}
	m.publish(Lease{Term: m.lease.Term + 1}, assign.Assignment{})
}

func (m *Member) accept(generation int32, a assign.Assignment, sent time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.rebalances++
	m.confirmed = sent
	m.publish(Lease{m.lease.Term, m.id, generation}, a)
}

func (m *Member) publish(lease Lease, a assign.Assignment) {
	m.lease, m.assignment = lease, a
	close(m.renewed)
	m.renewed = make(chan struct{})
	signal(m.changed)
}
