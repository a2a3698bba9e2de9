// Workers move messages from one queue to two others, in local and two-phase transactions, while the broker is killed.
// SEED chooses other batches and other moments.
import { setTimeout as sleep } from "node:timers/promises";
import { AmqpError, connect } from "linkwire";
import t from "tap";
import { startLinkwire } from "../../tools/peers/linkwire.js";
import { contentsOf, put } from "../broker/transactions/steps.js";
import { Random } from "../simulation/random.js";
import { range } from "../support/scenario.js";

const MESSAGES = 10_000;
/** More follow, up to three times as many, until both kinds of transaction have been hit. */
const KILLS = 8;
const WORKERS = 6;
const SEED = Number(process.env.SEED ?? 1);

const isInterruption = (error) =>
  error instanceof AmqpError &&
  (error.retryable || ["transaction-rolled-back", "transaction-in-doubt", "delivery-lost"].includes(error.code));

t.test(`kills leave no partial commit, loss or duplicate (SEED=${SEED})`, async (t) => {
  const random = new Random(SEED);
  await using broker = await startLinkwire();
  {
    await using connection = await connect(broker.url);
    await put(connection, "source", range(MESSAGES));
  }

  /** The messages whose move the broker has confirmed, and those of them that it then delivered again. */
  const confirmed = new Set();
  const resurrected = [];
  const counts = { commits: 0, commitsInDoubt: 0, preparesInDoubt: 0, preparedThroughKill: 0 };
  let kills = 0;
  let stopping = false;
  const hasHit = () => counts.commitsInDoubt > 0 && counts.preparedThroughKill > 0;

  /** As a transaction manager does: until the broker has answered. */
  async function insist(resolve) {
    for (let inDoubt = false; ; inDoubt = true) {
      try {
        return await resolve();
      } catch (error) {
        if (inDoubt && error.code === "transaction-unknown") return;
        if (!isInterruption(error)) throw error;
      }
    }
  }

  async function commitInTwoPhases(transaction) {
    try {
      await transaction.prepare();
    } catch (error) {
      if (error.code === "transaction-in-doubt") counts.preparesInDoubt++;
      await insist(() => transaction.rollback());
      return false;
    }
    const life = kills;
    await sleep(random.between(0, 5));
    const commits = random.chance(0.9);
    await insist(() => (commits ? transaction.commit() : transaction.rollback()));
    if (kills !== life) counts.preparedThroughKill++;
    return commits;
  }

  async function work(name, twoPhase) {
    await using connection = await connect(broker.url, { reconnect: { minDelayMs: 50, maxDelayMs: 100 } });
    const source = await connection.openReceiver("source", { credit: 20 });
    const targets = [await connection.openSender("left"), await connection.openSender("right")];
    for (let round = 0; !stopping; round++) {
      const batch = await source.receiveBatch({ max: random.between(1, 10), waitMs: 20 });
      const bodies = batch.map(({ message }) => message.body);
      await using transaction = await connection.beginTransaction(twoPhase ? { globalId: `${name}-${round}` } : {});
      try {
        for (const delivery of batch) void delivery.accept({ transaction });
        const messages = bodies.map((body) => ({ body }));
        await Promise.all(targets.map((target) => target.sendAll(messages, { transaction })));
        if (!twoPhase) await transaction.commit();
        else if (!(await commitInTwoPhases(transaction))) continue;
      } catch (error) {
        if (!isInterruption(error)) throw error;
        if (error.code === "transaction-in-doubt") counts.commitsInDoubt++;
        continue;
      }
      counts.commits++;
      for (const body of bodies) if (confirmed.size === confirmed.add(body).size) resurrected.push(body);
    }
  }

  async function kill() {
    while (kills < (hasHit() ? KILLS : 3 * KILLS) && !stopping) {
      const due = counts.commits + random.between(15, 60);
      while (counts.commits < due && !stopping) await sleep(1);
      await sleep(random.between(0, 5));
      await broker.restart({ kill: true });
      kills++;
    }
  }

  const stop = () => (stopping = true);
  await Promise.all(
    [kill(), ...range(WORKERS).map((n) => work(`worker${n}`, n % 2 === 1))].map((run) => run.finally(stop)),
  );

  await using connection = await connect(broker.url);
  const [source, left, right] = await Promise.all(
    ["source", "left", "right"].map((name) => contentsOf(connection, name)),
  );
  t.comment(JSON.stringify({ kills, moved: left.length, ...counts }));
  t.ok(left.join() === right.join(), "both targets have the same messages, in the same order");
  const times = range(MESSAGES).fill(0);
  for (const body of [...source, ...left]) times[body]++;
  t.strictSame(
    [...times.entries()].filter(([, count]) => count !== 1),
    [],
    "each is in the source or the targets, once",
  );
  t.strictSame([...resurrected, ...source.filter((body) => confirmed.has(body))], [], "no confirmed commit was undone");
  t.strictSame(await connection.preparedTransactions(), []);
  t.ok(source.length > 0 && hasHit(), "the kills hit transactions");
});
