package api

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/broker/batch"
	"github.com/semel-stream/semel/internal/broker/state"
)

// writeTxnMarkers serves an operator's abort. Only a transaction's owner can commit it.
func (c *call) writeTxnMarkers(req *kmsg.WriteTxnMarkersRequest, resp *kmsg.WriteTxnMarkersResponse) {
	var denied *kerr.Error
	if !c.mayOnCluster(access.ClusterAction) {
		denied = c.needOnCluster(access.Alter)
	}
	for _, marker := range req.Markers {
		answer := kmsg.WriteTxnMarkersResponseMarker{ProducerID: marker.ProducerID}
		for _, rt := range marker.Topics {
			topic := kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: rt.Topic}
			for _, index := range rt.Partitions {
				err := cmp.Or(denied, kerr.InvalidRequest)
				if denied == nil && !marker.Committed {
					err = c.do(&state.AbortTxn{
						Producer:  batch.Producer{ID: marker.ProducerID, Epoch: marker.ProducerEpoch},
						Partition: state.TopicPartition{Topic: rt.Topic, Partition: index},
					}).Err
				}
				topic.Partitions = append(topic.Partitions, kmsg.WriteTxnMarkersResponseMarkerTopicPartition{Partition: index, ErrorCode: code(err)})
			}
			answer.Topics = append(answer.Topics, topic)
		}
		resp.Markers = append(resp.Markers, answer)
	}
}
