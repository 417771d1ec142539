package security

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/broker/batch"
)

// The topic, group and transactional id that the requests name. All exist.
const topic, group, txnID = "orders", "readers", "billing"

func onTopic(op kmsg.ACLOperation) right   { return right{op, access.Topic, topic} }
func onGroup(op kmsg.ACLOperation) right   { return right{op, access.Group, group} }
func onTxn(op kmsg.ACLOperation) right     { return right{op, access.TransactionalID, txnID} }
func onCluster(op kmsg.ACLOperation) right { return right{op, access.Cluster, access.ClusterName} }

// row is a request, and all the rights that it needs.
type row struct {
	request kmsg.Request
	needs   []right
	// lists says that what the client may not see is left out, with no error.
	lists bool
	// beforeLogin says that it is served to anyone.
	beforeLogin bool
}

func needs(request kmsg.Request, rights ...right) row { return row{request: request, needs: rights} }
func lists(request kmsg.Request, r right) row {
	return row{request: request, needs: []right{r}, lists: true}
}
func open(request kmsg.Request) row { return row{request: request, beforeLogin: true} }

func one[T any](item T) []T { return []T{item} }

// rows has every request that the broker advertises.
func rows(topicID [16]byte) []row {
	const (
		read, write, describe, alter, remove = access.Read, access.Write, access.Describe, access.Alter, access.Delete
		topicConfigs, brokerConfigs          = kmsg.ConfigResourceTypeTopic, kmsg.ConfigResourceTypeBroker
		anything                             = 1
	)
	plain, transactional := produceRequest(topic, nil, batch.NoProducer, -1), produceRequest(topic, new(txnID), batch.Producer{ID: 1 << 30}, 0)
	plain.Topics[0].TopicID, transactional.Topics[0].TopicID = topicID, topicID
	fetch, part := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
	fetch.ReplicaID, fetch.Topics = -1, one(kmsg.FetchRequestTopic{Topic: topic, TopicID: topicID, Partitions: one(part)})
	first := one[int32](0)
	return []row{
		needs(plain, onTopic(write)),
		needs(transactional, onTopic(write), onTxn(write)),
		needs(fetch, onTopic(read)),
		needs(&kmsg.ListOffsetsRequest{ReplicaID: -1, Topics: one(kmsg.ListOffsetsRequestTopic{
			Topic: topic, Partitions: one(kmsg.ListOffsetsRequestTopicPartition{CurrentLeaderEpoch: -1, Timestamp: -1}),
		})}, onTopic(describe)),
		needs(&kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: one(kmsg.OffsetForLeaderEpochRequestTopic{
			Topic: topic, Partitions: one(kmsg.OffsetForLeaderEpochRequestTopicPartition{CurrentLeaderEpoch: -1}),
		})}, onTopic(describe)),
		needs(&kmsg.DeleteRecordsRequest{Topics: one(kmsg.DeleteRecordsRequestTopic{Topic: topic, Partitions: make([]kmsg.DeleteRecordsRequestTopicPartition, 1)})}, onTopic(remove)),
		needs(&kmsg.DescribeProducersRequest{Topics: one(kmsg.DescribeProducersRequestTopic{Topic: topic, Partitions: first})}, onTopic(read)),
		needs(&kmsg.WriteTxnMarkersRequest{Markers: one(kmsg.WriteTxnMarkersRequestMarker{
			ProducerID: 1 << 30, Topics: one(kmsg.WriteTxnMarkersRequestMarkerTopic{Topic: topic, Partitions: first}),
		})}, onCluster(alter)),

		needs(&kmsg.FindCoordinatorRequest{CoordinatorKey: group, CoordinatorKeys: one(group)}, onGroup(describe)),
		needs(&kmsg.FindCoordinatorRequest{Version: 1, CoordinatorType: 1, CoordinatorKey: txnID, CoordinatorKeys: one(txnID)}, onTxn(describe)),
		needs(&kmsg.JoinGroupRequest{Group: group}, onGroup(read)),
		needs(&kmsg.SyncGroupRequest{Group: group, ProtocolType: new("consumer"), Protocol: new("range")}, onGroup(read)),
		needs(&kmsg.HeartbeatRequest{Group: group}, onGroup(read)),
		needs(&kmsg.LeaveGroupRequest{Group: group, Members: make([]kmsg.LeaveGroupRequestMember, 1)}, onGroup(read)),
		needs(&kmsg.DescribeGroupsRequest{Groups: one(group)}, onGroup(describe)),
		lists(new(kmsg.ListGroupsRequest), onGroup(describe)),
		needs(commitRequest(group, topic), onGroup(read), onTopic(read)),
		needs(&kmsg.OffsetFetchRequest{
			Group: group, Topics: one(kmsg.OffsetFetchRequestTopic{Topic: topic, Partitions: first}),
			Groups: one(kmsg.OffsetFetchRequestGroup{Group: group, MemberEpoch: -1, Topics: one(kmsg.OffsetFetchRequestGroupTopic{Topic: topic, Partitions: first})}),
		}, onGroup(describe), onTopic(describe)),
		needs(&kmsg.OffsetDeleteRequest{Group: group, Topics: one(kmsg.OffsetDeleteRequestTopic{
			Topic: topic, Partitions: make([]kmsg.OffsetDeleteRequestTopicPartition, 1),
		})}, onGroup(remove), onTopic(read)),
		needs(&kmsg.DeleteGroupsRequest{Groups: one(group)}, onGroup(remove)),

		needs(&kmsg.InitProducerIDRequest{TransactionalID: new(txnID), TransactionTimeoutMillis: 1000, ProducerID: -1, ProducerEpoch: -1}, onTxn(write)),
		needs(&kmsg.InitProducerIDRequest{ProducerID: -1, ProducerEpoch: -1}, onCluster(access.IdempotentWrite)),
		needs(&kmsg.AddPartitionsToTxnRequest{TransactionalID: txnID, ProducerID: 1 << 30, Topics: one(kmsg.AddPartitionsToTxnRequestTopic{Topic: topic, Partitions: first})}, onTxn(write), onTopic(write)),
		needs(&kmsg.AddOffsetsToTxnRequest{TransactionalID: txnID, ProducerID: 1 << 30, Group: group}, onTxn(write), onGroup(read)),
		needs(&kmsg.TxnOffsetCommitRequest{TransactionalID: txnID, ProducerID: 1 << 30, Group: group, Generation: -1, Topics: one(kmsg.TxnOffsetCommitRequestTopic{
			Topic: topic, Partitions: make([]kmsg.TxnOffsetCommitRequestTopicPartition, 1),
		})}, onTxn(write), onGroup(read), onTopic(read)),
		needs(&kmsg.EndTxnRequest{TransactionalID: txnID, ProducerID: 1 << 30}, onTxn(write)),
		needs(&kmsg.DescribeTransactionsRequest{TransactionalIDs: one(txnID)}, onTxn(describe)),
		lists(&kmsg.ListTransactionsRequest{DurationFilterMillis: -1}, onTxn(describe)),

		open(&kmsg.ApiVersionsRequest{ClientSoftwareName: "test", ClientSoftwareVersion: "1"}),
		open(new(kmsg.SASLHandshakeRequest)),
		open(new(kmsg.SASLAuthenticateRequest)),
		needs(&kmsg.DescribeClusterRequest{EndpointType: 1}),
		needs(&kmsg.MetadataRequest{Topics: one(kmsg.MetadataRequestTopic{Topic: new(topic)})}, onTopic(describe)),
		lists(&kmsg.MetadataRequest{Version: 1}, onTopic(describe)),
		needs(&kmsg.DescribeLogDirsRequest{Version: 3}, onCluster(describe)),
		needs(&kmsg.CreateTopicsRequest{TimeoutMillis: 60_000, Topics: one(kmsg.CreateTopicsRequestTopic{Topic: "new", NumPartitions: 1, ReplicationFactor: 1})},
			right{access.Create, access.Topic, "new"}),
		needs(&kmsg.CreatePartitionsRequest{TimeoutMillis: 60_000, Topics: one(kmsg.CreatePartitionsRequestTopic{Topic: topic, Count: 2})}, onTopic(alter)),
		needs(&kmsg.DescribeConfigsRequest{Resources: one(kmsg.DescribeConfigsRequestResource{ResourceType: topicConfigs, ResourceName: topic})}, onTopic(access.DescribeConfigs)),
		needs(&kmsg.DescribeConfigsRequest{Resources: one(kmsg.DescribeConfigsRequestResource{ResourceType: brokerConfigs})}, onCluster(access.DescribeConfigs)),
		needs(&kmsg.AlterConfigsRequest{Resources: one(kmsg.AlterConfigsRequestResource{ResourceType: topicConfigs, ResourceName: topic})}, onTopic(access.AlterConfigs)),
		needs(&kmsg.AlterConfigsRequest{Resources: one(kmsg.AlterConfigsRequestResource{ResourceType: brokerConfigs})}, onCluster(access.AlterConfigs)),
		needs(&kmsg.IncrementalAlterConfigsRequest{Resources: one(kmsg.IncrementalAlterConfigsRequestResource{ResourceType: topicConfigs, ResourceName: topic})}, onTopic(access.AlterConfigs)),
		needs(&kmsg.IncrementalAlterConfigsRequest{Resources: one(kmsg.IncrementalAlterConfigsRequestResource{ResourceType: brokerConfigs})}, onCluster(access.AlterConfigs)),

		needs(&kmsg.DescribeACLsRequest{ResourceType: anything, ResourcePatternType: anything, Operation: anything, PermissionType: anything}, onCluster(describe)),
		needs(&kmsg.CreateACLsRequest{Creations: one(kmsg.CreateACLsRequestCreation{
			ResourceType: access.Topic, ResourceName: topic, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
			Principal: "User:eve", Host: "*", Operation: read, PermissionType: kmsg.ACLPermissionTypeAllow,
		})}, onCluster(alter)),
		needs(&kmsg.DeleteACLsRequest{Filters: one(kmsg.DeleteACLsRequestFilter{
			ResourceType: anything, ResourcePatternType: anything, Principal: new("User:eve"), Operation: anything, PermissionType: anything,
		})}, onCluster(alter)),
		needs(new(kmsg.DescribeClientQuotasRequest), onCluster(access.DescribeConfigs)),
		// Kafka fails to answer a denied request whose list is null.
		needs(&kmsg.DescribeUserSCRAMCredentialsRequest{Users: []kmsg.DescribeUserSCRAMCredentialsRequestUser{}}, onCluster(describe)),
		needs(&kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: one(kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
			Name: "eve", Mechanism: 1, Iterations: 4096, Salt: []byte("salt"), SaltedPassword: make([]byte, 32),
		})}, onCluster(alter)),

		needs(&kmsg.DescribeQuorumRequest{Topics: one(kmsg.DescribeQuorumRequestTopic{
			Topic: "__cluster_metadata", Partitions: make([]kmsg.DescribeQuorumRequestTopicPartition, 1),
		})}, onCluster(describe)),
		needs(&kmsg.AddRaftVoterRequest{ClusterID: new("another")}, onCluster(alter)),
		needs(&kmsg.RemoveRaftVoterRequest{ClusterID: new("another")}, onCluster(alter)),
		needs(&kmsg.EndQuorumEpochRequest{ClusterID: new("another"), Topics: one(kmsg.EndQuorumEpochRequestTopic{
			Partitions: make([]kmsg.EndQuorumEpochRequestTopicPartition, 1),
		})}, onCluster(alter)),

		// This comes last, as it takes away what the others name.
		needs(&kmsg.DeleteTopicsRequest{TimeoutMillis: 60_000, TopicNames: one(topic), Topics: one(kmsg.DeleteTopicsRequestTopic{Topic: new(topic)})}, onTopic(remove)),
	}
}
