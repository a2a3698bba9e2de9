// `npm run bench:footprint`: how soon `linkwire broker` listens, and what an idle connection costs it. Needs Linux.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type Connection, connect } from "../../src/index.js";
import { ROOT } from "../peers/cache.js";
import { Child } from "../peers/child.js";
import { createScratch } from "../peers/cleanup.js";
import { describeMachine, formatNumber, formatTable } from "./table.js";

const LAUNCHES = 9;
const MAX_LAUNCH_MS = 500;
const CONNECTIONS = 5000;
const AT_ONCE = 50;
const MAX_KIB_EACH = 25;
/** No collection is forced, so this is what an operator would see. */
const SETTLE_MS = 3000;

/** What is shipped, which starts sooner than what the tests run. */
const COMMAND = join(ROOT, "dist/linkwire.cjs");

interface Launch {
  readonly child: Child;
  readonly url: string;
  readonly wallMs: number;
  readonly cpuMs: number;
}

async function launch(store: string): Promise<Launch> {
  const startedAt = performance.now();
  const child = new Child([process.execPath, COMMAND, "broker", "--port", "0", "--store", store]);
  const line = await child.line(/listening on/, { stream: "stderr" });
  const wallMs = performance.now() - startedAt;
  // User and system time of all threads, in hundredths of a second.
  const [user, system] = readFileSync(`/proc/${child.pid}/stat`, "utf8").split(") ")[1]!.split(" ").slice(11, 13);
  return { child, url: /amqp:[^"]+/.exec(line)![0], wallMs, cpuMs: (Number(user) + Number(system)) * 10 };
}

function residentKib({ pid }: Child): number {
  return Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))![1]);
}

function median(values: number[]): number {
  return values.sort((a, b) => a - b)[values.length >> 1]!;
}

async function kibPerConnection(use: (connection: Connection) => Promise<unknown>): Promise<number> {
  using scratch = createScratch("footprint");
  const { child, url } = await launch(scratch.path);
  await using _ = child;
  const open = async (): Promise<Connection> => {
    const connection = await connect(url, { username: "guest", password: "guest", reconnect: false });
    await use(connection);
    return connection;
  };
  await (await open()).close();
  await sleep(SETTLE_MS);
  const before = residentKib(child);
  const connections: Connection[] = [];
  while (connections.length < CONNECTIONS)
    connections.push(...(await Promise.all(Array.from({ length: AT_ONCE }, open))));
  await sleep(SETTLE_MS);
  if (connections.some(({ state }) => state !== "connected")) throw new Error("A connection did not stay open.");
  return (residentKib(child) - before) / CONNECTIONS;
}

const launches: Launch[] = [];
while (launches.length < LAUNCHES) {
  using scratch = createScratch("footprint");
  launches.push(await launch(scratch.path));
  await launches.at(-1)!.child.stop();
}
const wallMs = median(launches.map((each) => each.wallMs));
const idleKib = await kibPerConnection(async () => undefined);
const receivingKib = await kibPerConnection((connection) => connection.openReceiver("idle"));

console.log(describeMachine());
console.log(
  formatTable([
    ["", "measured", "allowed"],
    [`launch to listening on a new store, median of ${LAUNCHES}, ms`, formatNumber(wallMs, 0), String(MAX_LAUNCH_MS)],
    ["CPU time by then, ms", formatNumber(median(launches.map((each) => each.cpuMs)), 0), ""],
    [`resident KiB for each of ${CONNECTIONS} idle connections`, formatNumber(idleKib, 1), String(MAX_KIB_EACH)],
    ["the same, each with a waiting receiver", formatNumber(receivingKib, 1), ""],
  ]),
);
if (wallMs > MAX_LAUNCH_MS || idleKib > MAX_KIB_EACH) process.exitCode = 1;
