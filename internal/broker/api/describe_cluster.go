package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (c *call) describeCluster(req *kmsg.DescribeClusterRequest, resp *kmsg.DescribeClusterResponse) {
	const brokerEndpoint = 1
	if req.Version >= 1 && req.EndpointType != brokerEndpoint {
		resp.ErrorCode, resp.ErrorMessage = kerr.MismatchedEndpointType.Code, new("Semel has no controller endpoint; connect to it as a broker")
		return
	}
	if req.IncludeClusterAuthorizedOperations {
		resp.ClusterAuthorizedOperations = c.clusterOperations()
	}
	l := c.layout()
	resp.EndpointType, resp.ClusterID, resp.ControllerID = brokerEndpoint, c.Replica.ClusterID().String(), l.leader.NodeID
	for _, b := range l.brokers {
		resp.Brokers = append(resp.Brokers, kmsg.DescribeClusterResponseBroker{NodeID: b.NodeID, Host: b.Host, Port: b.Port, Rack: b.Rack})
	}
}
