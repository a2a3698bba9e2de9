import t from "tap";
import { run } from "../cli/command.js";
import { mockServer } from "../support/mock-peer.js";
import { ARTEMIS, RABBITMQ } from "./scripted.js";

async function attachOf(t, open, [command, ...args]) {
  const server = await mockServer(t);
  void run(t, [command, server.url, ...args]);
  const peer = await server.accepted();
  await peer.answerOpen(open);
  return peer.nextAttach();
}

await t.test("the flags say what ADDRESS is, and what to take from it", async (t) => {
  t.has(await attachOf(t, RABBITMQ, ["send", "--queue", "jobs", "x"]), { target: { address: "/queues/jobs" } });
  t.has(await attachOf(t, ARTEMIS, ["receive", "--topic", "news"]), { source: { capabilities: ["topic"] } });
  t.has(await attachOf(t, ARTEMIS, ["receive", "--queue", "jobs", "--browse", "--selector", "a = 1"]), {
    source: { capabilities: ["queue"], distributionMode: "copy", filter: { "jms-selector": { value: "a = 1" } } },
  });
});

await t.test("flags that cannot go together are wrong usage", async (t) => {
  for (const flags of [
    ["--queue", "--topic"],
    ["--listen", "--browse"],
    ["--selector", ""],
  ]) {
    t.equal((await run(t, ["receive", ...flags, "amqp://127.0.0.1:1", "jobs"])).code, 2);
  }
});
