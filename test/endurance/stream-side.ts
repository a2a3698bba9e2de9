// One side of stream.test.ts: `stream-side.js send|receive BYTES [URL]`. Without a URL it listens.
import { createHash, randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { connect, listen, stream } from "linkwire";

const MIB = 1024 * 1024;
const SLICE_BYTES = 128 * MIB;
const STALL_MS = 150;

const [job, size, url] = process.argv.slice(2);
const hash = createHash("sha256");

/** New memory for each chunk, as a file's read stream gives, and no two chunks alike. */
function* chunks() {
  const noise = randomBytes(64 * 1024);
  for (let offset = 0; offset < Number(size); offset += noise.length) {
    const chunk = Buffer.from(noise);
    chunk.writeDoubleBE(offset);
    hash.update(chunk);
    yield chunk;
  }
}

async function send(side) {
  const [ticks, large] = [await side.openSender("ticks"), await side.openSender("large")];
  let streaming = true;
  const sent = large.send({ body: stream(chunks()) }).finally(() => (streaming = false));
  while (streaming) await ticks.send({ body: "tick" });
  await sent;
  await ticks.send({ body: "end" });
  return {};
}

async function receive(side) {
  const [ticks, large] = [await side.openReceiver("ticks"), await side.openReceiver("large", { streaming: true })];
  const remotes = new Set();
  let tickCount = 0;
  const ticking = (async () => {
    for await (const tick of ticks) {
      remotes.add(tick.remote);
      await tick.accept();
      if (tick.message.body === "end") break;
      tickCount++;
    }
  })();
  const ticksSince = () => {
    const count = tickCount;
    tickCount = 0;
    return count;
  };

  const delivery = await large.receive();
  remotes.add(delivery.remote);
  const [whileReading, whileStalled] = [[], []];
  let bytes = 0;
  for await (const chunk of delivery.message.body) {
    hash.update(chunk);
    bytes += chunk.length;
    if (bytes < (whileReading.length + 1) * SLICE_BYTES) continue;
    whileReading.push(ticksSince());
    // The first wait lets every buffer on the way fill up.
    await sleep(STALL_MS);
    ticksSince();
    for (let waits = 0; waits < 100 && tickCount < 10; waits++) await sleep(STALL_MS);
    whileStalled.push(ticksSince());
  }
  await delivery.accept();
  await ticking;
  return { bytes, whileReading, whileStalled, connections: remotes.size };
}

const side = url === undefined ? await listen({ port: 0 }) : await connect(url, { reconnect: false });
if (url === undefined) console.log(side.url);
const result = await (job === "send" ? send(side) : receive(side));
await side.close();
console.log(JSON.stringify({ ...result, sha256: hash.digest("hex"), peakMiB: process.resourceUsage().maxRSS / 1024 }));
