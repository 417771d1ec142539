package run

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/streams/internal/assign"
	"github.com/semel-stream/semel/streams/internal/cluster"
	"github.com/semel-stream/semel/streams/internal/fetch"
	"github.com/semel-stream/semel/streams/internal/graph"
	"github.com/semel-stream/semel/streams/internal/member"
	"github.com/semel-stream/semel/streams/internal/state"
	"github.com/semel-stream/semel/streams/internal/task"
)

// An Instance is one member of an application.
type Instance struct {
	config Config
	plan   *graph.Plan
	env    *task.Env
	log    *slog.Logger
	counts counts
	// lastUnknownTopic is when a step last chose a topic that does not exist.
	lastUnknownTopic atomic.Pointer[time.Time]

	// Set as Run starts.
	started time.Time
	client  *cluster.Client
	fetcher *fetch.Fetcher
	catalog atomic.Pointer[catalog]
	// stop ends env.Context. Commits use grace, which ends some time after.
	stop       context.CancelFunc
	grace      context.Context
	background sync.WaitGroup

	attention     chan struct{} // the coordinator should look at the slots
	commitDue     chan struct{}
	recheckTopics chan struct{}
	barrier       barrier
	coordinator

	mu       sync.Mutex // guards the rest; only the coordinator changes slots
	id       string
	member   *member.Member
	slots    map[task.ID]*slot
	owners   []assign.Owner
	state    State
	err      error // the first that stopped the instance
	serving  bool  // queries may borrow shards
	borrowed sync.WaitGroup
}

// New returns an instance that has touched neither the disk nor the network.
func New(plan *graph.Plan, env *task.Env, config Config) *Instance {
	return &Instance{
		config: config, plan: plan, env: env, log: env.Log, id: config.InstanceID,
		attention: make(chan struct{}, 1), commitDue: make(chan struct{}, 1), recheckTopics: make(chan struct{}, 1),
		slots: make(map[task.ID]*slot), coordinator: newCoordinator(),
	}
}

// fail stops the instance. Run returns the first error given.
func (in *Instance) fail(err error) {
	stopping := in.env.Context.Err() != nil
	if err == nil || errors.Is(err, task.ErrInterrupted) || stopping && errors.Is(err, in.env.Context.Err()) {
		return
	}
	in.mu.Lock()
	if in.err == nil {
		in.err = err
	}
	in.mu.Unlock()
	in.stop()
}

// protect runs f, and stops the instance if it fails or the database panics.
func (in *Instance) protect(f func() error) { in.fail(state.Recover(f)) }

// Run runs the instance until ctx ends or an error stops it.
func (in *Instance) Run(ctx context.Context) error {
	if !in.begin() {
		return errors.New("an App runs only once; make another with streams.New")
	}
	in.started = time.Now()
	// A deadline would reach the steps as an error that a cancel does not.
	in.env.Context, in.stop = context.WithCancel(context.WithoutCancel(ctx))
	defer in.stop()
	defer context.AfterFunc(ctx, in.stop)()
	grace, endGrace := context.WithCancel(context.WithoutCancel(ctx))
	defer endGrace()
	in.grace = grace
	context.AfterFunc(in.env.Context, func() {
		_ = cluster.Sleep(grace, in.config.ShutdownTimeout) // early only if Run has returned
		endGrace()
	})

	in.protect(in.withState)
	in.setState(Stopped)
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.err
}

// withState runs the instance with its directory locked and its database open.
func (in *Instance) withState() (err error) {
	dir := filepath.Join(in.config.StateDir, in.plan.ApplicationID)
	unlock, err := lockDirectory(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, unlock()) }()
	if in.id == "" {
		id, err := storedInstanceID(dir)
		if err != nil {
			return err
		}
		in.mu.Lock()
		in.id = id
		in.mu.Unlock()
	}
	in.log = in.log.With("instance", in.id)
	in.env.Log, in.env.Now, in.env.Partitions = in.log, time.Now, in.partitions

	specs := slices.Concat(in.stores(), in.plan.Globals)
	in.env.DB, err = state.Open(state.Options{
		Dir: filepath.Join(dir, "pebble"), MemoryBytes: in.config.pebbleBytes(), Log: in.log,
		HasInMemory: slices.ContainsFunc(specs, func(s *state.Spec) bool { return s.InMemory }),
	})
	if err != nil {
		return fmt.Errorf("%s: %w; if it is damaged, delete it, and the stores are rebuilt from their changelogs", dir, err)
	}
	in.protect(in.withBrokers)
	in.mu.Lock()
	in.serving = false
	in.mu.Unlock()
	in.borrowed.Wait()
	return in.env.DB.Close()
}

func (in *Instance) withBrokers() error {
	ctx := in.env.Context
	client, err := kgo.NewClient(in.clientOptions()...)
	if err != nil {
		return err
	}
	defer client.Close()
	in.client = &cluster.Client{Client: client, Log: in.log}
	in.fetcher = fetch.New(in.client, in.config.fetchBytes(), func() { fetch.Signal(in.recheckTopics) })
	defer in.background.Wait()
	defer in.stop()
	in.background.Go(func() { in.fetcher.Run(ctx) })

	if err := in.prepareTopics(ctx); err != nil {
		return err
	}
	err = in.env.DB.DropOthers(func(store string) bool {
		spec, _, err := in.plan.Store(store)
		return err == nil && !spec.InMemory
	})
	if err != nil {
		return err
	}
	if err := in.loadGlobals(ctx); err != nil {
		return err
	}
	// This fences the instance's last run, and aborts what that left open.
	if err := in.newProducer(ctx); err != nil {
		return err
	}
	defer in.closeProducer()

	m := in.newMember()
	in.mu.Lock()
	in.member, in.serving = m, true
	in.mu.Unlock()
	in.background.Go(func() { in.fail(in.watchTopics(ctx)) })

	// The last commit needs the member, so it outlives ctx.
	memberCtx, endMember := context.WithCancel(in.grace)
	defer endMember()
	memberDone := make(chan struct{})
	go func() {
		defer close(memberDone)
		in.protect(func() error { return m.Run(memberCtx) })
	}()
	in.coordinate(ctx)
	endMember()
	<-memberDone
	if !in.config.StayInGroup {
		leaveCtx, cancel := context.WithTimeout(in.grace, farewellTimeout)
		defer cancel()
		if err := m.Leave(leaveCtx); err != nil {
			in.log.Warn("could not leave the group; the others take over after the session timeout", "error", err)
		}
	}
	return nil
}

// farewellTimeout bounds a request that only spares others a wait.
const farewellTimeout = 3 * time.Second

// clientOptions are the user's, between our defaults and our requirements.
func (in *Instance) clientOptions(required ...kgo.Opt) []kgo.Opt {
	return slices.Concat([]kgo.Opt{
		kgo.ClientID(in.plan.ApplicationID + "-" + in.id),
		kgo.SoftwareNameAndVersion("semel", "streams"),
		kgo.RetryBackoffFn(cluster.Backoff),
		kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.ConcurrentTransactionsBackoff(2 * time.Millisecond),
		kgo.DisableClientMetrics(),
	}, in.config.ClientOptions, []kgo.Opt{kgo.RecordPartitioner(kgo.ManualPartitioner())}, required)
}

func (in *Instance) newMember() *member.Member {
	config := member.Config{
		Group:          in.plan.ApplicationID,
		SessionTimeout: in.config.SessionTimeout, HeartbeatInterval: in.config.HeartbeatInterval,
		ProbeInterval: in.config.ProbeInterval, Assign: in.config.Assign,
		Report: in.report, Topics: in.sources(), Partitions: in.inputsOf,
	}
	if !in.config.Dynamic {
		config.InstanceID = new(in.id)
	}
	return member.New(in.client, config)
}

// inputsOf returns the partitions that a task reads.
func (in *Instance) inputsOf(id task.ID) (partitions []cluster.Partition) {
	if part := in.plan.Part(id.Part); part != nil {
		layout := in.catalog.Load().layout
		for _, topic := range part.Sources {
			if id.Partition < layout[topic] {
				partitions = append(partitions, cluster.Partition{Topic: topic, Number: id.Partition})
			}
		}
	}
	return partitions
}
