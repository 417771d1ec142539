package api

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// route is how one kind of request is served.
type route struct {
	min, max int16
	// elsewhere sends the client to the leader.
	elsewhere *kerr.Error
	start     func(*call, kmsg.Request) finish
}

// finish waits for the response. A nil response is no answer at all.
type finish func() kmsg.Response

// serve makes a route of a handler that fills in the response and returns.
func serve[Req kmsg.Request, Resp kmsg.Response](min, max int16, elsewhere *kerr.Error, handle func(*call, Req, Resp)) route {
	return route{min, max, elsewhere, func(c *call, req kmsg.Request) finish {
		resp := req.ResponseKind()
		handle(c, req.(Req), resp.(Resp))
		return func() kmsg.Response { return resp }
	}}
}

var routes map[kmsg.Key]route

// The table is filled here because ApiVersions both is in it and reads it.
func init() {
	leader, coordinator, controller := kerr.NotLeaderForPartition, kerr.NotCoordinator, kerr.NotController
	routes = map[kmsg.Key]route{
		kmsg.Produce:              {3, 13, leader, (*call).produce},
		kmsg.Fetch:                {4, 17, leader, (*call).fetch},
		kmsg.ListOffsets:          serve(1, 10, leader, (*call).listOffsets),
		kmsg.OffsetForLeaderEpoch: serve(2, 4, leader, (*call).offsetForLeaderEpoch),
		kmsg.DeleteRecords:        serve(0, 2, leader, (*call).deleteRecords),
		kmsg.DescribeProducers:    serve(0, 0, leader, (*call).describeProducers),
		kmsg.WriteTxnMarkers:      serve(1, 2, leader, (*call).writeTxnMarkers),

		kmsg.FindCoordinator:      serve(0, 6, coordinator, (*call).findCoordinator),
		kmsg.JoinGroup:            serve(0, 9, coordinator, (*call).joinGroup),
		kmsg.SyncGroup:            serve(0, 5, coordinator, (*call).syncGroup),
		kmsg.Heartbeat:            serve(0, 4, coordinator, (*call).heartbeat),
		kmsg.LeaveGroup:           serve(0, 5, coordinator, (*call).leaveGroup),
		kmsg.DescribeGroups:       serve(0, 6, coordinator, (*call).describeGroups),
		kmsg.ListGroups:           serve(0, 5, coordinator, (*call).listGroups),
		kmsg.DeleteGroups:         serve(0, 2, coordinator, (*call).deleteGroups),
		kmsg.OffsetCommit:         serve(2, 9, coordinator, (*call).offsetCommit),
		kmsg.OffsetFetch:          serve(1, 9, coordinator, (*call).offsetFetch),
		kmsg.OffsetDelete:         serve(0, 0, coordinator, (*call).offsetDelete),
		kmsg.InitProducerID:       serve(0, 5, coordinator, (*call).initProducerID),
		kmsg.AddPartitionsToTxn:   serve(0, 3, coordinator, (*call).addPartitionsToTxn),
		kmsg.AddOffsetsToTxn:      serve(0, 4, coordinator, (*call).addOffsetsToTxn),
		kmsg.TxnOffsetCommit:      serve(0, 5, coordinator, (*call).txnOffsetCommit),
		kmsg.EndTxn:               serve(0, 5, coordinator, (*call).endTxn),
		kmsg.DescribeTransactions: serve(0, 0, coordinator, (*call).describeTransactions),
		kmsg.ListTransactions:     serve(0, 2, coordinator, (*call).listTransactions),

		kmsg.ApiVersions:             serve(0, 4, controller, (*call).apiVersions),
		kmsg.Metadata:                serve(0, 13, controller, (*call).metadata),
		kmsg.DescribeCluster:         serve(0, 2, controller, (*call).describeCluster),
		kmsg.DescribeLogDirs:         serve(1, 4, controller, (*call).describeLogDirs),
		kmsg.CreateTopics:            serve(2, 7, controller, (*call).createTopics),
		kmsg.DeleteTopics:            serve(1, 6, controller, (*call).deleteTopics),
		kmsg.CreatePartitions:        serve(0, 3, controller, (*call).createPartitions),
		kmsg.DescribeConfigs:         serve(1, 4, controller, (*call).describeConfigs),
		kmsg.AlterConfigs:            serve(0, 2, controller, (*call).alterConfigs),
		kmsg.IncrementalAlterConfigs: serve(0, 1, controller, (*call).incrementalAlterConfigs),
		kmsg.DescribeClientQuotas:    serve(0, 1, controller, (*call).describeClientQuotas),

		kmsg.SASLHandshake:                serve(0, 1, controller, (*call).saslHandshake),
		kmsg.SASLAuthenticate:             serve(0, 2, controller, (*call).saslAuthenticate),
		kmsg.DescribeACLs:                 serve(1, 3, controller, (*call).describeACLs),
		kmsg.CreateACLs:                   serve(1, 3, controller, (*call).createACLs),
		kmsg.DeleteACLs:                   serve(1, 3, controller, (*call).deleteACLs),
		kmsg.DescribeUserSCRAMCredentials: serve(0, 0, controller, (*call).describeUserSCRAMCredentials),
		kmsg.AlterUserSCRAMCredentials:    serve(0, 0, controller, (*call).alterUserSCRAMCredentials),

		kmsg.DescribeQuorum:  serve(0, 2, controller, (*call).describeQuorum),
		kmsg.AddRaftVoter:    serve(0, 0, controller, (*call).addRaftVoter),
		kmsg.RemoveRaftVoter: serve(0, 0, controller, (*call).removeRaftVoter),
		kmsg.EndQuorumEpoch:  serve(0, 0, controller, (*call).endQuorumEpoch),
	}
}

func (*call) apiVersions(req *kmsg.ApiVersionsRequest, resp *kmsg.ApiVersionsResponse) {
	if r := routes[kmsg.ApiVersions]; req.Version > r.max {
		// The client learns our range from an answer that every version can read.
		resp.Version, resp.ErrorCode = 0, kerr.UnsupportedVersion.Code
		resp.ApiKeys = []kmsg.ApiVersionsResponseApiKey{{ApiKey: req.Key(), MinVersion: r.min, MaxVersion: r.max}}
		return
	}
	for _, key := range slices.Sorted(maps.Keys(routes)) {
		offered := kmsg.ApiVersionsResponseApiKey{ApiKey: int16(key), MinVersion: routes[key].min, MaxVersion: routes[key].max}
		if key == kmsg.Produce {
			offered.MinVersion = 0 // or older librdkafka stops compressing (KAFKA-18659)
		}
		resp.ApiKeys = append(resp.ApiKeys, offered)
	}
	// This is how clients learn that transactions v2 is on.
	const feature = "transaction.version"
	resp.FinalizedFeaturesEpoch = 1
	resp.FinalizedFeatures = []kmsg.ApiVersionsResponseFinalizedFeature{{Name: feature, MinVersionLevel: 2, MaxVersionLevel: 2}}
	if req.Version >= 4 { // before that, a minimum of 0 broke clients
		resp.SupportedFeatures = []kmsg.ApiVersionsResponseSupportedFeature{{Name: feature, MaxVersion: 2}}
	}
}
