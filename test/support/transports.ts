// Both ends of real loopback connections, for tests of the transports.
import { EventEmitter, once } from "node:events";
import { dial } from "../../src/transport/dial-node.js";
import { listenOn } from "../../src/transport/listener.js";

/** A listener that lives as long as the test, with queues of what it accepted and what it turned away. */
export async function startListener(t, options = {}) {
  const events = new EventEmitter();
  const queues = { transport: [], problem: [] };
  const put = (name, item) => {
    queues[name].push(item);
    events.emit(name);
  };
  const take = async (name) => {
    while (queues[name].length === 0) await once(events, name);
    return queues[name].shift();
  };
  const listener = await listenOn(
    { host: "127.0.0.1", port: 0, handshakeTimeoutMs: 30_000, onError: (error) => put("problem", error), ...options },
    (transport) => {
      t.teardown(() => transport.destroy());
      put("transport", transport);
    },
  );
  t.teardown(() => listener.close());
  return { ...listener, accepted: () => take("transport"), problem: () => take("problem") };
}

export async function dialTo(t, endpoint, tls?) {
  const transport = await dial({ path: "", ...endpoint }, { tls, signal: new AbortController().signal });
  t.teardown(() => transport.destroy());
  return transport;
}

/** Starts a transport and keeps what it reports. */
export function record(transport) {
  const events = new EventEmitter();
  const chunks = [];
  let length = 0;
  const closed = once(events, "close").then(([error]) => error);
  transport.start({
    onData(bytes) {
      chunks.push(bytes);
      length += bytes.length;
      events.emit("data");
    },
    onWritable: () => events.emit("writable"),
    onClose: (error) => events.emit("close", error),
  });
  return {
    chunks,
    closed,
    writable: () => once(events, "writable"),
    /** Everything received, once that is at least `count` bytes. */
    async bytes(count = 0) {
      while (length < count) await once(events, "data");
      return Buffer.concat(chunks);
    },
  };
}

/** Makes a `net`, `tls` or `http` server listen for as long as the test lasts. */
export async function serve(t, server) {
  server.on("connection", (socket) => t.teardown(() => socket.destroy()));
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.teardown(() => void server.close());
  return { host: "127.0.0.1", port: server.address().port };
}
