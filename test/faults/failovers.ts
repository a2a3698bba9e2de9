// The primary dies under load, and its standby is promoted.
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "linkwire";
import { ALWAYS, losses } from "./checks.js";
import { ignore } from "./load/connections.js";
import { startDatabase } from "./rig.js";
import { report, trace } from "./trace.js";
import { Trial } from "./trial.js";

async function startWithStandby(t, synchronous, options) {
  const primary = await startDatabase(t);
  const standby = await primary.addStandby({ synchronous });
  t.teardown(() => standby.stop());
  const trial = await Trial.start(t, [primary, standby], options);
  const said = synchronous ? "the database replicates synchronously" : "the database does not replicate synchronously";
  for (const { name, log } of trial.rig.nodes) {
    t.match(
      log.filter((line) => line.includes("synchronously")),
      { length: 1, 0: said },
      `${name} says that ${said}`,
    );
  }
  return { primary, standby, trial };
}

async function promote(trial, standby) {
  trace("trial", "promotes");
  await standby.promote();
  trial.rig.database = standby;
  const start = performance.now();
  await trial.whole();
  report(`every queue served through every node ${Math.round(performance.now() - start)} ms after the promotion`);
  await sleep(trial.leaseMs / 2);
}

export async function failOverSynchronously(t, options) {
  const { primary, standby, trial } = await startWithStandby(t, true, options);
  trace("trial", "kills the standby");
  await standby.halt({ kill: true });
  await trial.outage(1.5 * trial.leaseMs);
  await standby.start();
  await trial.whole();
  await sleep(trial.leaseMs / 2);

  trace("trial", "kills the primary");
  await primary.halt({ kill: true });
  await trial.outage(1.5 * trial.leaseMs);
  await promote(trial, standby);
  await trial.judge(t);
}

/** The standby may have a prepare, and not its resolution. */
async function rollBackPrepared(node) {
  await using connection = await connect(node.url);
  for (const { globalId } of await connection.preparedTransactions())
    await connection.rollbackPrepared(globalId).catch(ignore);
}

/** The standby misses messages, a lease and some changes of owner. */
export async function failOverToLaggard(t, options) {
  const { primary, standby, trial } = await startWithStandby(t, false, options);
  await sleep(trial.leaseMs / 2);
  trace("trial", "stops the standby");
  await standby.halt();
  const [node] = trial.rig.nodes;
  await node.stop("SIGTERM");
  await node.start();
  await trial.whole();

  trace("trial", "kills the primary");
  await primary.halt({ kill: true });
  await standby.start();
  await promote(trial, standby);
  await rollBackPrepared(node);
  const run = await trial.judge(t, ALWAYS);
  t.match(losses(run)[0], "was confirmed, and not stored", "the check finds the messages that the standby had missed");
}
