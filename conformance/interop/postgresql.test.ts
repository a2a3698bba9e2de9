// The example that commits a message and a row together, with the program or the broker killed after each step.
import assert from "node:assert/strict";
import { join } from "node:path";
import { connect } from "linkwire";
import pg from "pg";
import t from "tap";
import { contentsOf, put } from "../../test/broker/transactions/steps.js";
import { ROOT } from "../../tools/peers/cache.js";
import { Child } from "../../tools/peers/child.js";
import { startLinkwire } from "../../tools/peers/linkwire.js";
import { startPostgreSql } from "../../tools/peers/postgresql.js";
import { withPeer } from "./support/with-peer.js";

const MAIN = join(ROOT, "build/docs/examples/two-phase/main.js");

const STEPS = [
  "begun",
  "message sent",
  "row inserted",
  "database prepared",
  "broker prepared",
  "database committed",
  "broker committed",
];

/** From this step on, the order must be there. A program that outlives the broker goes on with what is prepared. */
const CERTAIN_FROM = { program: "database committed", broker: "broker prepared" };

const CASES = Object.entries({ program: STEPS, broker: STEPS, "program and broker": ["database committed"] }).flatMap(
  ([victim, steps]) => steps.map((step) => ({ victim, step, order: `${victim}, ${step}` })),
);

const setUp = () => startPostgreSql({ settings: { max_prepared_transactions: 10 } });

await withPeer(t, "A message and a row commit together, whatever is killed when", setUp, async (t, postgres) => {
  await using broker = await startLinkwire();
  const database = new pg.Client(postgres.url);
  await database.connect();
  await using _ = { [Symbol.asyncDispose]: () => database.end() };
  const column = async (query) => (await database.query({ text: query, rowMode: "array" })).rows.flat();

  /** It recovers, and waits before the first of the cases that are left. */
  async function start(first) {
    const orders = [...CASES.slice(first).map(({ order }) => order), "unused"];
    const program = new Child([process.execPath, MAIN, "--pause", broker.url, postgres.url, ...orders]);
    t.teardown(() => program.stop("SIGKILL"));
    await program.line(/^next: /);
    return program;
  }

  let program = await start(0);
  const nextStep = () => (program.stdin.write("\n"), program.line());
  for (const [index, { victim, step, order }] of CASES.entries()) {
    for (const expected of STEPS.slice(0, STEPS.indexOf(step) + 1)) assert.equal(await nextStep(), expected);
    if (victim.includes("program")) await program.stop("SIGKILL");
    if (victim.includes("broker")) await broker.restart({ kill: true });
    if (victim.includes("program")) program = await start(index + 1);
    else while (!(await nextStep()).startsWith("next: "));

    await using connection = await connect(broker.url);
    const certain = STEPS.indexOf(step) >= STEPS.indexOf(CERTAIN_FROM[victim] ?? CERTAIN_FROM.program);
    const found = {
      rows: await column("DELETE FROM orders RETURNING id"),
      messages: await contentsOf(connection, "orders"),
      inDoubt: [...(await column("SELECT gid FROM pg_prepared_xacts")), ...(await connection.preparedTransactions())],
    };
    // A removal is synced with the next durable message. Until then, the next kill would bring this order back.
    await put(connection, "checked", [order]);
    const orders = certain ? [order] : [];
    const title = `the ${victim} killed after "${step}": ${certain ? "both" : "neither"}`;
    t.strictSame(found, { rows: orders, messages: orders, inDoubt: [] }, title);
  }
  await program.stop("SIGKILL");
});
