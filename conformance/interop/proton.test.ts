import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { connect, listen, stream } from "linkwire";
import t from "tap";
import { createAuthority } from "../../test/support/certificates.js";
import { run } from "../../tools/peers/child.js";
import { protonScript } from "../../tools/peers/proton.js";
import { requireTools } from "../../tools/peers/toolchain.js";
import { Controlled } from "./direct/controlled.js";
import { LOGIN, pair, ROLES } from "./direct/pair.js";
import { scenarios } from "./direct/scenarios.js";
import { withPeer } from "./support/with-peer.js";

const PATH = `${process.env.PATH}:/usr/sbin`;

async function setUp() {
  const probe = ["env", `PATH=${PATH}`, "saslpasswd2", "-v"];
  await requireTools({ name: "Cyrus SASL's saslpasswd2", probe, debian: ["sasl2-bin"] });
  return protonScript("python/peer.py");
}

/** Gives the environment in which a Proton listener knows our user. */
async function cyrusUsers(folder) {
  const users = join(folder, "users.db");
  await run(["saslpasswd2", "-c", "-p", "-f", users, LOGIN.user], { input: LOGIN.password, env: { PATH } });
  writeFileSync(join(folder, "proton-server.conf"), `sasldb_path: ${users}\n`);
  return { PN_SASL_CONFIG_PATH: folder };
}

const TYPES = `null boolean ubyte ushort uint ulong byte short int long float double decimal32 decimal64 decimal128 char
  timestamp uuid binary string symbol list map array described`.split(/\s+/);

function typeOf(exact) {
  if (exact === null) return "null";
  if (typeof exact !== "object") return typeof exact;
  return exact instanceof Uint8Array ? "binary" : Array.isArray(exact) ? "list" : (exact.type ?? "map");
}

await withPeer(t, "Qpid Proton", setUp, async (t, proton) => {
  await scenarios(t, proton, ["ANONYMOUS", "PLAIN", "SCRAM-SHA-256"], await cyrusUsers(t.testdir()));

  for (const role of ROLES) {
    for (const [how, copy] of [
      ["forwarded", (message) => message],
      ["rebuilt from its exact view", (message) => ({ ...message.exact })],
    ]) {
      await t.test(`every type comes back unchanged from a ${role}, ${how}`, async (t) => {
        const { other, sender, receiver } = await pair(t, proton, role);
        const [inbox, outbox] = [await receiver("samples"), await sender("samples-back")];
        other.tell("samples", { address: "samples" });
        const seen = new Set();
        for (const sections of (await other.next("samples")).sections) {
          const delivery = await inbox.receive();
          const { subject, exact } = delivery.message;
          if (TYPES.includes(subject)) t.equal(typeOf(exact.body[0]), subject, `we read a ${subject}`);
          seen.add(subject);
          await outbox.send(copy(delivery.message));
          await delivery.accept();
          t.strictSame(await other.next("sample"), { sections }, subject);
        }
        t.strictSame(
          TYPES.filter((type) => !seen.has(type)),
          [],
          "no type of the standard is missing",
        );
      });
    }
  }

  await t.test("that comparison notices a type that the plain view has lost", async (t) => {
    const { other, sender, receiver } = await pair(t, proton, "client");
    const [inbox, outbox] = [await receiver("samples"), await sender("samples-back")];
    other.tell("samples", { address: "samples" });
    const batch = await inbox.receiveBatch({ max: 10 });
    const index = batch.findIndex(({ message }) => message.subject === "uint");
    await outbox.send({ ...batch[index].message });
    const [before, after] = [(await other.next("samples")).sections[index], (await other.next("sample")).sections];
    t.strictSame([before.at(-1)[1][1][0], after.at(-1)[1][1][0]], ["uint", "int"]);
  });

  await t.test("Proton's stock listener takes a message and then a stream", async (t) => {
    await using other = new Controlled((await protonScript("python/stock_listener.py")).start());
    await using connection = await connect(`amqp://127.0.0.1:${(await other.next("listening")).port}`);
    const sender = await connection.openSender("out");
    await sender.send({ subject: "whole", body: "text" });
    await sender.send({ subject: "streamed", body: stream([Uint8Array.of(1, 2)]) });
    t.strictSame(await other.take(2, "message"), [{ subject: "whole" }, { subject: "streamed" }]);
  });

  await t.test("Proton publishes and subscribes, with a selector, on a listener's topic", async (t) => {
    await using peer = await listen({ port: 0 });
    const ours = await peer.openReceiver({ topic: "news" }, { selector: "n = 3" });
    t.equal(await (await protonScript("python/subscriber.py")).run([peer.url]), "[0, 1, 2, 3]\n[2, 3]");
    t.equal((await ours.receive()).message.body, 3n);
  });

  await t.test("Linkwire connects over TLS, and checks the certificate", async (t) => {
    const authority = await createAuthority();
    const folder = t.testdir({ ...(await authority.issue({ commonName: "proton", hosts: ["127.0.0.1"] })) });
    const settings = JSON.stringify({ tls: { cert: join(folder, "cert"), key: join(folder, "key") } });
    await using other = new Controlled(proton.start([settings]));
    const url = `amqps://127.0.0.1:${(await other.next("listening")).port}`;

    const connection = await connect(url, { tls: { ca: authority.ca } });
    t.equal(connection.remote.certificate.subject.CN, "proton");
    t.has(await other.next("connected"), { encrypted: true });
    const requester = await connection.openRequester("theirs");
    t.equal((await requester.request({ body: "secret" })).body, "SECRET");
    await connection.close();

    await t.rejects(connect(url, { tls: { ca: (await createAuthority("another")).ca } }), {
      retryable: false,
      message: /certificate/,
    });
  });
});
