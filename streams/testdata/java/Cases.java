import static java.time.Duration.ofMillis;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.Function;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Branched;
import org.apache.kafka.streams.kstream.CogroupedKStream;
import org.apache.kafka.streams.kstream.EmitStrategy;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.Joined;
import org.apache.kafka.streams.kstream.KGroupedStream;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.SessionWindows;
import org.apache.kafka.streams.kstream.SlidingWindows;
import org.apache.kafka.streams.kstream.Suppressed;
import org.apache.kafka.streams.kstream.TimeWindowedKStream;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.Windowed;
import org.apache.kafka.streams.kstream.WindowedSerdes;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.SessionStore;
import org.apache.kafka.streams.state.Stores;
import org.apache.kafka.streams.state.WindowStore;

/** The topologies that oracle_cases_test.go builds under the same names. */
final class Cases {
    /** Each letter of topics is an input topic. */
    record Case(String name, String topics, int records, Consumer<StreamsBuilder> build) {}

    private static final TimeWindows TUMBLING = TimeWindows.ofSizeAndGrace(ofMillis(10), ofMillis(5));
    private static final TimeWindows HOPPING = TUMBLING.advanceBy(ofMillis(4));
    private static final SlidingWindows SLIDING = SlidingWindows.ofTimeDifferenceAndGrace(ofMillis(8), ofMillis(5));
    private static final SessionWindows SESSIONS = SessionWindows.ofInactivityGapAndGrace(ofMillis(5), ofMillis(9));
    private static final JoinWindows NEAR = JoinWindows.ofTimeDifferenceAndGrace(ofMillis(5), ofMillis(6));
    private static final JoinWindows SKEWED = NEAR.before(ofMillis(2)).after(ofMillis(9));

    private final List<Case> cases = new ArrayList<>();

    private Cases() {}

    static List<Case> all() {
        Cases c = new Cases();
        c.stateless();
        c.tables();
        c.aggregations();
        c.windows();
        c.streamJoins();
        c.tableJoins();
        c.chains();
        return c.cases;
    }

    private void stateless() {
        stream("filter", "a", 20, b -> a(b).filter((k, v) -> !low(v)).peek((k, v) -> {}));
        stream("map", "a", 20, b -> a(b).map((k, v) -> KeyValue.pair(v, k)));
        stream("map-values", "a", 20, b -> a(b).mapValues((k, v) -> pair(k, v)));
        stream("select-key", "a", 20, b -> a(b).selectKey((k, v) -> keyOf(v)));
        stream("flat-map", "a", 20, b -> a(b).flatMap(
                (k, v) -> low(v) ? List.<KeyValue<String, String>>of() : List.of(KeyValue.pair(k, v), KeyValue.pair(v, k))));
        stream("flat-map-values", "a", 20, b -> a(b).flatMapValues((k, v) -> low(v) ? List.<String>of() : Arrays.asList(v, k)));
        stream("merge", "ab", 20, b -> a(b).merge(b(b).mapValues((k, v) -> pair(k, v))));
        stream("repartition", "a", 30, b -> a(b).selectKey((k, v) -> keyOf(v)).repartition());
        add("split", "a", 20, b -> a(b).split()
                .branch((k, v) -> low(v), Branched.withConsumer(s -> s.to("out")))
                .defaultBranch(Branched.withConsumer(s -> s.to("other"))));
        add("route", "a", 20, b -> a(b).to((k, v, context) -> low(v) ? "out" : "other"));
    }

    private void tables() {
        table("table", "a", b -> table(b, "a"));
        table("table-filter", "a", b -> table(b, "a").filter((k, v) -> low(v)));
        table("table-map-values", "a", b -> table(b, "a").mapValues(v -> keyOf(v)));
        table("table-materialize", "a", b -> table(b, "a").mapValues(v -> keyOf(v), store("keys")).filter((k, v) -> !v.equals("A")));
        table("to-table", "a", b -> a(b).selectKey((k, v) -> keyOf(v) == null ? k : keyOf(v)).toTable(store("latest")));
        table("to-table-in-place", "a", b -> a(b).toTable(store("latest")));
        table("versioned", "a", b -> versioned(b, "a").filter((k, v) -> low(v)));
        table("regroup", "a", b -> regroup(table(b, "a")));
        table("regroup-versioned", "a", b -> regroup(versioned(b, "a")));
        table("suppress", "a", b -> table(b, "a").suppress(Suppressed.untilTimeLimit(ofMillis(9), Suppressed.BufferConfig.unbounded())));
    }

    private void aggregations() {
        table("count", "a", b -> a(b).groupByKey().count());
        table("count-rekeyed", "a", b -> a(b).groupBy((k, v) -> keyOf(v)).count());
        table("reduce", "a", b -> a(b).groupByKey().reduce(Cases::append));
        table("aggregate", "a", b -> a(b).groupByKey().aggregate(() -> "", (k, v, sum) -> keyOf(v) == null ? null : append(sum, v)));
        table("cogroup", "ab", b -> cogroup(b).aggregate(() -> ""));
    }

    private void windows() {
        timeWindows("tumbling", g -> g.windowedBy(TUMBLING));
        timeWindows("hopping", g -> g.windowedBy(HOPPING));
        timeWindows("sliding", g -> g.windowedBy(SLIDING));
        table("tumbling-count", "a", b -> a(b).groupByKey().windowedBy(TUMBLING).count());
        table("sliding-reduce", "a", b -> a(b).groupByKey().windowedBy(SLIDING).reduce(Cases::append, lasting()));
        table("session", "a", b -> a(b).groupByKey().windowedBy(SESSIONS)
                .aggregate(() -> "", Cases::add, Cases::merge, sessions()));
        table("session-final", "a", b -> a(b).groupByKey().windowedBy(SESSIONS).emitStrategy(EmitStrategy.onWindowClose())
                .aggregate(() -> "", Cases::add, Cases::merge, sessions()));
        table("session-count", "a", b -> a(b).groupByKey().windowedBy(SESSIONS).count(sessions()));
        table("session-reduce", "a", b -> a(b).filter((k, v) -> v != null).groupByKey().windowedBy(SESSIONS)
                .reduce(Cases::append, sessions()));

        // Java keeps a clock for each input of a cogroup, so these leave no record late.
        table("cogroup-hopping", "ab", b -> cogroup(b)
                .windowedBy(TimeWindows.ofSizeAndGrace(ofMillis(10), ofMillis(30)).advanceBy(ofMillis(5))).aggregate(() -> ""));
        table("cogroup-sliding", "ab", b -> cogroup(b)
                .windowedBy(SlidingWindows.ofTimeDifferenceAndGrace(ofMillis(4), ofMillis(40))).aggregate(() -> "", lasting()));
        table("cogroup-session", "ab", b -> cogroup(b)
                .windowedBy(SessionWindows.ofInactivityGapAndGrace(ofMillis(5), ofMillis(30))).aggregate(() -> "", Cases::merge));

        add("window-key-bytes", "a", 8, b -> a(b).groupByKey().windowedBy(TUMBLING).count().toStream()
                .to("out", Produced.with(WindowedSerdes.timeWindowedSerdeFrom(String.class, 10), Serdes.Long())));
        add("session-key-bytes", "a", 8, b -> a(b).groupByKey().windowedBy(SESSIONS).count(sessions()).toStream()
                .to("out", Produced.with(WindowedSerdes.sessionWindowedSerdeFrom(String.class), Serdes.Long())));
    }

    private void timeWindows(String name, Function<KGroupedStream<String, String>, TimeWindowedKStream<String, String>> windowed) {
        table(name, "a", b -> windowed.apply(a(b).groupByKey()).aggregate(() -> "", Cases::add, lasting()));
        table(name + "-final", "a", b -> windowed.apply(a(b).groupByKey()).emitStrategy(EmitStrategy.onWindowClose())
                .aggregate(() -> "", Cases::add, lasting()));
    }

    private void streamJoins() {
        stream("join", "ab", 80, b -> a(b).join(b(b), Cases::pair, NEAR));
        stream("join-skewed", "ab", 80, b -> a(b).join(b(b), Cases::pair, SKEWED));
        stream("left-join", "ab", 80, b -> a(b).leftJoin(b(b), Cases::pair, NEAR));
        stream("left-join-rekeyed", "ab", 80, b -> a(b).selectKey((k, v) -> keyOf(v)).leftJoin(b(b), Cases::pair, NEAR));
        stream("outer-join", "ab", 80, b -> a(b).outerJoin(b(b), Cases::pair, NEAR));
        stream("outer-join-skewed", "ab", 80, b -> a(b).outerJoin(b(b), Cases::pair, SKEWED));
        stream("self-join", "a", 50, b -> {
            KStream<String, String> s = a(b);
            return s.join(s, Cases::pair, SKEWED);
        });
        stream("join-table", "ab", 60, b -> a(b).join(table(b, "b"), Cases::pair));
        stream("left-join-table", "ab", 60, b -> a(b).selectKey((k, v) -> keyOf(v))
                .leftJoin(table(b, "b").filter((k, v) -> low(v)), Cases::pair));
        stream("left-join-versioned", "ab", 100, b -> a(b).leftJoin(versioned(b, "b"), Cases::pair));
        stream("join-versioned-grace", "ab", 100, b -> a(b)
                .join(versioned(b, "b"), Cases::pair, Joined.<String, String, String>as("join").withGracePeriod(ofMillis(7))));
        stream("join-global", "ab", 60, b -> a(b).join(b.<String, String>globalTable("b"), (k, v) -> keyOf(v), Cases::pair));
        stream("left-join-global", "ab", 60, b -> a(b).leftJoin(b.<String, String>globalTable("b"), (k, v) -> keyOf(v), Cases::pair));
    }

    private void tableJoins() {
        table("join-tables", "ab", b -> table(b, "a").join(table(b, "b"), Cases::pair));
        table("left-join-tables", "ab", b -> table(b, "a").leftJoin(table(b, "b"), Cases::pair));
        table("outer-join-tables", "ab", b -> table(b, "a").outerJoin(table(b, "b"), Cases::pair));
        table("outer-join-versioned", "ab", b -> versioned(b, "a").outerJoin(versioned(b, "b"), Cases::pair));
        table("join-three-tables", "abc", b -> table(b, "a").outerJoin(table(b, "b"), Cases::pair).leftJoin(table(b, "c"), Cases::pair));
        table("join-then-regroup", "ab", b -> regroup(table(b, "a").leftJoin(table(b, "b"), Cases::pair)));
        table("foreign-key", "aab", b -> table(b, "a").join(table(b, "b"), v -> keyOf(v), Cases::pair));
        table("left-foreign-key", "aab", b -> table(b, "a").leftJoin(table(b, "b"), v -> keyOf(v), Cases::pair));
        table("foreign-key-versioned", "aab", b -> versioned(b, "a").join(versioned(b, "b"), v -> keyOf(v), Cases::pair));
    }

    /** Operators whose output depends on the one before them. */
    private void chains() {
        // Java gives a new key the initializer's result as its old value, so this filter rejects 0.
        table("count-then-filter", "a", b -> a(b).groupByKey().count().filter((k, n) -> n % 3 == 2));
        table("map-then-filter", "a", b -> table(b, "a").mapValues(v -> keyOf(v)).filter((k, v) -> !v.equals("A")));
        table("join-then-filter", "ab", b -> table(b, "a").join(table(b, "b"), Cases::pair).filter((k, v) -> low(v)));
        table("filter-then-join", "ab", b -> table(b, "a").filter((k, v) -> low(v)).leftJoin(table(b, "b"), Cases::pair));
        table("filter-then-foreign-key", "aab", b -> table(b, "a").filter((k, v) -> low(v))
                .leftJoin(table(b, "b").filter((k, v) -> low(v)), v -> keyOf(v), Cases::pair));
        table("suppress-then-join", "ab", b -> table(b, "a")
                .suppress(Suppressed.untilTimeLimit(ofMillis(9), Suppressed.BufferConfig.unbounded())).outerJoin(table(b, "b"), Cases::pair));
        table("tumbling-suppress", "a", b -> a(b).groupByKey().windowedBy(TUMBLING)
                .aggregate(() -> "", Cases::add, lasting().withKeySerde(Serdes.String()))
                .suppress(Suppressed.untilWindowCloses(Suppressed.BufferConfig.unbounded())));
        stream("join-aggregate", "ab", 60, b -> a(b).leftJoin(b(b).groupByKey().aggregate(() -> "", Cases::add), Cases::pair));
        stream("outer-self-join", "a", 50, b -> {
            KStream<String, String> s = a(b);
            return s.outerJoin(s, Cases::pair, SKEWED);
        });
    }

    private void add(String name, String topics, int records, Consumer<StreamsBuilder> build) {
        cases.add(new Case(name, topics, records, build));
    }

    private void stream(String name, String topics, int records, Function<StreamsBuilder, KStream<?, ?>> build) {
        add(name, topics, records, b -> build.apply(b).map((k, v) -> KeyValue.pair(text(k), text(v))).to("out"));
    }

    private void table(String name, String topics, Function<StreamsBuilder, KTable<?, ?>> build) {
        stream(name, topics, 60, b -> build.apply(b).toStream());
    }

    private static String text(Object o) {
        return o instanceof Windowed<?> w ? w.key() + "/" + w.window().start() + "/" + w.window().end() : String.valueOf(o);
    }

    private static KStream<String, String> a(StreamsBuilder b) {
        return b.stream("a");
    }

    private static KStream<String, String> b(StreamsBuilder b) {
        return b.stream("b");
    }

    private static Materialized<String, String, KeyValueStore<Bytes, byte[]>> store(String name) {
        return Materialized.as(name);
    }

    /** Java's default retention loses final results at a jump in time, and now and then a sliding window. */
    private static Materialized<String, String, WindowStore<Bytes, byte[]>> lasting() {
        return Materialized.<String, String, WindowStore<Bytes, byte[]>>as("windows").withRetention(ofMillis(100_000));
    }

    /** Java's default retention hides a session 1 ms before it closes. */
    private static <V> Materialized<String, V, SessionStore<Bytes, byte[]>> sessions() {
        return Materialized.<String, V, SessionStore<Bytes, byte[]>>as("sessions").withRetention(ofMillis(5 + 9 + 1));
    }

    private static KTable<String, String> table(StreamsBuilder b, String topic) {
        return b.table(topic, store(topic));
    }

    private static KTable<String, String> versioned(StreamsBuilder b, String topic) {
        return b.table(topic, Materialized.<String, String>as(Stores.persistentVersionedKeyValueStore(topic, ofMillis(15))));
    }

    private static KTable<String, String> regroup(KTable<String, String> t) {
        return t.groupBy((k, v) -> KeyValue.pair(keyOf(v), v))
                .aggregate(() -> "", (k, v, sum) -> append(sum, "+" + v), (k, v, sum) -> append(sum, "-" + v));
    }

    private static CogroupedKStream<String, String> cogroup(StreamsBuilder b) {
        return a(b).groupByKey().<String>cogroup(Cases::add)
                .cogroup(b(b).groupByKey(), (k, v, sum) -> add(k, v == null ? null : v.toUpperCase(), sum));
    }

    private static boolean low(String v) {
        return v != null && v.charAt(0) < 'n';
    }

    private static String keyOf(String v) {
        return v == null ? null : Arrays.asList("A", "B", "C", "A", "B", "D", null).get(v.charAt(0) % 7);
    }

    private static String pair(String left, String right) {
        return left + "," + right;
    }

    private static String append(String sum, String v) {
        String all = sum + (v == null ? "_" : v);
        return all.substring(Math.max(0, all.length() - 10));
    }

    private static String add(String key, String v, String sum) {
        return append(sum, v);
    }

    private static String merge(String key, String earlier, String later) {
        return append(earlier, later);
    }
}
