package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/access"
)

func (c *call) describeLogDirs(req *kmsg.DescribeLogDirsRequest, resp *kmsg.DescribeLogDirsResponse) {
	if resp.ErrorCode = code(c.needOnCluster(access.Describe)); resp.ErrorCode != 0 {
		return
	}
	dir := kmsg.NewDescribeLogDirsResponseDir()
	dir.Dir = c.FS.Path(".")
	if space, err := c.FS.Space(); err != nil {
		dir.ErrorCode = kerr.KafkaStorageError.Code
	} else {
		dir.TotalBytes, dir.UsableBytes = space.TotalBytes, space.FreeBytes
	}
	wanted := req.Topics
	if wanted == nil {
		for _, t := range c.view.State.Topics() {
			all := make([]int32, len(t.Partitions))
			for i := range all {
				all[i] = int32(i)
			}
			wanted = append(wanted, kmsg.DescribeLogDirsRequestTopic{Topic: t.Name, Partitions: all})
		}
	}
	for _, rt := range wanted {
		topic, answer := c.view.State.Topic(rt.Topic), kmsg.DescribeLogDirsResponseDirTopic{Topic: rt.Topic}
		for _, index := range rt.Partitions {
			if p := topic.Partition(index); p != nil {
				answer.Partitions = append(answer.Partitions, kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: index, Size: p.Bytes()})
			}
		}
		if len(answer.Partitions) > 0 {
			dir.Topics = append(dir.Topics, answer)
		}
	}
	resp.Dirs = append(resp.Dirs, dir)
}
