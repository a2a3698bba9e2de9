// Moves the inbox's messages to the targets, in transactions. Every other one has two phases.
import { setTimeout as sleep } from "node:timers/promises";
import { trace } from "../trace.js";
import { PAUSE_MS, PREFETCH, ignore, open } from "./connections.js";
import { TARGETS, addressOf, bodyOf } from "./topology.js";

export async function move(load, client, node) {
  await using connection = await open(node);
  const inbox = await connection.openReceiver(addressOf("inbox"), { credit: PREFETCH });
  const targets = await Promise.all(TARGETS.map((queue) => connection.openSender(addressOf(queue))));
  for (; !client.signal.aborted; await sleep(load.intervalMs)) {
    const batch = await inbox.receiveBatch({ max: PREFETCH, waitMs: PAUSE_MS });
    if (batch.length === 0) continue;
    const id = `${client.name}.${++client.count}`;
    const globalId = client.count % 2 === 0 ? id : undefined;
    const sources = batch.map(({ message }) => load.noteDelivery("inbox", message.body));
    const record = { id, sources, told: "rolled-back", sentAt: performance.now(), confirmedAt: undefined };
    load.transactions.push(record);
    await using transaction = await connection.beginTransaction({ globalId });
    for (const delivery of batch) delivery.accept({ transaction }).catch(ignore);
    const copies = sources.map((source) => ({ body: bodyOf(`${id}:${source}`) }));
    await Promise.all(targets.map((target) => target.sendAll(copies, { transaction })));
    record.told = "in-doubt";
    record.told = await (globalId ? inTwoPhases(load, client, transaction, globalId) : inOnePhase(transaction));
    if (record.told === "committed") record.confirmedAt = performance.now();
    else trace(client.name, `${id} is ${record.told}`);
  }
}

function inOnePhase(transaction) {
  return transaction.commit().then(
    () => "committed",
    ({ code }) => (code === "transaction-rolled-back" ? "rolled-back" : "in-doubt"),
  );
}

/** As a transaction manager does, it insists on its decision, at any node that answers. */
async function inTwoPhases({ nodes }, { signal }, transaction, globalId) {
  const isPrepared = await transaction.prepare().then(
    () => true,
    () => false,
  );
  let resolve = () => (isPrepared ? transaction.commit() : transaction.rollback());
  for (let attempt = 0; !signal.aborted; attempt++, await sleep(PAUSE_MS)) {
    const error = await resolve().then(ignore, (error) => error);
    if (!error || error.code === "transaction-unknown") return isPrepared ? "committed" : "rolled-back";
    resolve = async () => {
      await using connection = await open(nodes[attempt % nodes.length]);
      await (isPrepared ? connection.commitPrepared(globalId) : connection.rollbackPrepared(globalId));
    };
  }
  return "in-doubt";
}
