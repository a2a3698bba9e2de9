// The scripted peer by itself, for testing an application against a partner that misbehaves.
import { dial } from "#dial";
import { listenOn } from "#listener";
import { AmqpError, invalidArgument } from "../src/errors/amqp-error.js";
import type { ClientTlsOptions, ServerTlsOptions } from "../src/transport/tls-options.js";
import type { Transport } from "../src/transport/transport.js";
import { formatUrl, parseUrl } from "../src/transport/url.js";
import { type ScriptedPeer, Wire } from "./peer/wire.js";

const TIMEOUT_MS = 5000;

export interface PeerOptions<Tls> {
  readonly tls?: Tls;
  /** How long each wait lasts. 5 s by default. */
  readonly timeoutMs?: number;
}

export interface ScriptedListener extends AsyncDisposable {
  /** With the port that was bound. */
  readonly url: string;
  /** The next client, once it has sent its first bytes. Rejects if none comes. */
  accept(): Promise<ScriptedPeer>;
  /** Frees the port, and drops every client. */
  close(): Promise<void>;
}

/** Connects, and sends nothing. */
export async function dialPeer(
  url: string,
  { tls, timeoutMs = TIMEOUT_MS }: PeerOptions<ClientTlsOptions> = {},
): Promise<ScriptedPeer> {
  return new Wire(await dial(parseUrl(url).endpoint, { tls, signal: AbortSignal.timeout(timeoutMs) }), timeoutMs);
}

export async function listenPeer(
  url = "amqp://127.0.0.1:0",
  { tls, timeoutMs = TIMEOUT_MS }: PeerOptions<ServerTlsOptions> = {},
): Promise<ScriptedListener> {
  const { endpoint } = parseUrl(url);
  if (["amqps", "wss"].includes(endpoint.scheme) !== (tls !== undefined)) {
    throw invalidArgument("amqps:// and wss:// need the tls option, and only they take it.");
  }
  const peers: Wire[] = [];
  const waiting: (() => void)[] = [];
  let accepted = 0;
  const onTransport = (transport: Transport): void => {
    peers.push(new Wire(transport, timeoutMs));
    waiting.shift()?.();
  };
  const listener = await listenOn({ ...endpoint, tls, handshakeTimeoutMs: timeoutMs, onError: () => {} }, onTransport);
  const close = (): Promise<void> => {
    for (const peer of peers) peer.destroy();
    return listener.close();
  };
  const accept = (): Promise<ScriptedPeer> =>
    new Promise((resolve, reject) => {
      if (accepted < peers.length) return resolve(peers[accepted++]!);
      const timer = setTimeout(() => {
        waiting.splice(waiting.indexOf(take), 1);
        reject(new AmqpError("timeout", `No client came in ${timeoutMs} ms.`));
      }, timeoutMs);
      const take = (): void => {
        clearTimeout(timer);
        resolve(peers[accepted++]!);
      };
      waiting.push(take);
    });
  return { url: formatUrl({ ...endpoint, port: listener.endpoint.port }), accept, close, [Symbol.asyncDispose]: close };
}
