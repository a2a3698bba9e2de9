import { randomBytes } from "node:crypto";
import { setImmediate } from "node:timers/promises";
import t from "tap";
import { WebSocket } from "ws";
import { createAuthority } from "../../test/support/certificates.js";
import { dialTo, record, startListener } from "../../test/support/transports.js";
import { dial as dialInBrowser } from "./dial-browser.js";
import { HIGH_WATER_BYTES } from "./limits.js";

// `ws` has the browser's interface too.
globalThis.WebSocket = WebSocket;

const authority = await createAuthority();
const identity = await authority.issue({ commonName: "server", hosts: ["127.0.0.1"] });
const HELLO = Buffer.from("AMQP");

async function connectPair(t, kind) {
  const secure = kind === "amqps" || kind === "wss";
  const listener = await startListener(t, { tls: secure ? identity : undefined });
  const client =
    kind === "browser"
      ? await dialInBrowser({ ...listener.endpoint, scheme: "ws" }, { signal: new AbortController().signal })
      : await dialTo(t, { ...listener.endpoint, scheme: kind }, { ca: authority.ca });
  t.teardown(() => client.destroy());
  client.write([HELLO]);
  return { client, server: await listener.accepted() };
}

for (const kind of ["amqp", "amqps", "ws", "wss", "browser"]) {
  t.test(`${kind}: bytes pass in order both ways, and the writer's chunks are not changed`, async (t) => {
    const { client, server } = await connectPair(t, kind);
    const [atClient, atServer] = [record(client), record(server)];
    const chunks = [1, 0, 200_000, 7, 65_536].map((size) => randomBytes(size));
    const all = Buffer.concat(chunks);
    client.write(chunks);
    server.write(chunks);
    t.ok((await atServer.bytes(4 + all.length)).equals(Buffer.concat([HELLO, all])));
    t.ok((await atClient.bytes(all.length)).equals(all));
    t.ok(Buffer.concat(chunks).equals(all));
    t.ok([...atClient.chunks, ...atServer.chunks].every((chunk) => chunk.constructor === Uint8Array));
    t.match(server.remoteAddress, /^127\.0\.0\.1:\d+$/);
  });

  t.test(`${kind}: a paused reader makes the writer wait, and end() loses nothing`, async (t) => {
    const { client, server } = await connectPair(t, kind);
    server.pause();
    const [atClient, atServer] = [record(client), record(server)];
    const block = new Uint8Array(256 * 1024);
    let written = HELLO.length;
    let room = true;
    for (; client.bufferedBytes < HIGH_WATER_BYTES && written < 2 ** 27; written += block.length) {
      room = client.write([block]);
      await setImmediate();
    }
    t.equal(room, false);
    t.equal(atServer.chunks.length, 0);
    server.resume();
    await atClient.writable();
    t.equal(client.bufferedBytes, 0);

    client.write(Array(16).fill(block));
    client.end();
    t.equal(client.write([block]), false);
    t.strictSame(await Promise.all([atClient.closed, atServer.closed]), [undefined, undefined]);
    t.equal((await atServer.bytes()).length, written + 16 * block.length);
  });

  t.test(`${kind}: what happens before start() is reported after it`, async (t) => {
    const { client, server } = await connectPair(t, kind);
    const atServer = record(server);
    await atServer.bytes(HELLO.length);
    server.write([Buffer.from("goodbye")]);
    await setImmediate();
    server.destroy();
    await atServer.closed;
    await setImmediate();
    const atClient = record(client);
    t.equal(atClient.chunks.length, 0, "not from inside start()");
    await atClient.closed;
    t.equal(String(await atClient.bytes()), "goodbye");
  });

  t.test(`${kind}: destroy() is reported to both sides`, async (t) => {
    const { client, server } = await connectPair(t, kind);
    const [atClient, atServer] = [record(client), record(server)];
    client.destroy();
    t.equal(await atClient.closed, undefined);
    await atServer.closed;
    t.equal(server.write([HELLO]), false);
  });
}

t.test("end() does not wait for ever for a peer that never closes", async (t) => {
  const closings = ["amqp", "ws"].map(async (kind) => {
    const { client } = await connectPair(t, kind);
    const { closed } = record(client);
    client.end();
    return closed;
  });
  t.strictSame(await Promise.all(closings), [undefined, undefined]);
});

t.test("the peer's FIN closes the transport once what we wrote has left", async (t) => {
  const { client, server } = await connectPair(t, "amqp");
  const [atClient, atServer] = [record(client), record(server)];
  server.write([new Uint8Array(2 ** 23)]);
  client.end();
  t.equal(await atServer.closed, undefined);
  t.equal((await atClient.bytes(2 ** 23)).length, 2 ** 23);
});

for (const kind of ["amqp", "amqps"]) {
  t.test(`${kind}: a paused reader notices that its peer has left`, async (t) => {
    const { client, server } = await connectPair(t, kind);
    const atServer = record(server);
    await atServer.bytes(HELLO.length);
    server.pause();
    client.end();
    t.equal(await atServer.closed, undefined);
  });
}

t.test("a browser is told what needs Node", async (t) => {
  const { signal } = new AbortController();
  const endpoint = { scheme: "amqp", host: "127.0.0.1", port: 0, path: "" };
  await t.rejects(dialInBrowser(endpoint, { signal }), { code: "unsupported", message: /amqp:\/\/ needs Node/ });
  await t.rejects(dialInBrowser({ ...endpoint, scheme: "wss" }, { signal, tls: { ca: authority.ca } }), {
    code: "invalid-argument",
  });
});
