import { join } from "node:path";
import { DEAD_LETTERS } from "../../../tools/peers/artemis.js";
import { ROOT } from "../../../tools/peers/cache.js";
import { Child, run } from "../../../tools/peers/child.js";
import type { Scenario } from "./description.js";
import { numbered, remaining, share, sorted } from "./steps.js";

const ORDERS = 3000;

const script = (name) => join(ROOT, "build/docs/examples/orders", name);

export const ordersExample: Scenario = {
  name: "The orders example accounts for every order through a restart and a SIGTERM",
  async run(t, { broker, connection }) {
    const startWorker = async () => {
      const worker = new Child([process.execPath, script("worker.js"), broker.url]);
      t.teardown(() => worker.stop("SIGKILL"));
      await worker.line(/^ready$/);
      return worker;
    };
    const bills = async (worker, count) => {
      while (count-- > 0) await worker.line(/^billed/);
    };

    // The first run makes the subscription, which then collects orders with no worker there.
    await (await startWorker()).stop();
    await run([process.execPath, script("shop.js"), broker.url, String(ORDERS)]);

    const first = await startWorker();
    await bills(first, 100);
    await broker.restart();
    await first.line(/^connected$/);
    await bills(first, 100);
    await first.stop("SIGTERM");
    t.equal(await first.exited, 0);

    const second = await startWorker();
    await t.resolves(bills(second, 1), "the signal came in mid-run");
    const european = numbered(ORDERS, 1).filter((id) => id % 3 === 0);
    const queues = [{ queue: "invoices" }, { queue: DEAD_LETTERS }];
    const receivers = await Promise.all(queues.map((queue) => connection.openReceiver(queue)));
    const [invoices, dead] = await share(receivers, european.length);
    await second.stop("SIGTERM");
    await Promise.all(receivers.map((receiver) => receiver.close()));

    const ids = (bodies) => sorted(bodies.map(({ id }) => id));
    t.strictSame(
      ids(invoices),
      european.filter((id) => id % 50 !== 0),
      "each good order has one invoice",
    );
    t.strictSame(
      ids(dead),
      european.filter((id) => id % 50 === 0),
      "each bad one is a dead letter",
    );
    for (const queue of queues) t.strictSame(await remaining(connection, queue), [], "and there is nothing else");
    const attempts = (await second.output()).split("\n").filter((line) => line.startsWith(`failed order ${ORDERS},`));
    t.strictSame(
      attempts.map((line) => /attempt (\d+)/.exec(line)[1]),
      ["1", "2", "3"],
    );
  },
};
