// `npm run bench:memory`: fails unless memory is flat, both on a long run and behind a receiver that stops reading.
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Child } from "../peers/child.js";
import { describeMachine, formatNumber, formatTable } from "./table.js";
import type { Footprint, MemoryTask } from "./workers/memory.js";

type Sample = Record<"sender" | "receiver", Footprint>;

interface Scenario {
  readonly title: string;
  readonly task: MemoryTask;
  /** The count of received messages at which each sample is due. */
  readonly marks: readonly number[];
}

const MIB = 2 ** 20;
const POLL_MS = 500;
const DEADLINE_MS = 300_000;

/** Live data is steady, so one byte kept for each of 10 million messages shows. The allocator's share wanders more. */
const ALLOWED_GROWTH = { heap: 4 * MIB, rss: 32 * MIB };

const STALL = { workload: { bodyBytes: 16_384, inFlight: 1_000 }, reads: 20_000 };

const SCENARIOS: readonly Scenario[] = [
  {
    title: "10 million messages of 100 B",
    task: { workload: { bodyBytes: 100, inFlight: 1_000 }, producer: "send", reads: Number.MAX_SAFE_INTEGER },
    marks: Array.from({ length: 10 }, (_, index) => (index + 1) * 1_000_000),
  },
  ...(["send", "transfer"] as const).map((producer) => ({
    title: `The receiver stops reading 16 KiB messages; the producer awaits ${producer}()`,
    task: { ...STALL, producer },
    marks: Array<number>(10).fill(STALL.reads),
  })),
];

function start(task: MemoryTask): Child {
  return new Child([
    process.execPath,
    "--expose-gc",
    join(import.meta.dirname, "workers/memory.js"),
    JSON.stringify(task),
  ]);
}

async function footprintOf(child: Child): Promise<Footprint> {
  child.stdin.write("\n");
  return JSON.parse(await child.line(/^\{/)) as Footprint;
}

async function collect({ task, marks }: Scenario): Promise<Sample[]> {
  await using receiving = start(task);
  await using sending = start({ ...task, port: Number(await receiving.line(/^\d+$/)) });
  const deadline = Date.now() + DEADLINE_MS;
  const samples: Sample[] = [];
  while (samples.length < marks.length) {
    await sleep(POLL_MS);
    const [sender, receiver] = await Promise.all([footprintOf(sending), footprintOf(receiving)]);
    if (receiver.messages >= marks[samples.length]!) samples.push({ sender, receiver });
    else if (Date.now() > deadline) throw new Error(`Only ${receiver.messages} messages arrived in time.`);
  }
  return samples;
}

/** From the highest of the first three samples to the highest of the last three, as what is in flight varies. */
function growth(values: readonly number[]): number {
  return Math.max(...values.slice(-3)) - Math.max(...values.slice(0, 3));
}

const SERIES = (["sender", "receiver"] as const).flatMap((side) =>
  (["rss", "heap"] as const).map((kind) => ({ side, kind })),
);
const inMib = (bytes: number): string => formatNumber(bytes / MIB, 1);

console.log(describeMachine());
for (const scenario of SCENARIOS) {
  const samples = await collect(scenario);
  const growths = SERIES.map(({ side, kind }) => growth(samples.map((sample) => sample[side][kind])));
  const table = formatTable([
    ["received", "sent", ...SERIES.map(({ side, kind }) => `${side} ${kind} MiB`)],
    ...samples.map((sample) => [
      formatNumber(sample.receiver.messages, 0),
      formatNumber(sample.sender.messages, 0),
      ...SERIES.map(({ side, kind }) => inMib(sample[side][kind])),
    ]),
    ["growth", "", ...growths.map(inMib)],
    ["allowed", "", ...SERIES.map(({ kind }) => inMib(ALLOWED_GROWTH[kind]))],
  ]);
  const flat = SERIES.every(({ kind }, index) => growths[index]! <= ALLOWED_GROWTH[kind]);
  console.log(`\n${scenario.title}: ${flat ? "flat" : "NOT FLAT"}\n\n${table}`);
  if (!flat) process.exitCode = 1;
}
