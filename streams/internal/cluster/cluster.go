// Package cluster asks the brokers about topics and offsets, and tells the
// errors worth waiting out from those that are not.
package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A Client is a connection to the brokers.
type Client struct {
	*kgo.Client
	Log *slog.Logger
}

// A Partition names one partition of a topic.
type Partition struct {
	Topic  string
	Number int32
}

func (p Partition) String() string { return fmt.Sprintf("topic %s, partition %d", p.Topic, p.Number) }

// permanent marks an error that no retry can mend.
type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

// Permanent marks err, unless it is nil, as one that no retry can mend.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanent{err}
}

// refusals are the answers that only a change of settings or rights can change.
var refusals = []*kerr.Error{
	kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.ClusterAuthorizationFailed,
	kerr.TransactionalIDAuthorizationFailed, kerr.SaslAuthenticationFailed, kerr.UnsupportedSaslMechanism,
	kerr.IllegalSaslState, kerr.UnsupportedVersion, kerr.UnsupportedForMessageFormat, kerr.UnsupportedCompressionType,
	kerr.InvalidTopicException, kerr.InvalidReplicationFactor, kerr.InvalidPartitions, kerr.InvalidConfig,
	kerr.PolicyViolation, kerr.InvalidRequest, kerr.InvalidTransactionTimeout, kerr.InvalidSessionTimeout,
	kerr.InvalidGroupID, kerr.InconsistentGroupProtocol, kerr.GroupMaxSizeReached,
	kerr.OffsetMetadataTooLarge, kerr.InvalidCommitOffsetSize,
}

// IsPermanent reports whether err will outlast any outage.
func IsPermanent(err error) bool {
	if _, ok := errors.AsType[permanent](err); ok {
		return true
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return true
	}
	code, ok := errors.AsType[*kerr.Error](err)
	return ok && slices.Contains(refusals, code)
}

// Backoff returns the pause after a number of failures in a row.
func Backoff(failures int) time.Duration {
	return min(10*time.Millisecond<<min(failures, 10), time.Second)
}

// Sleep waits for d, or returns the context's error.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// warnEvery spaces the warnings about one wait.
const warnEvery = 5 * time.Second

// Retry calls f until it succeeds or fails for good, or ctx ends.
func (c *Client) Retry(ctx context.Context, what string, f func() error) error {
	warned := time.Now()
	for failures := 0; ; failures++ {
		err := f()
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case IsPermanent(err):
			return fmt.Errorf("%s: %w", what, err)
		case time.Since(warned) >= warnEvery:
			warned = time.Now()
			c.Log.Warn("still trying", "to", what, "error", err)
		}
		if err := Sleep(ctx, Backoff(failures)); err != nil {
			return err
		}
	}
}

// A Topic is what the brokers say of a topic.
type Topic struct {
	ID      [16]byte
	Leaders []int32 // by partition; -1 if there is none
}

// Topics describes those of the named topics that exist.
func (c *Client) Topics(ctx context.Context, names []string) (map[string]Topic, error) {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{}
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	resp, err := req.RequestWith(ctx, c)
	if err != nil {
		return nil, err
	}
	topics := make(map[string]Topic)
	for _, t := range resp.Topics {
		if t.Topic == nil || t.ErrorCode == kerr.UnknownTopicOrPartition.Code {
			continue
		}
		if err := kerr.ErrorForCode(t.ErrorCode); err != nil {
			return nil, fmt.Errorf("topic %s: %w", *t.Topic, err)
		}
		slices.SortFunc(t.Partitions, func(a, b kmsg.MetadataResponseTopicPartition) int { return cmp.Compare(a.Partition, b.Partition) })
		topic := Topic{ID: t.TopicID}
		for _, p := range t.Partitions {
			topic.Leaders = append(topic.Leaders, p.Leader)
		}
		topics[*t.Topic] = topic
	}
	return topics, nil
}
