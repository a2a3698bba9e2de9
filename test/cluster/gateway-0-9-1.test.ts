// The 0-9-1 scripts, through a member that does not own the queues. SEEDS=6,7 plays other random operations.
import { readFileSync } from "node:fs";
import t from "tap";
import { DIFFERENCES } from "../amqp091/scenarios/differences.js";
import { RECORDING, SCENARIOS } from "../amqp091/scenarios/index.js";
import { randomScript } from "../amqp091/scenarios/random.js";
import { Stage } from "../amqp091/script.js";
import { startBroker } from "../broker/start.js";
import { startGateway } from "./gateway.js";
import { startDatabase } from "./store-setup.js";

const CLUSTERS = 3;
const SEEDS = (process.env.SEEDS ?? "1,2,3").split(",").filter(Boolean).map(Number);
const STEPS = 80;

const postgres = await startDatabase(t);
const recorded = JSON.parse(readFileSync(RECORDING, "utf8"));

t.test("the scripts give the same results as on RabbitMQ, or on one broker", async (t) => {
  const gateways = await Promise.all(Array.from({ length: CLUSTERS }, () => startGateway(t, postgres)));
  const checks = [
    ...SEEDS.map((seed) => async (port) => {
      const script = randomScript(seed, STEPS);
      const alone = await Stage.play((await startBroker(t)).port, script);
      t.strictSame(await Stage.play(port, script), alone, `random operations, SEEDS=${seed}`);
    }),
    ...Object.entries(SCENARIOS).map(([name, script]) => async (port) => {
      t.strictSame(await Stage.play(port, script), recorded[name], name);
    }),
    ...Object.entries(DIFFERENCES).map(([name, { script, ours }]) => async (port) => {
      t.match((await Stage.play(port, script)).join("\n"), ours, name);
    }),
  ].values();

  await Promise.all(
    gateways.map(async ({ port, owners }) => {
      for (const check of checks) await check(port);
      // A script deletes the queues that it declares with `queue`, and no others.
      await Stage.play(port, (a) => {
        a.call("QueueDeclare", { queue: "durable", durable: true });
        a.call("QueueDeclare", { queue: "passing", autoDelete: true });
      });
      t.has(await owners(), { durable: "owner", passing: "owner" }, "the other member has the queues");
    }),
  );
});
