"""The commands of ../README.md on kafka-python."""

import itertools
import sys

from kafka import KafkaConsumer, KafkaProducer


def produce(broker: str, topic: str, codec: str) -> None:
    producer = KafkaProducer(bootstrap_servers=broker, compression_type=codec, batch_size=512)
    lines = sys.stdin.buffer.read().splitlines()
    for ack in [producer.send(topic, line, partition=i % 3) for i, line in enumerate(lines)]:
        ack.get()
    producer.close()


def consume(broker: str, topic: str, group: str, count: str) -> None:
    consumer = KafkaConsumer(
        topic,
        bootstrap_servers=broker,
        group_id=group,
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
    )
    for record in itertools.islice(consumer, int(count)):
        sys.stdout.buffer.write(b"%d %s\n" % (record.partition, record.value))
    consumer.commit()
    consumer.close()


if __name__ == "__main__":
    {"produce": produce, "consume": consume}[sys.argv[1]](*sys.argv[2:])
