"""The commands of ../README.md on confluent-kafka, and the abort-storm scenario."""

import sys
import time

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

RECONNECT = {
    # When all brokers are down at once, librdkafka 2.16 starts over from the bootstrap address, and a
    # producer that was committing then never reconnects to its coordinator. It does so on Kafka too.
    "metadata.recovery.strategy": "none",
    # The defaults back off for up to 10 s, which would only make the tests wait.
    "reconnect.backoff.max.ms": 500,
    "retry.backoff.max.ms": 200,
}


def produce(broker: str, topic: str, codec: str) -> None:
    producer = Producer(
        RECONNECT
        | {
            "bootstrap.servers": broker,
            "enable.idempotence": True,
            "compression.type": codec,
            "batch.num.messages": 10,
        }
    )
    acknowledged = []

    def on_delivery(error: KafkaError | None, message: Message) -> None:
        if error:
            raise KafkaException(error)
        acknowledged.append(message.offset())

    lines = sys.stdin.buffer.read().splitlines()
    for i, line in enumerate(lines):
        producer.produce(topic, line, partition=i % 3, on_delivery=on_delivery)
    producer.flush()
    if sorted(acknowledged) != [i // 3 for i in range(len(lines))]:
        sys.exit(f"acknowledged at the wrong offsets: {acknowledged}")


def transactional_producer(broker: str, name: str) -> Producer:
    producer = Producer(
        RECONNECT | {"bootstrap.servers": broker, "client.id": name, "transactional.id": name}
    )
    producer.init_transactions()
    return producer


def copy(broker: str, source: str, target: str, member: str) -> None:
    producer = transactional_producer(broker, member)
    consumer = Consumer(
        RECONNECT
        | {
            "bootstrap.servers": broker,
            "client.id": member,
            "group.id": "copiers",
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
            "session.timeout.ms": 6000,
            "heartbeat.interval.ms": 300,
        }
    )
    batch: list[Message] = []
    # What was read under an assignment that has ended must not be copied under the next.
    consumer.subscribe([source], on_revoke=lambda _consumer, _partitions: batch.clear())
    while True:
        while len(batch) < 500 and (message := consumer.poll(0 if batch else 1)) is not None:
            if message.error():
                print("consumer:", message.error(), file=sys.stderr)
            else:
                batch.append(message)
        if batch:
            copy_batch(batch, consumer, producer, source, target)
            batch.clear()


def copy_batch(
    batch: list[Message], consumer: Consumer, producer: Producer, source: str, target: str
) -> None:
    producer.begin_transaction()
    try:
        for message in batch:
            producer.produce(target, message.value().decode().upper(), partition=message.partition())
        # Otherwise the offsets go first, and a refused zombie has written nothing.
        producer.flush()
        ends = {message.partition(): message.offset() + 1 for message in batch}
        offsets = [TopicPartition(source, partition, end) for partition, end in ends.items()]
        producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
        producer.commit_transaction()
    except KafkaException as e:
        if not e.args[0].txn_requires_abort():
            raise
        print("aborting:", e, file=sys.stderr)
        producer.abort_transaction()
        starts = {message.partition(): message.offset() for message in reversed(batch)}
        for partition, start in starts.items():
            consumer.seek(TopicPartition(source, partition, start))


def abort_storm(broker: str, topic: str, rounds: str) -> None:
    """Aborts before, while and after the partitions are registered."""
    producer = transactional_producer(broker, "stormy")
    for i in range(int(rounds)):
        try:
            producer.begin_transaction()
            for partition in range(3):
                producer.produce(topic, "aborted", partition=partition)
            if i % 10 == 0:
                producer.flush()
            else:
                time.sleep((i % 10 - 1) / 1000)
            producer.abort_transaction()
        except KafkaException as e:
            if e.args[0].code() != KafkaError.INVALID_TXN_STATE:
                raise
            print("starting over:", e, file=sys.stderr)
            producer = transactional_producer(broker, "stormy")


def commit_one(broker: str, topic: str, value: str) -> None:
    producer = transactional_producer(broker, "stormy")
    producer.begin_transaction()
    producer.produce(topic, value, partition=0)
    producer.commit_transaction()


if __name__ == "__main__":
    commands = {"produce": produce, "copy": copy, "abort-storm": abort_storm, "commit-one": commit_one}
    commands[sys.argv[1]](*sys.argv[2:])
