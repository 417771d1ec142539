package doctor

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const inFlight = "max.in.flight.requests.per.connection"

// The settings that show which kind of client a file is for.
var (
	streamsKeys  = []string{"application.id", "processing.guarantee"}
	producerKeys = []string{"acks", "retries", "enable.idempotence", inFlight, "transactional.id", "key.serializer", "value.serializer"}
	consumerKeys = []string{"group.id", "isolation.level", "enable.auto.commit", "auto.offset.reset", "key.deserializer", "value.deserializer"}
)

// CheckClient adds the findings about a client's settings, as Apache Kafka's
// Java clients and Kafka Streams read them.
func (r *Report) CheckClient(values map[string]string) error {
	s := settings{Report: r, values: values}
	switch {
	case s.hasAny(streamsKeys):
		s.checkStreams()
	case s.hasAny(producerKeys) || s.hasAny(consumerKeys):
		s.checkProducer(false)
		if s.hasAny(consumerKeys) {
			s.checkConsumer()
		}
	case s.get("bootstrap.servers").isSet:
		r.note("The file sets nothing that bears on exactly-once. Those defaults suit a producer; a consumer would read uncommitted records.")
	default:
		return errors.New("it has no setting of a Kafka producer, consumer or Streams application, such as bootstrap.servers, acks or group.id")
	}
	return nil
}

// settings is one client's view of a file.
type settings struct {
	*Report
	values map[string]string
	// prefixes are tried in order, before the bare key.
	prefixes []string
}

type setting struct {
	key, value string
	isSet      bool
}

func (s setting) String() string { return s.key + "=" + s.value }

func (s setting) is(value string) bool { return s.isSet && strings.EqualFold(s.value, value) }

func (s settings) get(key string) setting {
	for _, prefix := range append(slices.Clone(s.prefixes), "") {
		if value, ok := s.values[prefix+key]; ok {
			return setting{prefix + key, value, true}
		}
	}
	return setting{key: key}
}

func (s settings) hasAny(keys []string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return s.get(key).isSet })
}

// valid returns a setting. One that the client would refuse is reported, and
// returned with no value.
func (s settings) valid(key, want string, ok func(string) bool) setting {
	found := s.get(key)
	if !found.isSet || ok(found.value) {
		return found
	}
	remedy := fmt.Sprintf("Set %s to %s.", found.key, want)
	if strings.ContainsAny(found.value, `#"';`) {
		remedy += " In a .properties file, quotes and a comment after the value are part of it."
	}
	s.refuse(found, fmt.Sprintf("%q is not a value of %s.", found.value, found.key), remedy)
	found.value = ""
	return found
}

func (s settings) oneOf(key string, values ...string) setting {
	return s.valid(key, strings.Join(values, " or "), func(v string) bool { return slices.Contains(values, v) })
}

func (s settings) boolean(key string) setting {
	return s.valid(key, "true or false", func(v string) bool { return strings.EqualFold(v, "true") || strings.EqualFold(v, "false") })
}

// number returns a setting and its value, or the default.
func (s settings) number(key string, least, otherwise int64) (setting, int64) {
	found := s.valid(key, fmt.Sprintf("a whole number from %d up", least), func(v string) bool {
		n, err := strconv.ParseInt(v, 10, 64)
		return err == nil && n >= least
	})
	if n, err := strconv.ParseInt(found.value, 10, 64); err == nil {
		return found, n
	}
	return found, otherwise
}

func (s settings) refuse(at setting, evidence, remedy string) {
	s.add(Finding{Kind: Refused, Subject: at.key, Summary: fmt.Sprintf("The client will not start with %v.", at), Evidence: []string{evidence}, Remedy: remedy})
}

// checkProducer takes forced to mean that Kafka Streams turns idempotence on.
func (s settings) checkProducer(forced bool) {
	const repeats = "Without idempotence, a retry after a lost answer writes the record again, and can reorder records."
	idempotence := s.boolean("enable.idempotence")
	transactional := forced || s.get("transactional.id").isSet
	if idempotence.is("false") && !forced {
		if transactional {
			s.refuse(idempotence, "A transactional.id needs idempotence.", "Remove "+idempotence.key+".")
		} else {
			s.add(Finding{Kind: IdempotenceOff, Subject: idempotence.key, Summary: fmt.Sprintf("%v turns idempotence off.", idempotence),
				Evidence: []string{repeats}, Remedy: "Set " + idempotence.key + "=true."})
		}
		return
	}
	conflict := func(at setting, needs string) {
		remedy := fmt.Sprintf("Remove %s, or set it to %s.", at.key, needs)
		if transactional || idempotence.is("true") {
			s.refuse(at, fmt.Sprintf("Idempotence is required here, and needs %s to be %s.", at.key, needs), remedy)
			return
		}
		s.add(Finding{Kind: IdempotenceOff, Subject: at.key, Summary: fmt.Sprintf("%v silently turns idempotence off.", at),
			Evidence: []string{"enable.idempotence is not set, so the client gives up idempotence rather than this setting.", repeats},
			Remedy:   remedy + " Set enable.idempotence=true, which makes such a conflict an error."})
	}
	if acks := s.oneOf("acks", "all", "-1", "1", "0"); acks.is("0") || acks.is("1") {
		conflict(acks, "all")
	}
	if retries, n := s.number("retries", 0, 1); n == 0 {
		conflict(retries, "above 0")
	}
	if requests, n := s.number(inFlight, 1, 5); n > 5 {
		if transactional || idempotence.is("true") {
			conflict(requests, "5 or less")
			return
		}
		s.add(Finding{Kind: IdempotenceOff, Subject: requests.key, Summary: fmt.Sprintf("%v rules idempotence out.", requests),
			Evidence: []string{"Java clients before 4.0 silently turn idempotence off for it, and later ones refuse to start.", repeats},
			Remedy:   fmt.Sprintf("Remove %s, or set it to 5 or less.", requests.key)})
	}
}

// cause says whether a setting's value was chosen or is the default.
func (s setting) cause(otherwise string) string {
	if s.isSet {
		return fmt.Sprintf("The file has %v.", s)
	}
	return fmt.Sprintf("%s is not set, and its default is %s.", s.key, otherwise)
}

func (s settings) checkConsumer() {
	if level := s.oneOf("isolation.level", "read_committed", "read_uncommitted"); !level.isSet || level.is("read_uncommitted") {
		s.add(Finding{Kind: ReadUncommitted, Subject: level.key,
			Summary:  "The consumer will deliver the records of aborted and open transactions.",
			Evidence: []string{level.cause("read_uncommitted")},
			Remedy:   "Set " + level.key + "=read_committed."})
	}
	// Without a group there is nowhere to commit.
	if auto := s.boolean("enable.auto.commit"); auto.is("true") || !auto.isSet && s.get("group.id").isSet {
		s.add(Finding{Kind: AutoCommit, Subject: auto.key,
			Summary:  "The consumer commits offsets on a timer, apart from its results, so a crash repeats or skips records.",
			Evidence: []string{auto.cause("true")},
			Remedy:   "Set " + auto.key + "=false, and commit offsets with the results: in the producer's transaction, or in the database as sqlsink does."})
	}
}

func (s settings) checkStreams() {
	producer := settings{s.Report, s.values, []string{"producer."}}
	consumer := settings{s.Report, s.values, []string{"consumer."}}
	ignored := func(at setting, because string) {
		s.add(Finding{Kind: Overridden, Subject: at.key, Summary: fmt.Sprintf("Kafka Streams ignores %v.", at),
			Evidence: []string{because}, Remedy: "Remove " + at.key + ", so that the file says what the application does."})
	}
	if auto := consumer.get("enable.auto.commit"); auto.is("true") {
		ignored(auto, "It always commits offsets itself.")
	}
	guarantee := s.oneOf("processing.guarantee", "exactly_once_v2", "at_least_once")
	if !guarantee.isSet || guarantee.is("at_least_once") {
		s.add(Finding{Kind: AtLeastOnce, Subject: guarantee.key,
			Summary:  "The application will repeat output and state updates after a crash.",
			Evidence: []string{guarantee.cause("at_least_once")},
			Remedy:   "Set processing.guarantee=exactly_once_v2."})
	}
	if !guarantee.is("exactly_once_v2") {
		producer.checkProducer(false)
		return
	}

	if level := consumer.get("isolation.level"); level.isSet && level.value != "read_committed" {
		ignored(level, "exactly_once_v2 reads with read_committed.")
	}
	for _, prefix := range []string{"main.consumer.", "restore.consumer.", "global.consumer."} {
		if level := s.get(prefix + "isolation.level"); level.is("read_uncommitted") {
			s.add(Finding{Kind: ReadUncommitted, Subject: level.key,
				Summary:  "The application will process the records of aborted transactions, despite exactly_once_v2.",
				Evidence: []string{fmt.Sprintf("The file has %v, and Kafka Streams does not correct a setting with this prefix.", level)},
				Remedy:   "Remove " + level.key + "."})
		}
	}
	if idempotence := producer.get("enable.idempotence"); idempotence.is("false") {
		ignored(idempotence, "exactly_once_v2 turns idempotence on.")
	}
	if id := producer.get("transactional.id"); id.isSet {
		ignored(id, "exactly_once_v2 makes an id for each thread from application.id and the process id.")
	}
	producer.checkProducer(true)
	interval, commitMillis := s.number("commit.interval.ms", 0, 100)
	// Kafka Streams compares only the prefixed timeout.
	timeout, timeoutMillis := s.number("producer.transaction.timeout.ms", 0, 10_000)
	if timeoutMillis < commitMillis {
		if !interval.isSet {
			interval = timeout
		}
		s.refuse(interval, fmt.Sprintf("producer.transaction.timeout.ms is %d, less than the commit interval of %d.", timeoutMillis, commitMillis),
			"Keep commit.interval.ms well below producer.transaction.timeout.ms.")
	}
}
