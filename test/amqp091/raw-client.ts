// A 0-9-1 client that sends whatever it is told to. Its codec is amqplib's, so it shares no mistake with ours.
import { once } from "node:events";
import { createRequire } from "node:module";
import { connect, type Socket } from "node:net";

const load = createRequire(import.meta.resolve("amqplib"));
const defs = load("./lib/defs.js");
const { parseFrame, decodeFrame } = load("./lib/frame.js");

const PATIENCE_MS = 10_000;
const CAPABILITIES = { consumer_cancel_notify: true, "connection.blocked": true, authentication_failure_close: true };

/** A method from the server, under amqplib's name for it, with its content if it has any. */
export interface Heard {
  readonly name: string;
  readonly channel: number;
  readonly fields: Record<string, unknown>;
  properties?: Record<string, unknown>;
  /** The property flags and list as they came. */
  propertyBytes?: Buffer;
  body?: Buffer;
}

export interface Opening {
  readonly startOk?: object;
  readonly tuneOk?: object;
  readonly virtualHost?: string;
}

export function frame(type: number, channel: number, payload: Uint8Array | number[]): Buffer {
  const bytes = Buffer.from([type, channel >> 8, channel, 0, 0, 0, 0, ...payload, 0xce]);
  bytes.writeUInt32BE(payload.length, 3);
  return bytes;
}

export function method(channel: number, name: string, fields: object = {}): Buffer {
  return defs.encodeMethod(defs[name], channel, fields);
}

/** The properties are amqplib's fields, or the bytes of the flags and the list. */
export function contentHeader(channel: number, size: number, properties: object = {}): Buffer {
  if (!Buffer.isBuffer(properties)) return defs.encodeProperties(defs.BasicProperties, channel, size, properties);
  return frame(2, channel, Buffer.concat([contentHeader(channel, size).subarray(7, 19), properties]));
}

export function publication(channel: number, fields: object, body: Buffer | string, properties = {}): Buffer {
  const bytes = Buffer.from(body);
  const frames = [method(channel, "BasicPublish", fields), contentHeader(channel, bytes.length, properties)];
  for (let at = 0; at < bytes.length; at += 8000) frames.push(frame(3, channel, bytes.subarray(at, at + 8000)));
  return Buffer.concat(frames);
}

export class RawClient {
  readonly socket: Socket;
  /** What has come and has not been taken. */
  readonly heard: Heard[] = [];
  ended = false;
  heartbeats = 0;
  largestFrame = 0;
  #unread = Buffer.alloc(0);
  #incomplete: (Heard & { size?: number }) | undefined;
  #onChange = () => {};

  constructor(port: number) {
    this.socket = connect({ host: "127.0.0.1", port, noDelay: true });
    this.socket.on("data", (bytes: Buffer) => this.#read(bytes)).on("error", () => {});
    this.socket.on("close", () => {
      this.ended = true;
      this.#onChange();
    });
    this.socket.write("AMQP\0\0\x09\x01");
  }

  /** Resolves to connection.open-ok, to what came in place of a step, or to nothing if the socket closed. */
  async open({ startOk, tuneOk, virtualHost = "/" }: Opening = {}): Promise<Heard | undefined> {
    await this.next();
    const login = { mechanism: "PLAIN", response: Buffer.from("\0guest\0guest"), locale: "en_US" };
    this.send(0, "ConnectionStartOk", { clientProperties: { capabilities: CAPABILITIES }, ...login, ...startOk });
    const tune = await this.next();
    if (tune?.name !== "ConnectionTune") return tune;
    this.send(0, "ConnectionTuneOk", { channelMax: 100, frameMax: 131_072, heartbeat: 0, ...tuneOk });
    return this.call(0, "ConnectionOpen", { virtualHost });
  }

  send(channel: number, name: string, fields?: object): void {
    this.socket.write(method(channel, name, fields));
  }

  call(channel: number, name: string, fields?: object): Promise<Heard | undefined> {
    this.send(channel, name, fields);
    return this.next();
  }

  /** Takes the first method that passes the test. Resolves to nothing if the socket closes first. */
  async next(wanted = (_: Heard) => true): Promise<Heard | undefined> {
    await this.until(() => this.heard.some(wanted));
    const index = this.heard.findIndex(wanted);
    return index < 0 ? undefined : this.heard.splice(index, 1)[0];
  }

  /** Waits for a condition, or for the socket to close. */
  until(condition: () => boolean): Promise<void> {
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => reject(new Error("The server did not answer.")), PATIENCE_MS);
      this.#onChange = () => {
        if (!this.ended && !condition()) return;
        clearTimeout(timer);
        resolve();
      };
      this.#onChange();
    });
  }

  async destroy(): Promise<void> {
    if (!this.ended) await once(this.socket.destroy(), "close");
  }

  #read(bytes: Buffer): void {
    this.#unread = Buffer.concat([this.#unread, bytes]);
    for (let parsed; (parsed = parseFrame(this.#unread, 0)); this.#unread = parsed.rest) {
      this.largestFrame = Math.max(this.largestFrame, parsed.size + 8);
      if (parsed.type === 8) this.heartbeats++;
      else this.#onFrame(parsed);
    }
    this.#onChange();
  }

  #onFrame(parsed): void {
    const { id, channel, fields, size, content } = decodeFrame(parsed);
    const heard = (this.#incomplete ??= { name: defs.info(id).name, channel, fields });
    if (parsed.type === 1 && /^Basic(Deliver|Return|GetOk)$/.test(heard.name)) return;
    if (parsed.type === 2) {
      Object.assign(heard, {
        size,
        properties: fields,
        propertyBytes: parsed.payload.subarray(12),
        body: Buffer.alloc(0),
      });
    }
    if (parsed.type === 3) heard.body = Buffer.concat([heard.body, content]);
    if (heard.body?.length !== heard.size) return;
    this.heard.push(heard);
    if (heard.name === "ConnectionClose") this.send(0, "ConnectionCloseOk");
    this.#incomplete = undefined;
  }
}
