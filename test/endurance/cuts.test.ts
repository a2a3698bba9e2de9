// 100,000 messages pass through a proxy that cuts the connection at arbitrary bytes. SEED chooses other bytes.
import { createHash } from "node:crypto";
import { connect, listen } from "linkwire";
import t from "tap";
import { signal } from "../support/arrivals.js";
import { startProxy } from "../support/proxy.js";

const MESSAGES = 100_000;
const CUTS = 100;
const CREDIT = 100;
/** Leaves some thousands of messages for after the last cut. */
const MESSAGES_PER_CUT = 950;
const SEED = process.env.SEED ?? "1";

function seeded(name) {
  let count = 0;
  return (limit) => createHash("sha256").update(`${SEED} ${name} ${count++}`).digest().readUInt32BE() % limit;
}

/** Every tenth takes several frames, so that cuts also fall between the frames of one message. */
const bodyOf = (n) => `${n} `.repeat(n % 10 === 0 ? 1000 : 10);

function* messages() {
  for (let n = 0; n < MESSAGES; n++) yield { groupSequence: n, body: bodyOf(n) };
}

async function runWithCuts(sending, guarantee) {
  const below = seeded(`${sending} ${guarantee}`);
  await using peer = await listen({ port: 0, maxFrameBytes: 4096 });
  const proxy = await startProxy(peer.url);
  await using _ = { [Symbol.asyncDispose]: proxy.close };
  await using client = await connect(proxy.url, { maxFrameBytes: 4096, reconnect: { minDelayMs: 1, maxDelayMs: 10 } });
  const [from, to] = sending === "client" ? [client, peer] : [peer, client];
  const [forth, back] = sending === "client" ? ["up", "down"] : ["down", "up"];
  const receiver = await to.openReceiver("numbers", { guarantee, credit: CREDIT });
  const sender = await from.openSender("numbers", { guarantee });

  /** What the application was handed, with the number of connections made until then. */
  const handed = [];
  /** How many messages had been handed over at each cut. */
  const cuts = [];
  const doomed = new Set();
  let damaged = 0;

  function planCut(route) {
    doomed.add(route);
    // Far fewer bytes travel back: only credit and outcomes.
    if (below(3) === 0) route.cutAfter(1 + below(60), back);
    else route.cutAfter(1 + below(20_000), forth);
    void route.clientGone.then(async () => {
      cuts.push(handed.length);
      if (below(3) > 0) return;
      // One recovery in three is cut as well, somewhere in its handshake or in the attaches that follow.
      const index = proxy.routes.all.indexOf(route) + 1;
      await proxy.routes.until((routes) => routes.length > index);
      doomed.add(proxy.routes.all[index]);
      proxy.routes.all[index].cutAfter(1 + below(450), below(2) === 0 ? forth : back);
    });
  }

  let planned = 0;
  const lastArrived = signal();
  const consumed = receiver.consume(({ message: { groupSequence: n, body } }) => {
    handed.push({ n, connection: proxy.routes.all.length });
    if (body !== bodyOf(n)) damaged++;
    if (n === MESSAGES - 1) lastArrived.resolve();
    if (planned === CUTS || n < (planned + 1) * MESSAGES_PER_CUT || doomed.has(proxy.route)) return;
    planned++;
    planCut(proxy.route);
  });
  await Promise.race([consumed, Promise.all([sender.sendAll(messages()), lastArrived.promise])]);
  await sender.close();
  await receiver.close();
  await consumed;
  return { handed, cuts, damaged, connections: proxy.routes.all.length };
}

for (const sending of ["client", "listener"]) {
  for (const guarantee of ["at-least-once", "exactly-once", "at-most-once"]) {
    await t.test(`${guarantee}, with the ${sending} sending`, async (t) => {
      const { handed, cuts, damaged, connections } = await runWithCuts(sending, guarantee);
      const distinct = new Set(handed.map(({ n }) => n)).size;
      const [lost, repeated] = [MESSAGES - distinct, handed.length - distinct];
      const gaps = handed
        .map(({ n, connection }, index) => {
          const previous = handed[index - 1] ?? { n: -1, connection: 1 };
          return { n, missing: n - previous.n - 1, cuts: connection - previous.connection };
        })
        .filter(({ missing }) => missing !== 0);
      console.log(
        `${guarantee}, ${sending} sending: ${cuts.length} cuts in traffic and ${connections - 1 - cuts.length} in ` +
          `recovery; ${handed.length} handed over, ${lost} lost, ${repeated} repeated`,
      );

      const inTraffic = cuts.filter(
        (at, index) => at > (cuts[index - 1] ?? 0) && at < (cuts[index + 1] ?? handed.length),
      );
      t.equal(inTraffic.length, CUTS, "messages arrived before and after each cut");
      t.ok(connections > CUTS);
      t.equal(damaged, 0, "no body is damaged");
      if (guarantee !== "at-most-once") t.equal(lost, 0, "none is lost");
      if (guarantee !== "at-least-once") t.equal(repeated, 0, "none is repeated");
      if (guarantee === "at-least-once") t.ok(repeated > 0, "the cuts did leave messages in doubt");
      if (guarantee === "exactly-once") t.strictSame(gaps, [], "they come in order");
      if (guarantee === "at-most-once") {
        t.ok(lost > 0, "the cuts did hit messages in flight");
        const unexplained = gaps.filter(({ missing, cuts }) => missing < 0 || missing > cuts * CREDIT);
        t.strictSame(unexplained, [], "they come in order, and each gap is at a cut and within the credit");
      }
    });
  }
}
