package doctor_test

import (
	"strings"
	"testing"

	"github.com/semel-stream/semel/internal/doctor"
)

const eos = "application.id=a processing.guarantee=exactly_once_v2 "

// clientCases give a file, its findings as kind:subject, and what the Java
// client makes of it, which TestClientCasesOnJava checks.
var clientCases = []struct{ file, findings, java string }{
	{"acks=all", "", "idempotent"},
	{"acks=-1 retries=3 max.in.flight.requests.per.connection=5 enable.idempotence=TRUE transactional.id=t", "", "idempotent"},
	{"acks=1", "idempotence-off:acks", "plain"},
	{"acks=0 retries=0", "idempotence-off:acks idempotence-off:retries", "plain"},
	{"enable.idempotence=False acks=1", "idempotence-off:enable.idempotence", "plain"},
	{"max.in.flight.requests.per.connection=6", "idempotence-off:max.in.flight.requests.per.connection", "refused"},
	{"enable.idempotence=true acks=1", "refused-setting:acks", "refused"},
	{"transactional.id=t retries=0", "refused-setting:retries", "refused"},
	{"transactional.id=t enable.idempotence=false", "refused-setting:enable.idempotence", "refused"},
	{`acks="all"`, "refused-setting:acks", "refused"},
	{"acks=ALL", "refused-setting:acks", "refused"},
	{"retries=many", "refused-setting:retries", "refused"},

	{"group.id=g isolation.level=read_committed enable.auto.commit=false", "", "read_committed manual"},
	{"group.id=g", "read-uncommitted:isolation.level auto-commit:enable.auto.commit", "read_uncommitted auto"},
	{"isolation.level=read_uncommitted", "read-uncommitted:isolation.level", "read_uncommitted manual"},
	{"group.id=g isolation.level=read_committed enable.auto.commit=true", "auto-commit:enable.auto.commit", "read_committed auto"},
	{"isolation.level=READ_COMMITTED", "refused-setting:isolation.level", "refused"},

	{eos, "", "idempotent read_committed manual"},
	{eos + "producer.acks=all acks=1 consumer.isolation.level=read_committed", "", "idempotent read_committed manual"},
	{"application.id=a", "at-least-once:processing.guarantee", "idempotent read_uncommitted manual"},
	{"application.id=a producer.acks=1", "at-least-once:processing.guarantee idempotence-off:producer.acks", "plain read_uncommitted manual"},
	{"application.id=a processing.guarantee=exactly_once", "refused-setting:processing.guarantee", "refused"},
	{eos + "consumer.isolation.level=read_uncommitted enable.auto.commit=true",
		"overridden-setting:enable.auto.commit overridden-setting:consumer.isolation.level", "idempotent read_committed manual"},
	{eos + "enable.idempotence=false producer.transactional.id=t",
		"overridden-setting:enable.idempotence overridden-setting:producer.transactional.id", "idempotent read_committed manual"},
	{eos + "main.consumer.isolation.level=read_uncommitted", "read-uncommitted:main.consumer.isolation.level", "idempotent read_uncommitted manual"},
	{eos + "producer.acks=1", "refused-setting:producer.acks", "refused"},
	{eos + "max.in.flight.requests.per.connection=6", "refused-setting:max.in.flight.requests.per.connection", "refused"},
	{eos + "commit.interval.ms=30000", "refused-setting:commit.interval.ms", "refused"},
	{eos + "commit.interval.ms=30000 transaction.timeout.ms=60000", "refused-setting:commit.interval.ms", "refused"},
	{eos + "commit.interval.ms=30000 producer.transaction.timeout.ms=60000", "", "idempotent read_committed manual"},
}

func parseCase(file string) map[string]string {
	values := make(map[string]string)
	for field := range strings.FieldsSeq(file) {
		key, value, _ := strings.Cut(field, "=")
		values[key] = value
	}
	return values
}

func TestClientCases(t *testing.T) {
	for _, c := range clientCases {
		report := doctor.NewReport()
		if err := report.CheckClient(parseCase(c.file)); err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, f := range report.Findings {
			findings{report}.want(t, f.Kind, f.Subject)
			got = append(got, string(f.Kind)+":"+f.Subject)
		}
		if strings.Join(got, " ") != c.findings {
			t.Errorf("%s: got %q, want %q", c.file, got, c.findings)
		}
	}
}

func TestFileOfAnotherKindGetsNoCleanBill(t *testing.T) {
	if err := doctor.NewReport().CheckClient(parseCase("spring.kafka.producer.acks=1")); err == nil {
		t.Error("got no error")
	}
}
