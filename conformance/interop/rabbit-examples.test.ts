// The examples that use amqplib. The chat runs in browser.test.ts, and the one for Artemis in its suite.
import { join } from "node:path";
import t from "tap";
import { ROOT } from "../../tools/peers/cache.js";
import { amqplibScript } from "../../tools/peers/rabbit-clients.js";
import { withPeer } from "./support/with-peer.js";

const example = (file) => async () => amqplibScript(join(ROOT, "build/docs/examples", file));

await withPeer(
  t,
  "the job queue example loses no job when a worker dies",
  example("job-queue/main.js"),
  async (t, main) => {
    t.strictSame((await main.run([t.testdir()])).split("\n"), [
      "resized harbour.jpg",
      "the worker was killed",
      "resized glacier.jpg, which another worker had begun",
      "resized orchard.jpg",
      "resized meadow.jpg",
      "the worker stopped",
      "0 jobs are left",
    ]);
  },
);

await withPeer(
  t,
  "the example that calls an AMQP 1.0 service gets its reply",
  example("across-protocols/call.js"),
  async (t, call) => {
    t.equal(await call.run(), "question-1: 120 in stock");
  },
);
