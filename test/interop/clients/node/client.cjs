// The commands of ../README.md on KafkaJS.
const { readFileSync } = require("node:fs");
const { setTimeout: sleep } = require("node:timers/promises");
const { CompressionTypes, Kafka, Partitioners, logLevel } = require("kafkajs");

const groupId = "copiers";
const retry = { retries: 1000, initialRetryTime: 50, maxRetryTime: 500 };

function connect(broker, clientId) {
  return new Kafka({ brokers: [broker], clientId, retry, logLevel: logLevel.WARN });
}

function idempotentProducer(kafka, transactionalId) {
  return kafka.producer({
    idempotent: true,
    maxInFlightRequests: 1,
    transactionalId,
    createPartitioner: Partitioners.DefaultPartitioner,
  });
}

async function produce(broker, topic, codec) {
  const lines = readFileSync(0, "utf8").trimEnd().split("\n");
  const messages = lines.map((value, i) => ({ value, partition: i % 3 }));
  const producer = idempotentProducer(connect(broker, "producer"));
  await producer.connect();
  for (let i = 0; i < messages.length; i += 30) {
    const compression = CompressionTypes[codec.toUpperCase()];
    await producer.send({ topic, compression, messages: messages.slice(i, i + 30) });
  }
  await producer.disconnect();
}

// KafkaJS sends no group generation with its offsets and never asks for stable
// ones. So each input partition has its own transactional id, and a new owner
// fences the old one before it reads the committed offset (the pattern from
// before KIP-447).
async function copy(broker, input, output, member) {
  const kafka = connect(broker, member);
  const admin = kafka.admin();
  const claims = new Map();

  async function claim(partition) {
    const producer = idempotentProducer(kafka, `${groupId}-${partition}`);
    claims.set(partition, { producer });
    await producer.connect();
    await (await producer.transaction()).abort();
    const [{ partitions }] = await admin.fetchOffsets({ groupId, topics: [input] });
    claims.set(partition, { producer, next: Number(partitions.find((p) => p.partition === partition).offset) });
  }

  async function release(partition) {
    const held = claims.get(partition);
    claims.delete(partition);
    await held?.producer.disconnect();
  }

  async function copyBatch({ partition, messages }) {
    if (!claims.has(partition)) await claim(partition);
    const held = claims.get(partition);
    const fresh = messages.filter((m) => Number(m.offset) >= held.next);
    if (fresh.length === 0) return;
    const next = Number(fresh.at(-1).offset) + 1;
    const transaction = await held.producer.transaction();
    await transaction.send({
      topic: output,
      messages: fresh.map((m) => ({ partition, value: m.value.toString().toUpperCase() })),
    });
    await transaction.sendOffsets({
      consumerGroupId: groupId,
      topics: [{ topic: input, partitions: [{ partition, offset: String(next) }] }],
    });
    await transaction.commit();
    held.next = next;
  }

  const consumer = kafka.consumer({ groupId, sessionTimeout: 6000, heartbeatInterval: 300, maxWaitTimeInMs: 200 });
  consumer.on(consumer.events.CRASH, ({ payload }) => {
    if (!payload.restart) throw payload.error;
  });
  await admin.connect();
  await consumer.connect();
  await consumer.subscribe({ topic: input, fromBeginning: true });
  await consumer.run({
    autoCommit: false,
    // A stale claim needs no rebalance hook: its producer has been fenced.
    eachBatch: async ({ batch, heartbeat }) => {
      for (;;) {
        try {
          return await copyBatch(batch);
        } catch (error) {
          console.error(`claiming partition ${batch.partition} again: ${error}`);
          await release(batch.partition);
          await sleep(retry.initialRetryTime);
          await heartbeat(); // throws if the partition may have moved
        }
      }
    },
  });
}

const [command, ...args] = process.argv.slice(2);
({ produce, copy })[command](...args);
