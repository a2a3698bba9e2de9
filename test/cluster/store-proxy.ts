// Stands between a store and its database, to fail in the ways that a network does.
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { HOST } from "../../tools/peers/broker.js";
import { urlOf } from "../../tools/peers/postgresql.js";

const SYNC_BYTES = 5;

/** What can befall a request. Each is given its connection's two sockets. */
const FAULTS = {
  /** The database carries it out, and the answer is lost. */
  answerLost({ client, server }, request) {
    server.removeAllListeners("data").once("data", () => client.destroy());
    server.write(request);
  },
  /** The database commits it, and then seems to fail as it does when it cannot sync its log. */
  panic({ client, server }, request) {
    const fields = "SPANIC\0C58030\0Mcould not fdatasync\0\0";
    const error = Buffer.concat([Buffer.of(0x45, 0, 0, 0, 4 + fields.length), Buffer.from(fields)]);
    server.removeAllListeners("data").once("data", () => client.end(error));
    server.write(request);
  },
  requestLost: ({ client }) => void client.destroy(),
  /** The store sees the connection break. The request is still on its way, until the returned function delivers it. */
  delayed({ client, server }, request) {
    client.removeAllListeners("close").destroy();
    return async () => {
      if (server.destroyed) return;
      server.write(request);
      await Promise.race([once(server, "data"), once(server, "close")]).catch(() => {});
    };
  },
  /** The database runs it but is never told to commit, as when its sender freezes halfway through a write. */
  unfinished({ client, server }, request) {
    FAULTS.swallowed({ client, server });
    server.write(request.subarray(0, -SYNC_BYTES));
  },
  /** Nothing more passes either way, and neither end is told. */
  swallowed({ client, server }) {
    for (const socket of [client, server]) socket.removeAllListeners("data").removeAllListeners("close");
  },
};

export async function startProxy(t, { port }) {
  const sockets = new Set();
  let trap;
  const listener = createServer({ noDelay: true }, (client) => {
    const server = connect({ port, host: HOST, noDelay: true });
    for (const socket of [client, server]) sockets.add(socket.on("error", () => {}));
    client.on("close", () => server.destroy());
    server.on("close", () => client.destroy());
    server.on("data", (answer) => client.write(answer));
    client.on("data", (request) => {
      if (proxy.isDeaf) return;
      if (!trap || !request.includes(trap.marker)) return void server.write(request);
      const { fault, resolve } = trap;
      trap = undefined;
      resolve({ deliver: FAULTS[fault]({ client, server }, request) });
    });
  });
  await once(listener.listen(0, HOST), "listening");
  t.teardown(() => {
    listener.close();
    proxy.cut();
  });
  const proxy = {
    port: listener.address().port,
    url: urlOf(listener.address()),
    /** It takes connections, and passes on no request. */
    isDeaf: false,
    cut: () => sockets.forEach((socket) => socket.destroy()),
    /** Resolves once the fault has struck the next request that has `marker` in it. */
    strike: (marker, fault) => new Promise((resolve) => (trap = { marker, fault, resolve })),
  };
  return proxy;
}
