// A broker on a store in which something has spoiled a few messages.
import { startBroker } from "../broker/start.js";
import { contentsOf, put } from "../broker/transactions/steps.js";
import { watchdog } from "../support/scenario.js";

export async function fillAndClose(t, store, bodies, { shared = false } = {}) {
  const broker = await startBroker(t, { store });
  for (const queue of ["q", "twin"]) {
    await broker.declareQueue(queue);
    await broker.bind({ exchange: "amq.fanout", queue });
  }
  await put(broker, shared ? { exchange: "amq.fanout" } : "q", bodies);
  await broker.close();
}

/** Takes all that the queue can deliver, and checks that it has reported the rest and still works. */
export async function checkPassedOver(t, store, readable, unreadableCount) {
  let reported = 0;
  const logger = { ...watchdog(t), error: ({ queue, count }) => (reported += queue === "q" ? count : 0) };
  const broker = await startBroker(t, { store, logger });
  t.strictSame(await contentsOf(broker, "q"), readable);
  await put(broker, "q", ["later"]);
  t.strictSame(await contentsOf(broker, "q"), ["later"]);
  t.strictSame([reported, (await broker.queueInfo("q")).messageCount], [unreadableCount, 0]);
  await broker.close();
}
