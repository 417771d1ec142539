//go:build interop

package security

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/testkit"
	"github.com/semel-stream/semel/internal/testkit/kafkaproc"
)

// The table of rights is Apache Kafka's, in the versions that both serve.
func TestKafkaNeedsTheSameRights(t *testing.T) {
	var addrs [3]string
	for i := range addrs {
		port, err := testkit.ReservePort()
		check(t, err)
		defer port.Release()
		addrs[i] = port.Addr
	}
	plain, sasl, controller := addrs[0], addrs[1], addrs[2]
	listeners := "PLAINTEXT://" + plain + ",SASL_PLAINTEXT://" + sasl
	kafka, err := kafkaproc.Start(t.Context(), kafkaproc.Config{Listen: plain, Settings: with(kafkaproc.QuickSettings(), settings{
		"listeners": listeners + ",CONTROLLER://" + controller, "advertised.listeners": listeners, "controller.quorum.voters": "1@" + controller,
		"listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT", "inter.broker.listener.name": "PLAINTEXT",
		"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users": "User:admin;User:ANONYMOUS",
		"sasl.enabled.mechanisms": "PLAIN", "connection.failed.authentication.delay.ms": "0",

		"listener.name.sasl_plaintext.plain.sasl.jaas.config": "org.apache.kafka.common.security.plain." + guarded["sasl.jaas.config"],
	})})
	check(t, err)
	defer kafka.Close()

	var shared []versionRange
	theirs := advertised(dial(t, sasl))
	for _, ours := range advertised(dial(t, start(t).Addr())) {
		i := slices.IndexFunc(theirs, func(v versionRange) bool { return v.ApiKey == ours.ApiKey })
		if i >= 0 {
			shared = append(shared, versionRange{ApiKey: ours.ApiKey, MinVersion: max(ours.MinVersion, theirs[i].MinVersion), MaxVersion: min(ours.MaxVersion, theirs[i].MaxVersion)})
		} else if ours.ApiKey != int16(kmsg.EndQuorumEpoch) { // which only its controllers take
			t.Errorf("Kafka does not offer %s", kmsg.NameForKey(ours.ApiKey))
		}
	}
	testRights(t, sasl, shared, func() int64 { return 0 })
}
