// Faults that overlap, and that often end just before or after a lease would. Only safety can be asked for meanwhile.
import { setTimeout as sleep } from "node:timers/promises";
import { Random } from "../simulation/random.js";
import { startDatabase } from "./rig.js";
import { report, trace } from "./trace.js";
import { SEED, Trial } from "./trial.js";

const cut = (from, how) => (rig, node) => {
  rig.cut(node, from, how);
  return () => rig.cut(node, from, undefined);
};

const stop = (signal) => async (_rig, node) => {
  await node.stop(signal);
  return () => node.start();
};

/** Each strikes, and gives what heals. */
const OF_NODES = {
  "kill -9": stop("SIGKILL"),
  stop: stop("SIGTERM"),
  freeze(_rig, node) {
    node.signal("SIGSTOP");
    return () => node.signal("SIGCONT");
  },
  "resets from the database": cut("database", "reset"),
  "a hole to the database": cut("database", "hole"),
  "resets from its fellows": cut("fellows", "reset"),
  "a hole to its fellows": cut("fellows", "hole"),
};

const halt = (kill) => async (_rig, database) => {
  await database.halt({ kill });
  return () => database.start();
};

const OF_DATABASES = { restart: halt(false), "kill -9": halt(true) };

export async function runStorm(t, { durationMs, ...options }) {
  const primary = await startDatabase(t);
  const standby = await primary.addStandby();
  t.teardown(() => standby.stop());
  const trial = await Trial.start(t, [primary, standby], options);
  const { rig, leaseMs } = trial;
  const start = performance.now();
  let count = 0;
  const torment = async (name, victim, faults, leasesBetween, random, part = 1) => {
    const pause = (leases) => sleep(random.between(0, leases * leaseMs));
    for (await pause(leasesBetween); performance.now() < start + part * durationMs; await pause(leasesBetween)) {
      const [kind, strike] = random.pick(Object.entries(faults));
      trace("trial", `${name}: ${kind}`);
      const heal = await strike(rig, victim);
      count++;
      await pause(random.pick([0.1, 1, 2]));
      trace("trial", `${name}: heals`);
      await heal();
    }
  };
  const seeds = new Random(SEED);
  const fork = () => new Random(seeds.between(0, 2 ** 31));
  const tormentDatabases = async () => {
    await Promise.all([
      torment("primary", primary, OF_DATABASES, 20, fork(), 0.7),
      torment("standby", standby, OF_DATABASES, 20, fork(), 0.7),
    ]);
    trace("trial", "kills the primary, and promotes the standby");
    await primary.halt({ kill: true });
    await standby.promote();
    rig.database = standby;
  };
  await Promise.all([...rig.nodes.map((node) => torment(node.name, node, OF_NODES, 5, fork())), tormentDatabases()]);
  report(`${count} faults and a promotion`);
  await trial.whole();
  await trial.judge(t);
}
