package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/access"
)

// There are no quotas, but Kafka's configs tool asks for them to describe a user.
func (c *call) describeClientQuotas(_ *kmsg.DescribeClientQuotasRequest, resp *kmsg.DescribeClientQuotasResponse) {
	if refusal := c.requireOnCluster(access.DescribeConfigs); refusal.Err != nil {
		resp.ErrorCode, resp.ErrorMessage = refusal.Err.Code, &refusal.Reason
		return
	}
	resp.Entries = []kmsg.DescribeClientQuotasResponseEntry{} // null would mean an error
}
