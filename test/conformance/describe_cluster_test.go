package conformance

import (
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestDescribeClusterAgreesWithMetadata(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachVersion(kmsg.DescribeCluster, func(s *scene, _ int16) {
			got, want := must[*kmsg.DescribeClusterResponse](s, controller, &kmsg.DescribeClusterRequest{EndpointType: 1}), s.metadata()
			equal(s, "cluster id", &got.ClusterID, want.ClusterID)
			equal(s, "controller", got.ControllerID, want.ControllerID)
			equal(s, "brokers",
				sorted(collect(got.Brokers, func(b kmsg.DescribeClusterResponseBroker) string { return hostPort(b.Host, b.Port) })),
				sorted(collect(want.Brokers, func(b kmsg.MetadataResponseBroker) string { return hostPort(b.Host, b.Port) })))
		})
	})
}

func TestBrokerIsNoControllerEndpoint(t *testing.T) {
	scenario(t, func(s *scene) {
		s.answers(s.try(controller, &kmsg.DescribeClusterRequest{EndpointType: 2}), kerr.MismatchedEndpointType)
	})
}

func TestDescribeLogDirsGivesPartitionSizes(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, b := s.partitions(3), plain("a", "b")
		orders[0].writeBatch(b)
		sizes := func(s *scene, wanted []kmsg.DescribeLogDirsRequestTopic) map[int32]int64 {
			dir := only(s, must[*kmsg.DescribeLogDirsResponse](s, orders[0].leader(), &kmsg.DescribeLogDirsRequest{Topics: wanted}).Dirs)
			s.check(filepath.IsAbs(dir.Dir), "the directory %q is not absolute", dir.Dir)
			s.check(s.version(kmsg.DescribeLogDirs) < 4 || 0 < dir.UsableBytes && dir.UsableBytes <= dir.TotalBytes,
				"%d of %d bytes are usable", dir.UsableBytes, dir.TotalBytes)
			sizes := map[int32]int64{}
			for _, t := range dir.Topics {
				for _, p := range t.Partitions {
					if t.Topic == orders[0].topic {
						sizes[p.Partition] = p.Size
					}
				}
			}
			return sizes
		}
		size := int64(len(b.encode()))
		s.eachVersion(kmsg.DescribeLogDirs, func(s *scene, _ int16) {
			some := []kmsg.DescribeLogDirsRequestTopic{{Topic: orders[0].topic, Partitions: []int32{0, 1, 7}}, {Topic: "missing", Partitions: []int32{0}}}
			equal(s, "sizes of some", sizes(s, some), map[int32]int64{0: size, 1: 0})
			equal(s, "sizes of all", sizes(s, nil), map[int32]int64{0: size, 1: 0, 2: 0})
		})
	})
}
