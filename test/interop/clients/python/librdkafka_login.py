"""Runs the login command of ../README.md."""

import sys
from pathlib import Path

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer

REFUSALS = {
    KafkaError._AUTHENTICATION: "unauthenticated",
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "unauthorized",
    KafkaError.CLUSTER_AUTHORIZATION_FAILED: "unauthorized",
}


def fail(error: KafkaError | None) -> None:
    if error is not None:
        raise KafkaException(error)


def round_trip(settings: dict[str, str], name: str) -> str:
    # A refused login is only reported, and flush would go on retrying it.
    outcomes: list[KafkaError | None] = []
    producer = Producer({**settings, "enable.idempotence": True, "error_cb": outcomes.append})
    producer.produce(name, "plain", on_delivery=lambda error, _: outcomes.append(error))
    while not outcomes:
        producer.poll(1)
    fail(outcomes[0])

    producer = Producer({**settings, "transactional.id": name})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(name, "committed")
    producer.commit_transaction()

    consumer = Consumer({**settings, "group.id": name, "auto.offset.reset": "earliest"})
    consumer.subscribe([name])
    read = []
    while "committed" not in read:
        if message := consumer.poll(1):
            fail(message.error())
            read.append(message.value().decode())
    consumer.close()
    return " ".join(read)


for file in sys.argv[1:]:
    lines = Path(file).read_text(encoding="utf-8").splitlines()
    given = dict(line.split("=", 1) for line in lines)
    try:
        print(round_trip(given, given["client.id"]))
    except KafkaException as e:
        print(REFUSALS.get(e.args[0].code(), e))
