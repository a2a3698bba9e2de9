// The brokers that the benchmark compares, and how one run through a broker is measured.
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { startArtemis } from "../peers/artemis.js";
import type { Broker } from "../peers/broker.js";
import { Child } from "../peers/child.js";
import { startLinkwire } from "../peers/linkwire.js";
import { startRabbitMq } from "../peers/rabbitmq.js";
import { type Run, type Sample, readingOf } from "./measure.js";
import type { BrokerWorkload } from "./workers/job.js";

/** Each syncs before it confirms a durable message. RabbitMQ's queues are classic ones. */
export const BROKERS = {
  linkwire: () => startLinkwire(),
  // Apart, so that whatever a request does to a process for good is not in both figures.
  "linkwire-watched": () => startLinkwire(),
  rabbitmq: () => startRabbitMq(),
  artemis: () => startArtemis({ fullSpeed: true }),
} satisfies Record<string, () => Promise<Broker>>;

export type BrokerId = keyof typeof BROKERS;

/** Linux counts in these, whatever its clock. */
const TICKS_PER_SECOND = 100;

/** Of all its threads, in the kernel too. */
function cpuSecondsOf({ process: { pid } }: Broker): number {
  const fields = readFileSync(`/proc/${pid}/stat`, "latin1").split(") ")[1]!.split(" ");
  return (Number(fields[11]) + Number(fields[12])) / TICKS_PER_SECOND;
}

/** One process sends through the broker and receives from it, on queues of its own, which leaves the broker a core. */
export async function measureBroker(run: Run, workload: BrokerWorkload): Promise<Sample> {
  const { contender, durationMs } = run;
  const broker = run.broker!;
  const route = { url: broker.url, queue: `bench-${randomUUID()}` };
  await using client = new Child(contender.command({ role: "relay", workload, durationMs, route }));
  await client.line(/^measuring$/);
  const before = cpuSecondsOf(broker);
  const { messages, seconds, cpuSeconds } = await readingOf(client, durationMs);
  const brokerSeconds = cpuSecondsOf(broker) - before;
  return {
    rate: messages / seconds,
    brokerCpu: (brokerSeconds / messages) * 1e6,
    clientCpu: (cpuSeconds / messages) * 1e6,
  };
}
