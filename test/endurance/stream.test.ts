import { join } from "node:path";
import t from "tap";
import { Child } from "../../tools/peers/child.js";

const BYTES = 2 ** 31;
const MAX_RESIDENT_MIB = 200;

/**
 * A small shell stands between this process and the side, which would otherwise inherit its peak memory, and tap's
 * loaders through NODE_OPTIONS.
 */
function start(job, ...url) {
  const side = [process.execPath, join(import.meta.dirname, "stream-side.js"), job, String(BYTES), ...url];
  return new Child(["sh", "-c", 'unset NODE_OPTIONS; "$@"; exit', "sh", ...side]);
}

for (const [listenerJob, clientJob] of [
  ["receive", "send"],
  ["send", "receive"],
]) {
  const name = `2 GiB from a ${clientJob === "send" ? "client to a listener" : "listener to a client"}`;
  await t.test(name, async (t) => {
    await using listener = start(listenerJob);
    await using client = start(clientJob, await listener.line());
    const results = (await Promise.all([listener.output(), client.output()])).map((text) => JSON.parse(text));
    const [sender, receiver] = listenerJob === "send" ? results : results.reverse();
    const [reading, stalled] = [Math.min(...receiver.whileReading), Math.min(...receiver.whileStalled)];
    console.log(
      `${name}: peak memory ${Math.ceil(sender.peakMiB)} MiB sending and ${Math.ceil(receiver.peakMiB)} MiB receiving; ` +
        `the other link moved at least ${reading} messages in each 128 MiB and ${stalled} in each stall`,
    );

    t.equal(receiver.bytes, BYTES);
    t.equal(receiver.sha256, sender.sha256);
    t.ok(sender.peakMiB < MAX_RESIDENT_MIB, "the sender's memory stays low");
    t.ok(receiver.peakMiB < MAX_RESIDENT_MIB, "the receiver's memory stays low");
    t.equal(receiver.connections, 1, "both links share a connection");
    t.equal(receiver.whileStalled.length, 16);
    t.ok(reading > 0, "the other link flows while the stream does");
    t.ok(stalled >= 10, "and while its reader has stopped");
  });
}
