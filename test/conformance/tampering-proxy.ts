// Stands between the runner and a sound server, and makes that server look faulty.
import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import { encodeFrame, type Frame, readFrame } from "../../conformance/peer/frames.js";

/** What to pass on in place of a frame: bytes, or null for nothing. Undefined leaves it alone. */
export type Tamper = (frame: Frame, connection: Tapped) => Buffer | null | undefined | false;

export interface Tapped {
  /** The latest frame of each kind, as the runner and as the server sent it. */
  readonly fromRunner: Record<string, Frame>;
  readonly fromServer: Record<string, Frame>;
  readonly runner: Socket;
}

export interface Tampering {
  readonly toRunner?: Tamper;
  readonly toServer?: Tamper;
  /** Keeps the runner's socket open when the server closes its own. */
  readonly lingers?: true;
}

/** The frame with some of its fields, or its channel or payload, replaced. */
export function altered(frame: Frame, changes: object): Buffer {
  const {
    size: _size,
    doff: _doff,
    performative: _performative,
    type,
    channel,
    payload,
    ...fields
  } = { ...frame, ...changes };
  return encodeFrame(fields as never, { type, channel, payload });
}

/** `tampering` is asked at each frame, so that it can be switched on and off. */
export async function startProxy(port: number, tampering: () => Tampering) {
  const sockets = new Set<Socket>();
  const server = createServer({ noDelay: true }, (runner) => {
    const upstream = connect({ host: "127.0.0.1", port, noDelay: true });
    const tapped = { fromRunner: {}, fromServer: {}, runner };
    forward(runner, upstream, tapped.fromRunner, (frame) => tampering().toServer?.(frame, tapped));
    forward(upstream, runner, tapped.fromServer, (frame) => tampering().toRunner?.(frame, tapped));
    runner.on("close", () => upstream.end());
    upstream.on("close", () => tampering().lingers || runner.end());
    for (const socket of [runner, upstream]) sockets.add(socket.on("error", () => {}));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `amqp://127.0.0.1:${server.address().port}`,
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}

function forward(
  from: Socket,
  to: Socket,
  latest: Record<string, Frame>,
  tamper: (frame: Frame) => ReturnType<Tamper>,
) {
  let unread = Buffer.alloc(0);
  const next = () => {
    try {
      return readFrame(unread);
    } catch {
      to.write(unread);
      unread = Buffer.alloc(0);
    }
  };
  from.on("data", (bytes) => {
    unread = Buffer.concat([unread, bytes]);
    for (let frame = next(); frame; frame = next()) {
      const replacement = tamper(frame);
      if (replacement !== null) to.write(replacement || unread.subarray(0, frame.size));
      latest[frame.kind] = frame;
      unread = unread.subarray(frame.size);
    }
  });
}
