package doctor

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
)

// safeCopies is what lets a cluster lose a broker and still write to two.
const safeCopies = 3

const reassign = "Add replicas with kafka-reassign-partitions.sh"

func (e *exam) checkReplication(ctx context.Context) error {
	metadata, err := e.admin.Metadata(ctx)
	if err != nil {
		return err
	}
	described, err := e.admin.DescribeBrokerConfigs(ctx, metadata.Brokers[0].NodeID)
	if err != nil {
		return err
	}
	settings := make(map[string]int)
	for _, broker := range described {
		if broker.Err != nil {
			return fmt.Errorf("reading the settings of broker %s: %w", broker.Name, broker.Err)
		}
		for _, config := range broker.Configs {
			if n, err := strconv.Atoi(config.MaybeValue()); err == nil {
				settings[config.Key] = n
			}
		}
	}
	size := clusterSize{e.Report, len(metadata.Brokers)}

	copies := size.checkInternalTopic(metadata.Topics, transactionLog, "transaction.state.log.replication.factor", settings)
	size.checkInternalTopic(metadata.Topics, offsetsTopic, "offsets.topic.replication.factor", settings)
	if least := settings["transaction.state.log.min.isr"]; copies > 0 && least > copies {
		e.add(Finding{
			Kind: UnderReplicated, Subject: "transaction.state.log.min.isr",
			Summary:  "The transaction log has too few replicas to accept a write, so no transaction can begin.",
			Evidence: []string{fmt.Sprintf("transaction.state.log.min.isr is %d, and its replication factor is %d.", least, copies)},
			Remedy:   fmt.Sprintf("Set transaction.state.log.min.isr=%d, and min.insync.replicas likewise on %s if it exists.", max(1, copies-1), transactionLog),
		})
	}

	const consequence = "Kafka Streams cannot create its changelogs"
	size.checkCreatable("default.replication.factor", settings["default.replication.factor"], consequence+", nor any client a topic without a factor of its own")
	if factor, err := strconv.Atoi(e.ClientSettings["replication.factor"]); err == nil {
		size.checkCreatable("replication.factor", factor, consequence)
	}
	for _, topic := range e.survey.Metadata.Topics.Sorted() {
		if strings.HasSuffix(topic.Topic, "-changelog") {
			size.checkCopies(topic, "a store's state", reassign+fmt.Sprintf(", and set the application's replication factor to %d.", size.wanted()))
		}
	}
	return nil
}

// clusterSize judges replication factors against the number of live brokers.
type clusterSize struct {
	*Report
	brokers int
}

func (s clusterSize) wanted() int { return min(safeCopies, s.brokers) }

// checkInternalTopic returns the topic's replication factor, present or to come.
func (s clusterSize) checkInternalTopic(topics kadm.TopicDetails, name, setting string, settings map[string]int) int {
	if topic, exists := topics[name]; exists && topic.Err == nil {
		s.checkCopies(topic, "the outcome of transactions", reassign+".")
		return fewestCopies(topic)
	}
	factor := settings[setting]
	s.checkCreatable(setting, factor, name+" cannot be created, so clients wait for a coordinator until they time out")
	if factor > 0 && factor < s.wanted() {
		s.add(Finding{
			Kind: UnderReplicated, Subject: setting,
			Summary:  fmt.Sprintf("%s will be created with too few replicas for this cluster.", name),
			Evidence: []string{fmt.Sprintf("%s is %d, with %s.", setting, factor, counted(s.brokers, "broker"))},
			Remedy:   fmt.Sprintf("Set %s=%d on every broker before the topic is first used.", setting, s.wanted()),
		})
	}
	return factor
}

func (s clusterSize) checkCreatable(setting string, factor int, consequence string) {
	if factor > s.brokers {
		s.add(Finding{
			Kind: OverReplicated, Subject: setting,
			Summary:  consequence + ".",
			Evidence: []string{fmt.Sprintf("%s is %d, with %s alive.", setting, factor, counted(s.brokers, "broker"))},
			Remedy:   fmt.Sprintf("Bring up %d brokers, or set %s=%d.", factor, setting, s.brokers),
		})
	}
}

func (s clusterSize) checkCopies(topic kadm.TopicDetail, content, remedy string) {
	if copies := fewestCopies(topic); copies > 0 && copies < s.wanted() {
		s.add(Finding{
			Kind: UnderReplicated, Subject: topic.Topic,
			Summary:  fmt.Sprintf("%s has too few replicas for this cluster: one failed broker can stall or lose %s.", topic.Topic, content),
			Evidence: []string{fmt.Sprintf("Its replication factor is %d, with %s.", copies, counted(s.brokers, "broker"))},
			Remedy:   remedy,
		})
	}
}

func fewestCopies(topic kadm.TopicDetail) (copies int) {
	for _, partition := range topic.Partitions {
		if copies == 0 || len(partition.Replicas) < copies {
			copies = len(partition.Replicas)
		}
	}
	return copies
}
