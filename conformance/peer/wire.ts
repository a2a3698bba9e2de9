import type { Transport } from "../../src/transport/transport.js";
import type { CompositeInit } from "./composites.js";
import { Malformed } from "./decode.js";
import { describe, describeBytes, printable } from "./describe.js";
import { encodeFrame, type Frame, type FrameOptions, readFrame } from "./frames.js";
import type { Encoded } from "./values.js";
import { Failure } from "./verdicts.js";

/** What a peer may send on one connection before it counts as flooding. */
const MAX_FRAMES = 20_000;
const MAX_BYTES = 64 * 1024 * 1024;

/** One end of a connection that does nothing by itself: it sends what it is told to, and keeps what it receives. */
export interface ScriptedPeer extends Disposable {
  /** Every frame and protocol header so far. */
  readonly received: readonly Frame[];
  /** Both directions so far, a line for each frame. Logins are hidden. */
  readonly transcript: readonly string[];
  /** Sends any bytes. */
  write(bytes: Uint8Array): void;
  /** Sends one frame. With no body, an empty one. */
  send(body?: CompositeInit | Encoded, options?: FrameOptions): void;
  /** The first frame of this kind that no earlier call has taken. Rejects if none comes. */
  expect(kind: Frame["kind"]): Promise<Frame>;
  /** Resolves when the other side has closed the socket. Rejects if it does not. */
  expectHangUp(): Promise<void>;
  /** Closes the socket, after what was written. */
  end(): void;
  /** Closes the socket at once, as disposing of it does. */
  destroy(): void;
}

/** A line of a transcript. Most are never read, so they are worded on demand. */
export type Line = () => string;

export class Wire implements ScriptedPeer {
  readonly received: Frame[] = [];
  /** Why no more frames can come. */
  stopped: string | undefined;
  hungUp = false;
  /** What came after the last whole frame. */
  unread: Buffer = Buffer.alloc(0);
  onFrame: (frame: Frame) => void = () => {};
  readonly timeoutMs: number;
  readonly #transport: Transport;
  readonly #lines: Line[];
  readonly #label: string;
  readonly #taken = new Set<Frame>();
  readonly #waiters = new Set<() => void>();
  #receivedBytes = 0;
  #closedByUs = false;

  /** Connections that share `lines` are told apart there by `label`. */
  constructor(transport: Transport, timeoutMs: number, lines: Line[] = [], label = "") {
    this.#transport = transport;
    this.timeoutMs = timeoutMs;
    this.#lines = lines;
    this.#label = label;
    transport.start({
      onData: (bytes) => this.#onData(bytes),
      onWritable: () => {},
      onClose: (error) => this.#onClose(error),
    });
  }

  get transcript(): string[] {
    return this.#lines.map((line) => line());
  }

  write(bytes: Uint8Array): void {
    const copy = Buffer.from(bytes);
    this.#note("->", () => describeSent(copy));
    this.#transport.write([copy]);
  }

  send(body?: CompositeInit | Encoded, options?: FrameOptions): void {
    this.write(encodeFrame(body, options));
  }

  async expect(kind: Frame["kind"]): Promise<Frame> {
    const take = (): Frame | undefined => {
      const frame = this.received.find((frame) => frame.kind === kind && !this.#taken.has(frame));
      if (frame) this.#taken.add(frame);
      return frame;
    };
    return this.until(kind === "protocol-header" ? "a protocol header" : `the frame ${kind}`, take);
  }

  async expectHangUp(): Promise<void> {
    await this.#wait(
      "the socket to be closed",
      () => this.hungUp,
      () => undefined,
      this.timeoutMs,
    );
  }

  /** Gives what `look` finds, as soon as it does. Fails early once it cannot: at a close, or what `obstacle` finds. */
  until<T>(
    expected: string,
    look: () => T | undefined | false,
    obstacle?: () => Frame | undefined,
    ms = this.timeoutMs,
  ): Promise<T> {
    const hopeless = (): string | undefined => {
      const frame = obstacle?.() ?? this.received.find(({ kind }) => kind === "close");
      return frame ? describe(frame) : this.stopped;
    };
    return this.#wait(expected, look, hopeless, ms);
  }

  end(): void {
    this.#closedByUs = true;
    this.#transport.end();
  }

  destroy(): void {
    if (!this.hungUp && !this.#closedByUs) this.#note("->", () => "(socket dropped)");
    this.#closedByUs = true;
    this.stopped ??= "a connection that we had dropped";
    this.#transport.destroy();
    this.#wake();
  }

  [Symbol.dispose](): void {
    this.destroy();
  }

  #wait<T>(
    expected: string,
    look: () => T | undefined | false,
    hopeless: () => string | undefined,
    ms: number,
  ): Promise<T> {
    return new Promise((resolve, reject) => {
      const consider = (late = false): void => {
        if (!this.#waiters.has(consider)) return;
        try {
          const found = look();
          if (found === undefined || found === false) {
            const actual = hopeless() ?? (late ? `nothing of the kind in ${ms} ms` : undefined);
            if (actual === undefined) return;
            throw new Failure(expected, actual);
          }
          resolve(found);
        } catch (error) {
          reject(error);
        }
        clearTimeout(timer);
        this.#waiters.delete(consider);
      };
      // If this process was held up, the answer may be in the socket, which is read before an immediate runs.
      const timer = setTimeout(() => setImmediate(consider, true), ms);
      this.#waiters.add(consider);
      consider();
    });
  }

  #wake(): void {
    for (const waiter of [...this.#waiters]) waiter();
  }

  #note(arrow: string, line: Line): void {
    this.#lines.push(() => `${this.#label}${arrow} ${line()}`);
  }

  #onData(bytes: Uint8Array): void {
    if (this.stopped !== undefined) return;
    this.#receivedBytes += bytes.length;
    this.unread = Buffer.concat([this.unread, bytes]);
    try {
      for (let frame = readFrame(this.unread); frame; frame = readFrame(this.unread)) this.#take(frame);
    } catch (error) {
      const what = error instanceof Malformed ? error.message : `a frame that makes no sense (${String(error)})`;
      const stopped = (this.stopped = printable(`${what}: ${describeBytes(this.unread)}`));
      this.#note("<-", () => stopped);
    }
    this.#wake();
  }

  #take(frame: Frame): void {
    if (this.received.length >= MAX_FRAMES || this.#receivedBytes > MAX_BYTES) {
      throw new Malformed(`a flood of ${this.received.length} frames`);
    }
    this.received.push(frame);
    this.#note("<-", () => withChannel(frame));
    this.onFrame(frame);
    this.unread = this.unread.subarray(frame.size);
  }

  #onClose(error: Error | undefined): void {
    this.hungUp = true;
    const how = error ? printable(` (${error.message})`) : "";
    this.stopped ??= `a closed socket${how}`;
    if (!this.#closedByUs) this.#note("<-", () => `(socket closed)${how}`);
    this.#wake();
  }
}

function withChannel(frame: Frame): string {
  return frame.channel === 0 ? describe(frame) : `[channel ${frame.channel}] ${describe(frame)}`;
}

function describeSent(bytes: Buffer): string {
  const lines: string[] = [];
  let rest = bytes;
  try {
    for (let frame = readFrame(rest); frame; frame = readFrame(rest)) {
      lines.push(withChannel(frame));
      rest = rest.subarray(frame.size);
    }
  } catch {
    // What a case has broken on purpose is shown as bytes.
  }
  return [...lines, ...(rest.length > 0 ? [describeBytes(rest)] : [])].join("; ");
}
