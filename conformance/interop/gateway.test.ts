import { join } from "node:path";
import { connect } from "linkwire";
import t from "tap";
import { createAuthority } from "../../test/support/certificates.js";
import { ROOT } from "../../tools/peers/cache.js";
import { Child } from "../../tools/peers/child.js";
import { protonScript } from "../../tools/peers/proton.js";
import { Controlled } from "./direct/controlled.js";
import { withPeer } from "./support/with-peer.js";

const NAMES = Array.from({ length: 200 }, (_, n) => `device-${n}`);
const IDLE_TIMEOUT_MS = 8000;

const setUp = () => protonScript(join(ROOT, "docs/examples/gateway/device.py"));

await withPeer(t, "the gateway example serves 200 Proton devices", setUp, async (t, device) => {
  const { ca, issue } = await createAuthority();
  const files = { "ca.pem": ca };
  for (const name of ["gateway", ...NAMES]) {
    const { cert, key } = await issue({
      commonName: name,
      hosts: name === "gateway" ? ["localhost", "127.0.0.1"] : [],
    });
    Object.assign(files, { [`${name}.pem`]: cert, [`${name}.key`]: key });
  }
  const cwd = t.testdir(files);
  const script = join(ROOT, "build/docs/examples/gateway/gateway.js");
  await using running = new Child([process.execPath, script, "0", String(IDLE_TIMEOUT_MS)], { cwd });
  const gateway = new Controlled(running);
  const { url } = await gateway.next("listening");

  const [loner, ...others] = NAMES;
  await using fleet = device.start([url, ...others], { cwd });
  const readings = await gateway.take(others.length, "reading");
  await using alone = device.start([url, loner], { cwd });
  readings.push(await gateway.next("reading"));
  t.strictSame(
    readings.sort((a, b) => NAMES.indexOf(a.device) - NAMES.indexOf(b.device)),
    NAMES.map((name) => ({ device: name, address: `sensors/${name}/temperature`, value: "21.5" })),
    "it knows who sent each message, and to which address",
  );

  const stranger = await (await createAuthority("another")).issue({ commonName: "device-1" });
  await t.rejects(connect(url, { tls: { ca, ...stranger } }), "another authority's certificate is refused");
  await t.rejects(connect(url, { tls: { ca } }), "and so is a client with none");

  process.kill(alone.pid, "SIGSTOP");
  t.match(await gateway.next("offline"), { device: loner, reason: /8000 ms/ }, "it notices the silent one");
  running.stdin.write(`${loner} reboot\n`);
  t.strictSame(await gateway.next("command failed"), { device: loner, reason: "The device is offline" });

  running.stdin.write("device-117 reboot now\n");
  t.strictSame(await gateway.next("obeyed"), { device: "device-117", command: "reboot now" });
  t.equal(await fleet.line(), "device-117 got 'reboot now'");
  t.notMatch(fleet.log.replace("device-117 got", ""), / got /, "no other device got the command");

  running.stdin.end();
  const offline = await gateway.take(others.length, "offline");
  t.strictSame(
    offline.filter(({ reason }) => /8000 ms/.test(reason)),
    [],
    "the idle ones stayed until it closed",
  );
  t.equal(await running.exited, 0);
});
