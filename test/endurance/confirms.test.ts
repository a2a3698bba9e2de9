import amqplib from "amqplib";
import t from "tap";
import { startLinkwire } from "../../tools/peers/linkwire.js";
import { Arrivals } from "../support/arrivals.js";

/** After how many confirms each round's kill comes. */
const ROUNDS = [1, 2500, 700];
const IN_FLIGHT = 500;
const QUEUES = ["classic", "quorum"];

const bodyOf = (n) => `${n};`.repeat(n % 997 === 0 ? 40_000 : 20);

async function openChannel({ url }) {
  const connection = await amqplib.connect(url);
  connection.on("error", () => {});
  return connection.createConfirmChannel();
}

await t.test("what was confirmed to amqplib survives kill -9, whole, once and in order", async (t) => {
  await using broker = await startLinkwire();
  let channel = await openChannel(broker);
  await channel.assertExchange("both", "fanout");
  for (const type of QUEUES) {
    await channel.assertQueue(type, { arguments: { "x-queue-type": type } });
    await channel.bindQueue(type, "both", "");
  }

  const confirmed = [];
  let next = 0;
  for (const count of ROUNDS) {
    const killAt = confirmed.length + count;
    const publish = (on) => {
      const n = next++;
      on.publish("both", "", Buffer.from(bodyOf(n)), { persistent: true, headers: { n } }, (error) => {
        if (error) return;
        // At once, so that a confirm which ran ahead of its write leaves the broker no time to catch up.
        if (confirmed.push(n) === killAt) process.kill(broker.process.pid, "SIGKILL");
        if (confirmed.length < killAt) publish(on);
      });
    };
    for (let sent = 0; sent < IN_FLIGHT; sent++) publish(channel);
    t.equal(await broker.process.exited, "SIGKILL");
    await broker.restart();
    channel = await openChannel(broker);
  }

  for (const queue of QUEUES) {
    const { messageCount } = await channel.checkQueue(queue);
    const messages = new Arrivals();
    await channel.consume(queue, (message) => messages.add(message), { noAck: true });
    await messages.until((all) => all.length === messageCount);
    const numbers = messages.all.map(({ properties }) => properties.headers.n);
    const kept = new Set(numbers);
    t.strictSame(
      confirmed.filter((n) => !kept.has(n)),
      [],
      `${queue}: none of ${confirmed.length} is lost`,
    );
    t.ok(numbers.every((n, index) => index === 0 || n > numbers[index - 1]));
    t.ok(messages.all.every(({ content }, index) => content.toString() === bodyOf(numbers[index])));
  }
});
