// Libraries and frameworks written for RabbitMQ, unmodified, as clients of our broker.
// With AGAINST=rabbitmq they meet RabbitMQ instead, to check what is expected here. Only Celery's countdowns then fail:
// RabbitMQ 4 does not apply its raised prefetch to the consumer that it has.
import { join } from "node:path";
import { connect } from "linkwire";
import t from "tap";
import { goProgram } from "../../tools/peers/go.js";
import { RABBITMQ_JAVA, javaProgram } from "../../tools/peers/java.js";
import { startLinkwire } from "../../tools/peers/linkwire.js";
import { amqplibScript, bunnyScript, nestProgram, pythonScript } from "../../tools/peers/rabbit-clients.js";
import { startRabbitMq } from "../../tools/peers/rabbitmq.js";
import { withPeer } from "./support/with-peer.js";

await using broker = await (process.env.AGAINST === "rabbitmq" ? startRabbitMq() : startLinkwire());
await using connection = await connect(broker.url);

// Each library's program takes the same steps, and prints what it saw in each.
const STEPS = [
  "from 1.0: héllo c-7 1099511627776",
  "returned: 2 312",
  "prefetch: 1, 1 waiting",
  "requeued: 1 true",
  "dead letter: 3 rejected 1",
  "reply: pong",
  "cancelled",
  "error: 404",
];
const WITH_TRANSACTIONS = [...STEPS, "committed: done"];

const LIBRARIES = {
  amqplib: [async () => amqplibScript(join(import.meta.dirname, "peers/amqplib/rabbit-client.js")), STEPS],
  pika: [
    () => pythonScript("pika", "python/rabbit_client.py"),
    [...WITH_TRANSACTIONS, "tx_rollback: 0 moved", "tx_commit: 1 moved", "left: 0"],
  ],
  "amqp091-go": [() => goProgram("rabbitclient", "amqp091-go"), WITH_TRANSACTIONS],
  Bunny: [() => bunnyScript("ruby/rabbit_client.rb"), WITH_TRANSACTIONS],
  "RabbitMQ's Java client": [() => javaProgram("java/RabbitClient.java", RABBITMQ_JAVA), WITH_TRANSACTIONS],
};

for (const [name, [setUp, steps]] of Object.entries(LIBRARIES)) {
  const last = steps === STEPS ? "direct reply-to" : "transactions";
  await withPeer(
    t,
    `Confirms, returns, prefetch, dead letters and ${last} on the broker`,
    setUp,
    async (t, program) => {
      for (const queue of ["inbox", "outbox"]) await connection.declareQueue(queue);
      const shared = { correlationId: "c-7", applicationProperties: { n: 2n ** 40n } };
      await using inbox = await connection.openSender({ queue: "inbox" });
      await inbox.send({ body: new TextEncoder().encode("héllo"), ...shared });

      await using running = program.start([broker.url]);
      t.strictSame((await running.output()).split("\n"), steps, name);

      await using outbox = await connection.openReceiver({ queue: "outbox" });
      const delivery = await outbox.receive();
      await delivery.accept();
      t.ok(delivery.message.text() === "héllo".repeat(50_000), "its message of several frames reaches AMQP 1.0");
      t.equal(delivery.message.correlationId, "c-7");
      t.equal(BigInt(delivery.message.applicationProperties.n), 2n ** 40n);
      await connection.deleteQueue("ledger");
      await connection.deleteExchange("events");
    },
  );
}

const celery = () => pythonScript("Celery", "python/celery_app.py");

await withPeer(t, "Tasks, results, inspect ping, and more countdowns than its prefetch", celery, async (t, app) => {
  const options = ["--hostname=w@test", "--concurrency=1", "--prefetch-multiplier=2", "--loglevel=info"];
  await using worker = app.start([broker.url, "worker", ...options], { env: { C_FORCE_ROOT: "1" } });
  await worker.line(/w@test ready/, { stream: "stderr" });
  t.strictSame((await app.run([broker.url])).split("\n"), [
    "results: 0 2 4 6 8",
    "retried: 1.5",
    "failure: ZeroDivisionError",
    "past the countdowns: 42",
    "scheduled: 10",
    "countdowns: 1 2 3 4 5 6 True",
  ]);
  t.match(await app.run([broker.url, "inspect", "ping", "--destination=w@test", "--timeout=30"]), /w@test: OK\s+pong/);
  await worker.stop();
  t.equal(await worker.exited, 0);
  t.equal((await connection.queueInfo("celery")).messageCount, 10, "the tasks that were not due are back");
});

await withPeer(t, "Requests, errors, streamed replies and events on the broker", nestProgram, async (t, nest) => {
  t.strictSame((await nest.run([broker.url])).split("\n"), ["sums: 11 12 13", "error: nothing to add", "events: a b"]);
});

t.notMatch(broker.process.log, /"level":"error"/);
