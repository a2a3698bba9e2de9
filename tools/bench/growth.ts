// What a message costs while a broker holds many of something.
import { join } from "node:path";
import { Child } from "../peers/child.js";
import { startLinkwire } from "../peers/linkwire.js";
import { brokerSampleOf } from "./brokers.js";
import type { Rig, Sample } from "./measure.js";
import type { Scene } from "./workers/growth.js";
import type { Reading } from "./workers/meter.js";
import type { Burst } from "./workers/traffic.js";

const WORKER = join(import.meta.dirname, "workers/growth.js");

/** Enough for the compiler, and to use up the part of a backlog that has stayed in memory. */
const WARM_UP: Burst = { messages: 100_000 };
/** Filling a long backlog takes minutes on a slow machine. */
const PATIENCE = { timeoutMs: 20 * 60_000 };

/** Each size has a broker and a client of its own, so that it pays for its own heap. They last for all the rounds. */
export async function growTo(growing: Scene["growing"], size: number): Promise<Rig> {
  const broker = await startLinkwire();
  const scene: Scene = { growing, size, url: broker.url };
  const client = new Child([process.execPath, WORKER, JSON.stringify(scene)]);
  const stop = async (): Promise<void> => {
    await client.stop("SIGKILL");
    await broker.stop();
  };
  const sample = (burst: Burst): Promise<Sample> =>
    brokerSampleOf(broker, async () => {
      client.stdin.write(`${JSON.stringify(burst)}\n`);
      return JSON.parse(await client.line(/^\{/, PATIENCE)) as Reading;
    });
  try {
    await client.line(/^ready$/, PATIENCE);
    await sample(WARM_UP);
  } catch (error) {
    await stop();
    throw error;
  }
  // Nothing has to start or warm up, so a quarter of the time will do.
  return { measure: ({ durationMs }) => sample({ durationMs: durationMs / 4 }), stop };
}
