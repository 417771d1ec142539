package security

import (
	"bytes"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/broker/batch"
)

var denials = map[kmsg.ACLResourceType]*kerr.Error{
	access.Topic: kerr.TopicAuthorizationFailed, access.Group: kerr.GroupAuthorizationFailed,
	access.Cluster: kerr.ClusterAuthorizationFailed, access.TransactionalID: kerr.TransactionalIDAuthorizationFailed,
}

func isDenial(err *kerr.Error) bool {
	for _, denial := range denials {
		if err == denial {
			return true
		}
	}
	return false
}

type versionRange = kmsg.ApiVersionsResponseApiKey

func advertised(c conn) []versionRange {
	return c.send(new(kmsg.ApiVersionsRequest)).(*kmsg.ApiVersionsResponse).ApiKeys
}

func TestEveryRequestHasARow(t *testing.T) {
	for _, offered := range advertised(dial(t, start(t).Addr())) {
		if !slices.ContainsFunc(rows([16]byte{}), func(r row) bool { return r.request.Key() == offered.ApiKey }) {
			t.Errorf("%s is advertised, and has no row in rights_test.go", kmsg.NameForKey(offered.ApiKey))
		}
	}
}

func TestEveryRequestAsAnonymousDeniedAndAllowed(t *testing.T) {
	t.Parallel()
	addr := start(t, guarded).Addr()
	admin := logIn(t, addr, "admin")
	testRights(t, addr, advertised(admin), func() int64 {
		return admin.send(new(kmsg.DescribeQuorumRequest)).(*kmsg.DescribeQuorumResponse).Topics[0].Partitions[0].HighWatermark
	})
}

// testRights sends each row in each version. commands counts what the broker
// has carried out.
func testRights(t *testing.T, addr string, versions []versionRange, commands func() int64) {
	admin, ann := logIn(t, addr, "admin"), logIn(t, addr, "ann")
	all := rows(admin.createTopic(topic, 1))
	for _, req := range []kmsg.Request{
		&kmsg.FindCoordinatorRequest{CoordinatorKey: group}, &kmsg.FindCoordinatorRequest{Version: 1, CoordinatorType: 1, CoordinatorKey: txnID},
		commitRequest(group, topic), initRequest(new(txnID)),
	} {
		await(t, "the coordinators", func() bool { return errorsIn(admin.send(req)) == nil })
	}
	inEachVersion := func(r row, f func()) {
		i := slices.IndexFunc(versions, func(v versionRange) bool { return v.ApiKey == r.request.Key() })
		if i < 0 {
			return
		}
		// A version that is set is the first that can say what the row asks.
		first, given := versions[i].MinVersion, r.request.GetVersion()
		switch kmsg.Key(r.request.Key()) {
		case kmsg.Produce:
			first = 3 // the earlier ones are advertised only
		case kmsg.FindCoordinator, kmsg.Metadata, kmsg.DescribeLogDirs:
			first = max(first, given)
		}
		for version := first; version <= versions[i].MaxVersion; version++ {
			r.request.SetVersion(version)
			f()
		}
		r.request.SetVersion(given)
	}
	shows := func(resp kmsg.Response, r row) bool {
		return bytes.Contains(resp.AppendTo(nil), []byte(r.needs[0].name))
	}

	// Rights on other names must not help.
	elsewhere := []right{{access.Read, access.Topic, "other"}, {kmsg.ACLOperationAll, access.Group, "other"}, {kmsg.ACLOperationAll, access.TransactionalID, "other"}}
	for _, r := range all {
		name := kmsg.NameForKey(r.request.Key())
		inEachVersion(r, func() {
			if stranger := dial(t, addr); !r.beforeLogin {
				stranger.wantClosed(frame(r.request))
			} else if r.request.Key() == int16(kmsg.ApiVersions) {
				stranger.want(stranger.send(r.request))
			} else if _, err := stranger.try(r.request); err == nil {
				stranger.wantClosed(frame(new(kmsg.MetadataRequest))) // an empty login is none
			}
		})
		for i, lacking := range r.needs {
			admin.grant("ann", slices.Concat(r.needs[:i], r.needs[i+1:], elsewhere)...)
			before := commands()
			inEachVersion(r, func() {
				resp := ann.send(r.request)
				if got := errorsIn(resp); r.lists && (got != nil || shows(resp, r)) || !r.lists && !slices.Equal(got, one(denials[lacking.kind])) {
					t.Errorf("%s v%d without %v: got errors %v in %+v", name, r.request.GetVersion(), lacking, got, resp)
				}
			})
			// OffsetDelete goes on with the partitions that are left, even if none is.
			if commands() != before && r.request.Key() != int16(kmsg.OffsetDelete) {
				t.Errorf("%s without %v reached the log", name, lacking)
			}
		}
	}
	for _, r := range all {
		if r.beforeLogin {
			continue
		}
		admin.grant("ann", r.needs...)
		inEachVersion(r, func() {
			if resp := ann.send(r.request); slices.ContainsFunc(errorsIn(resp), isDenial) || r.lists && !shows(resp, r) {
				t.Errorf("%s v%d with %v: got %+v", kmsg.NameForKey(r.request.Key()), r.request.GetVersion(), r.needs, resp)
			}
		})
	}
}

func TestAnotherUserCannotTouchAProducer(t *testing.T) {
	t.Parallel()
	addr := start(t, guarded).Addr()
	admin, ann, bob := logIn(t, addr, "admin"), logIn(t, addr, "ann"), logIn(t, addr, "bob")
	admin.createTopic(topic, 1)
	admin.grant("ann", onTopic(access.Write), onTxn(access.Write))
	admin.grant("bob", onTopic(access.Write), right{access.Write, access.TransactionalID, "bobs"})
	inTxn, idempotent := ann.initProducer(new(txnID)), ann.initProducer(nil)
	bob.initProducer(new("bobs"))

	// Before ann's first writes, and then between them.
	for sequence := range int32(2) {
		bob.want(bob.send(initRequest(new(txnID))), kerr.TransactionalIDAuthorizationFailed)
		bob.want(bob.send(&kmsg.EndTxnRequest{Version: 5, TransactionalID: txnID, ProducerID: inTxn.ID}), kerr.TransactionalIDAuthorizationFailed)
		bob.want(bob.send(&kmsg.EndTxnRequest{Version: 5, TransactionalID: "bobs", ProducerID: inTxn.ID}), kerr.InvalidProducerIDMapping)
		bob.want(bob.send(&kmsg.InitProducerIDRequest{Version: 4, TransactionalID: new("bobs"), TransactionTimeoutMillis: 1000, ProducerID: inTxn.ID}), kerr.ProducerFenced)
		bob.want(bob.send(produceRequest(topic, new(txnID), inTxn, sequence)), kerr.TransactionalIDAuthorizationFailed)
		for _, victim := range []batch.Producer{inTxn, idempotent} {
			bob.want(bob.send(produceRequest(topic, new("bobs"), victim, sequence)), kerr.InvalidProducerIDMapping)
			bob.want(bob.send(produceRequest(topic, nil, victim, sequence)), kerr.ClusterAuthorizationFailed)
			bob.want(bob.send(produceRequest(topic, nil, batch.Producer{ID: victim.ID, Epoch: 100}, 0)), kerr.ClusterAuthorizationFailed)
		}
		for i, req := range []kmsg.Request{produceRequest(topic, new(txnID), inTxn, sequence), produceRequest(topic, nil, idempotent, sequence)} {
			resp := ann.send(req).(*kmsg.ProduceResponse)
			if ann.want(resp); resp.Topics[0].Partitions[0].BaseOffset != int64(2*sequence)+int64(i) {
				t.Fatalf("ann's write %d of round %d is at %d", i, sequence, resp.Topics[0].Partitions[0].BaseOffset)
			}
		}
	}
	ann.want(ann.send(&kmsg.EndTxnRequest{Version: 5, TransactionalID: txnID, ProducerID: inTxn.ID, Commit: true}))
}

func TestWhatAClientMayNotDescribeIsLeftOut(t *testing.T) {
	t.Parallel()
	addr := start(t, guarded).Addr()
	admin, ann := logIn(t, addr, "admin"), logIn(t, addr, "ann")
	id := admin.createTopic(topic, 1)
	admin.want(admin.send(commitRequest(group, topic)))
	admin.want(admin.send(produceRequest(topic, new(txnID), admin.initProducer(new(txnID)), 0)))
	admin.grant("ann", onGroup(access.Read), onTxn(access.Write), right{access.Write, access.Topic, "missing"})
	for _, req := range []kmsg.Request{
		&kmsg.OffsetFetchRequest{Version: 7, Group: group},
		&kmsg.DescribeTransactionsRequest{TransactionalIDs: one(txnID)},
		&kmsg.MetadataRequest{Version: 12, Topics: one(kmsg.MetadataRequestTopic{TopicID: id})},
	} {
		shown := func(c conn) bool { return bytes.Contains(c.send(req).AppendTo(nil), []byte(topic)) }
		if shown(ann) || !shown(admin) {
			t.Errorf("%s shows the topic to ann: %t, to admin: %t", kmsg.NameForKey(req.Key()), shown(ann), shown(admin))
		}
	}
	ann.want(ann.send(&kmsg.DeleteTopicsRequest{Version: 6, Topics: one(kmsg.DeleteTopicsRequestTopic{TopicID: id})}), kerr.TopicAuthorizationFailed)
	// The right to write is none to create.
	ann.want(ann.send(&kmsg.MetadataRequest{Topics: one(kmsg.MetadataRequestTopic{Topic: new("missing")})}), kerr.TopicAuthorizationFailed)

	described := ann.send(&kmsg.DescribeGroupsRequest{Version: 5, Groups: one(group), IncludeAuthorizedOperations: true})
	if got := described.(*kmsg.DescribeGroupsResponse).Groups[0].AuthorizedOperations; got != 1<<access.Read|1<<access.Describe {
		t.Errorf("ann's operations on the group are %b", got)
	}
}

func TestACLsNeedAnAuthorizer(t *testing.T) {
	t.Parallel()
	c := dial(t, start(t).Addr())
	c.want(c.send(&kmsg.CreateACLsRequest{Version: 3, Creations: make([]kmsg.CreateACLsRequestCreation, 1)}), kerr.SecurityDisabled)
}
