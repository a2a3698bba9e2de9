// One process of the memory benchmark. It answers each line of standard input with its footprint.
import { createInterface } from "node:readline";
import { createBody, type Workload } from "./job.js";
import { acceptAll, keepSending, messageOf, openReceiver, openSender } from "./linkwire.js";
import { Meter } from "./meter.js";

export interface MemoryTask {
  readonly workload: Workload;
  /** What the producer awaits: outcomes, with many in flight, or only room for the next message. */
  readonly producer: "send" | "transfer";
  /** The receiver stops reading after this many messages. */
  readonly reads: number;
  /** Where to send. Without it, this process is the receiver. */
  readonly port?: number;
}

/** Sizes in bytes, after a full collection. */
export interface Footprint {
  readonly messages: number;
  readonly rss: number;
  /** Objects and buffers together. */
  readonly heap: number;
}

/** A producer that gets this far past a stopped receiver has met no back-pressure, and must not fill the machine. */
const RUNAWAY_MESSAGES = 20_000;

const { workload, producer, reads, port } = JSON.parse(process.argv[2]!) as MemoryTask;
const body = createBody(workload.bodyBytes);
const meter = new Meter(Infinity);

createInterface({ input: process.stdin }).on("line", () => {
  // Buffers that one collection finds dead are counted until the next.
  globalThis.gc!();
  globalThis.gc!();
  const { rss, heapUsed, arrayBuffers } = process.memoryUsage();
  console.log(JSON.stringify({ messages: meter.messages, rss, heap: heapUsed + arrayBuffers } satisfies Footprint));
});

if (port === undefined) {
  const listening = await openReceiver(workload);
  console.log(listening.port);
  await acceptAll(listening.receiver, body, meter, reads);
} else if (producer === "send") {
  keepSending(await openSender(workload, port), body, workload.inFlight, meter);
} else {
  const sender = await openSender(workload, port);
  for (; meter.messages < reads + RUNAWAY_MESSAGES; meter.count())
    await sender.transfer(messageOf(meter.messages, body));
  throw new Error(`${RUNAWAY_MESSAGES} transfers went through after the receiver had stopped reading.`);
}
