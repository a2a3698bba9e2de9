// Linkwire's client, for `linkwire conformance --listen`. docs/conformance.md has the contract.
import { connect, type LinkOptions, type Transaction } from "../../src/index.js";

const [url, task] = process.argv.slice(2) as [string, string];
const resumes = task === "exactly-once";
const terms: LinkOptions = resumes
  ? { guarantee: task, assumeResume: true }
  : task === "at-most-once"
    ? { guarantee: task }
    : {};
const report = (error: unknown): void => console.error(String(error));

const connection = await connect(url, { reconnect: resumes && { minDelayMs: 10 } });

const source = task === "dynamic" ? { temporary: true as const } : "in";
const selector = task === "filter" ? "colour = 'red'" : undefined;

async function relay(): Promise<void> {
  const [receiver, sender] = await Promise.all([
    connection.openReceiver(source, { ...terms, selector }),
    connection.openSender("out", terms),
  ]);
  for await (const delivery of receiver) {
    const copy = { body: delivery.message.exact.body };
    if (task === "transact") {
      const work = (transaction: Transaction): Promise<unknown> =>
        Promise.all([sender.send(copy, { transaction }), delivery.accept({ transaction })]);
      await connection.transaction(work).catch(report);
    } else {
      const sent = sender.send(copy).catch(report);
      void delivery.accept();
      if (task === "close") await sent.then(() => connection.close());
    }
  }
}

await relay().catch(report);
await connection.closed;
