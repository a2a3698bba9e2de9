// A socket allocates 64 KiB for each read, shrinks it, and passes it through a stream. That is a fifth of a round trip.
// Node's `onread` option avoids it, but a server has no way to give it to the sockets that it accepts.
import { Socket, type SocketConstructorOpts } from "node:net";
import { POOL_BYTES } from "#platform";
import { Writer } from "../codec/writer.js";

/** All sockets read into this, and each read is copied out before the next. */
const landing = new Uint8Array(new ArrayBuffer(64 * 1024));
const copies = new Writer(POOL_BYTES);

interface Internals extends Record<symbol, unknown> {
  readonly _handle?: { useUserBuffer?(buffer: Uint8Array): void } | null;
}

/** The keys under which a socket keeps the two parts of its `onread` option. */
function findKeys(): { readonly buffer: symbol; readonly callback: symbol } | undefined {
  const onread = { buffer: landing, callback: () => true };
  const sample = new Socket({ onread } as SocketConstructorOpts) as unknown as Internals;
  const [buffer, callback] = [onread.buffer, onread.callback].map((part) =>
    Object.getOwnPropertySymbols(sample).find((key) => sample[key] === part),
  );
  return buffer && callback && { buffer, callback };
}

const keys = findKeys();

/**
 * From now on, what the socket would emit at once as "data" goes to `onBytes` instead. What has to wait still goes
 * through the stream, as everything does in a runtime whose sockets are made differently.
 */
export function readDirectly(socket: Socket, onBytes: (bytes: Uint8Array) => void): void {
  const internals = socket as unknown as Internals;
  if (keys === undefined || internals._handle?.useUserBuffer === undefined) return;
  const { buffer } = landing;
  internals[keys.buffer] = landing;
  internals[keys.callback] = (count: number): boolean => {
    copies.raw(new Uint8Array(buffer, 0, count));
    const bytes = copies.take();
    if (socket.readableFlowing !== true || socket.readableLength > 0) return socket.push(bytes);
    onBytes(bytes);
    return true;
  };
  internals._handle.useUserBuffer(landing);
}
