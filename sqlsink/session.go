package sqlsink

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// leaveTimeout bounds the farewell to brokers that may be away.
const leaveTimeout = 3 * time.Second

// errRejoin ends a session whose place in a partition is not the database's.
var errRejoin = errors.New("the database holds another offset")

// A session is one Kafka client's membership of the group. The group only
// shares out the work; the database alone decides what has been applied.
type session struct {
	cfg    Config
	db     *database
	handle Handler
	stop   context.CancelCauseFunc

	client   *kgo.Client
	topicIDs map[string]string
	ready    chan struct{} // closed once client and topicIDs are set, for good

	batchRecords int // shrinks after a failure; the polling goroutine's

	mu     sync.Mutex // guards claims
	claims map[partition]*claim
}

// A claim is one assignment of a partition. A later assignment gets a new
// claim, so records are never judged by offsets they were not fetched from.
type claim struct {
	partition
	revoked atomic.Bool

	// Invariant: stored is an offset that the database has held, and every
	// record from there on that is not in hand is still to come from the client.
	stored atomic.Int64

	fetched  int64 // the offset after the last record polled; the polling goroutine's
	mirrored int64 // the last offset committed to the group; the watching goroutine's
}

// sameDatabase puts the database's token in the name of the group's protocol.
// Two databases that shared a group would each get only part of the records;
// this way the broker refuses the second.
type sameDatabase struct {
	kgo.GroupBalancer
	token string
}

func (b sameDatabase) ProtocolName() string { return "sqlsink-" + b.token }

func runSession(ctx context.Context, cfg Config, db *database, handle Handler) error {
	var token string
	err := retry(ctx, cfg.Logger, func() (err error) {
		token, err = db.register(ctx)
		return err
	})
	if err != nil {
		return err
	}

	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	s := &session{
		cfg: cfg, db: db, handle: handle, stop: stop,
		ready:        make(chan struct{}),
		batchRecords: cfg.MaxBatchRecords,
		claims:       make(map[partition]*claim),
	}
	// The client outlives ctx, to mirror the last offsets and leave the group.
	clientCtx, closeClient := context.WithCancel(context.WithoutCancel(ctx))
	defer closeClient()
	context.AfterFunc(ctx, func() { time.AfterFunc(leaveTimeout, closeClient) })
	if s.client, err = kgo.NewClient(s.clientOptions(clientCtx, token)...); err != nil {
		return err
	}
	defer func() {
		stop(nil)
		s.client.CloseAllowingRebalance()
	}()
	if s.topicIDs, err = s.findTopics(ctx); err != nil {
		return err
	}
	close(s.ready)

	var watcher sync.WaitGroup
	watcher.Go(func() { stop(s.watch(ctx)) })
	stop(s.consume(ctx))
	watcher.Wait()
	s.mirror(clientCtx)
	return context.Cause(ctx)
}

func (s *session) clientOptions(ctx context.Context, token string) []kgo.Opt {
	defaults := []kgo.Opt{
		kgo.ClientID("semel-sink"),
		kgo.SessionTimeout(10 * time.Second),
		kgo.HeartbeatInterval(time.Second),
		kgo.FetchMaxWait(500 * time.Millisecond),
		// How soon a restarted broker, or a new leader, is found.
		kgo.MetadataMinAge(500 * time.Millisecond),
	}
	if len(s.cfg.Brokers) > 0 {
		defaults = append(defaults, kgo.SeedBrokers(s.cfg.Brokers...))
	}
	return slices.Concat(defaults, s.cfg.ClientOptions, []kgo.Opt{
		kgo.WithContext(ctx),
		kgo.ConsumerGroup(s.cfg.Name),
		kgo.ConsumeTopics(s.cfg.Topics...),
		kgo.Balancers(sameDatabase{kgo.CooperativeStickyBalancer(), token}),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		// Offsets must pass transaction markers too, or lag never reaches zero.
		kgo.KeepControlRecords(),
		kgo.ConsumeStartOffset(kgo.NoResetOffset()),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.DisableAutoCommit(),
		kgo.BlockRebalanceOnPoll(),
		kgo.AdjustFetchOffsetsFn(s.assigned),
		kgo.OnPartitionsRevoked(s.revoked),
		kgo.OnPartitionsLost(s.revoked),
	})
}

// assigned starts new partitions at the database's offsets, whatever the
// group has committed.
func (s *session) assigned(ctx context.Context, added map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	select {
	case <-s.ready:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	var partitions []partition
	for topic, numbers := range added {
		for number := range numbers {
			partitions = append(partitions, s.partition(topic, number))
		}
	}
	if len(partitions) == 0 {
		return added, nil
	}
	var stored map[partition]int64
	err := retry(ctx, s.cfg.Logger, func() (err error) {
		stored, err = s.resumeOffsets(ctx, partitions)
		return err
	})
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		s.stop(err)
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range partitions {
		c := &claim{partition: p, fetched: stored[p], mirrored: -1}
		c.stored.Store(stored[p])
		s.claims[p] = c
		added[p.topic][p.number] = kgo.NoResetOffset().At(stored[p])
		s.cfg.Logger.Info("reading", "topic", p.topic, "partition", p.number, "offset", stored[p])
	}
	return added, nil
}

func (s *session) revoked(_ context.Context, _ *kgo.Client, lost map[string][]int32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for p, c := range s.claims {
		if slices.Contains(lost[p.topic], p.number) {
			c.revoked.Store(true)
			delete(s.claims, p)
		}
	}
}

func (s *session) partition(topic string, number int32) partition {
	return partition{topic, s.topicIDs[topic], number}
}

func (s *session) currentClaims() map[partition]*claim {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.claims)
}

// consume applies records until something ends the session.
func (s *session) consume(ctx context.Context) error {
	for {
		fetches := s.client.PollFetches(ctx)
		// Rebalances wait only while records are matched with their claims, so
		// a slow handler or an absent database never holds up the group.
		claims := s.currentClaims()
		s.client.AllowRebalance()
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		for _, fetch := range fetches {
			for _, topic := range fetch.Topics {
				for _, fetched := range topic.Partitions {
					c := claims[s.partition(topic.Topic, fetched.Partition)]
					if err := s.accept(ctx, c, topic.TopicID, fetched); err != nil {
						return err
					}
				}
			}
		}
	}
}

// accept takes one partition's share of a poll. Errors of the group as a whole
// come this way too, with no claim.
func (s *session) accept(ctx context.Context, c *claim, topicID [16]byte, fetched kgo.FetchPartition) error {
	if records := fetched.Records; len(records) > 0 {
		switch {
		case c == nil:
			return fmt.Errorf("%w: records came before their assignment", errRejoin)
		case topicID != [16]byte{} && topicIDText(topicID) != c.topicID:
			return s.recreated(c.topic)
		case records[0].Offset > c.fetched && fetched.LogStartOffset > c.fetched:
			// The client moves a first offset that is out of range without a word.
			return s.outOfRange(ctx, c)
		}
		c.fetched = records[len(records)-1].Offset + 1
		if err := s.apply(ctx, c, records); err != nil {
			return err
		}
	}

	err := fetched.Err
	_, truncated := errors.AsType[*kgo.ErrDataLoss](err)
	switch {
	case err == nil:
	case truncated:
		return fmt.Errorf("%w: %w", ErrInputDeleted, err)
	case errors.Is(err, kerr.OffsetOutOfRange) && c != nil:
		return s.outOfRange(ctx, c)
	case errors.Is(err, kerr.InconsistentGroupProtocol):
		return errors.New("its consumer group is in use by a sink on another database, or by another program; give each its own name")
	case refused(err):
		return err
	default:
		s.cfg.Logger.Warn("will try again", "cause", err)
	}
	return nil
}
