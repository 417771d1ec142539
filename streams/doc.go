// Package streams processes Kafka topics exactly once, as Kafka Streams does
// for Java. It runs on Semel and on Apache Kafka.
//
// Declare topics and stores with their serdes, describe the steps between them
// with a [Builder], and run the result:
//
//	payments := streams.NewTopic("payments", serde.String(), serde.Int64())
//	balances := streams.NewTopic("balances", serde.String(), serde.Int64())
//	balance := streams.NewStore("balance", serde.String(), serde.Int64())
//
//	b := streams.NewBuilder()
//	streams.Aggregate(streams.From(b, payments), balance,
//		func(_ string, cents, sum int64) (int64, error) { return sum + cents, nil },
//	).To(balances)
//
//	app, err := streams.New(b, streams.Config{ApplicationID: "balances", Brokers: brokers})
//	if err != nil {
//		return err
//	}
//	return app.Run(ctx)
//
// Steps that keep a stream's types are methods, and steps that change them are
// functions. A mistake in building is returned by [New].
//
// Each partition is processed by one task, in order. Tasks run in parallel, so
// the functions given to steps are called from many goroutines. After a failure
// they see the uncommitted records again: the guarantee covers topics and
// stores, not what they do to the outside world.
//
// Package streamstest runs the same steps with no broker.
package streams
