import { Arrivals } from "../../../../test/support/arrivals.js";
import type { Scenario } from "../description.js";
import { END, numbered, put, remaining, sorted, take, untilEnd } from "../steps.js";

const BEFORE = 300;
const AFTER = 300;

/** Restarts the broker under a busy sender and a slower receiver, with other kinds of link standing by. */
async function restartInMidRun(t, { broker, connection, connect, topic, name }, address, kill) {
  const published = topic();
  const subscription = { ...published, subscription: name(), shared: true };
  await (await connection.openReceiver(subscription)).close();
  await put(connection, published, ["kept"]);
  const [listener, temporary] = [
    await connection.openReceiver(published),
    await connection.openReceiver({ temporary: true }),
  ];

  const [accepted, received] = [new Arrivals(), new Arrivals()];
  const sender = await connection.openSender(address);
  let [next, last] = [0, Infinity];
  const sendMany = async () => {
    while (next < last) {
      const body = next++;
      await sender.send({ body });
      accepted.add(body);
    }
  };
  const sending = Promise.all(numbered(10).map(sendMany));
  const receiver = await (await connect()).openReceiver(address, { credit: 5 });
  let restarted = false;
  const handler = async ({ message }) => {
    // A backlog has to be on the broker when it stops.
    if (!restarted) await new Promise((resolve) => setTimeout(resolve, 50));
    received.add(message.body);
  };
  const consuming = receiver.consume(handler);

  await Promise.race([sending, accepted.until((all) => all.length >= BEFORE)]);
  await broker.restart({ kill });
  restarted = true;
  last = next + AFTER;
  await sending;
  await Promise.race([consuming, received.until((all) => all.length >= last && new Set(all).size === last)]);
  t.strictSame(sorted(accepted.all), numbered(last), "every send was accepted");
  t.strictSame(sorted([...new Set(received.all)]), numbered(last), "every accepted message arrived");
  await receiver.close();
  await remaining(connection, address);

  for (const link of [listener, temporary]) if (link.state === "recovering") await link.status().next();
  await put(connection, published, [END]);
  t.strictSame(await untilEnd(listener), [], "a topic's receiver is subscribed again");
  t.strictSame(await untilEnd(await connection.openReceiver(subscription)), ["kept"]);
  await put(connection, temporary.address, ["again"]);
  t.equal((await take(temporary, 1))[0].body, "again", "a temporary queue is made again");
}

export const restarts: Scenario[] = [
  {
    name: "A restart in mid-run, orderly and then by kill -9, loses no accepted message",
    async run(t, stage) {
      // One queue for both, because RabbitMQ 4.2 loses a quorum queue that was declared just before it is killed.
      const address = await stage.queue();
      for (const kill of [false, true]) await restartInMidRun(t, stage, address, kill);
    },
  },
];
