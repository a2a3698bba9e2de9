import { randomUUID } from "node:crypto";
import type { CompositeInit, Fields, Style } from "./composites.js";
import { encodeFrame, type Frame, type FrameOptions } from "./frames.js";
import { MARK } from "./messages.js";
import { Session } from "./session.js";
import type { Encoded } from "./values.js";
import { check, checkNone } from "./verdicts.js";
import type { Wire } from "./wire.js";

const MAX_FRAME_BYTES = 65_536;
const MIN_HEARTBEAT_MS = 10;

/**
 * Keeps the books of a connection, so that a case need only spell out what it is about. It objects to nothing that
 * the other side sends, and answers nothing unasked.
 */
export class Connection {
  readonly wire: Wire;
  readonly sessions: Session[] = [];
  /** Whether we made the connection, and so begin its sessions and attach its links. */
  readonly leads: boolean;
  style: Style | undefined;
  containerId = `${MARK}-${randomUUID()}`;
  hostname: string | undefined;
  sentOpen = false;
  sentClose = false;
  /** Whether to answer detaches and ends, which a client may wait for before it closes. */
  answersFarewells = false;
  readonly #incoming = new Map<number, Session>();
  #heartbeat: NodeJS.Timeout | undefined;

  constructor(wire: Wire, leads: boolean) {
    this.wire = wire;
    this.leads = leads;
    wire.onFrame = (frame) => this.#route(frame);
  }

  /** What the other side sent, without protocol headers and SASL. */
  get frames(): Frame[] {
    return this.wire.received.filter(({ kind }) => kind !== "protocol-header" && !kind.startsWith("sasl-"));
  }

  get remote(): Frame | undefined {
    return this.all("open")[0];
  }

  /** The largest frame that we send unless a case says otherwise. */
  get frameBytes(): number {
    return Math.max(512, Math.min(this.remote?.maxFrameSize ?? Infinity, MAX_FRAME_BYTES));
  }

  /** The detaches, ends and closes that carried an error. */
  get complaints(): Frame[] {
    return this.frames.filter(({ error }) => error !== undefined);
  }

  all(kind: Frame["kind"]): Frame[] {
    return this.wire.received.filter((frame) => frame.kind === kind);
  }

  send(body?: CompositeInit | Encoded, options?: FrameOptions): void {
    this.wire.write(encodeFrame(body, { style: this.style, ...options }));
  }

  openFrame(fields: Fields = {}): CompositeInit {
    this.sentOpen = true;
    return {
      kind: "open",
      containerId: this.containerId,
      hostname: this.hostname,
      maxFrameSize: MAX_FRAME_BYTES,
      ...fields,
    };
  }

  async open(fields?: Fields): Promise<Frame> {
    this.send(this.openFrame(fields));
    const open = await this.opened();
    if (open.idleTimeOut) {
      const beat = (): void => void (this.sentClose || this.wire.stopped !== undefined || this.send());
      this.#heartbeat = setInterval(beat, Math.min(Math.max(open.idleTimeOut / 2, MIN_HEARTBEAT_MS), 2 ** 30));
    }
    return open;
  }

  opened(): Promise<Frame> {
    return this.wire.until("an open", () => this.remote);
  }

  /** Stops the empty frames that keep the other side from timing out. */
  fallSilent(): void {
    clearInterval(this.#heartbeat);
  }

  /** A session that is ours to begin, or the next one that the other side has begun. Our begin is not sent yet. */
  async nextSession(channel = this.#freeChannel()): Promise<Session> {
    const unanswered = (): Session | undefined => this.sessions.find(({ sentBegin }) => !sentBegin);
    const session = this.leads ? this.#create() : await this.wire.until("a begin", unanswered);
    session.channel = channel;
    return session;
  }

  async begin(fields?: Fields, channel?: number): Promise<Session> {
    const session = await this.nextSession(channel);
    session.sendBegin(fields);
    await session.begun();
    return session;
  }

  sendClose(fields: Fields = {}, channel = 0): void {
    this.sentClose = true;
    this.send({ kind: "close", ...fields }, { channel });
  }

  closed(): Promise<Frame> {
    return this.wire.until("a close", () => this.all("close")[0]);
  }

  /** Closes, which shows that the other side has read everything so far, and checks that it objected to none of it. */
  async finish(): Promise<void> {
    checkNone(this.all("close"), "the connection to stay open");
    this.sendClose();
    await this.closed();
    checkNone(this.complaints, "no error");
  }

  /** Waits for an error at any level: for the many faults where the standard does not say which. */
  complaint(): Promise<Frame> {
    const rejection = (): Frame | undefined => this.all("disposition").find(({ state }) => state?.kind === "rejected");
    return this.wire.until("an error, in a close, end, detach or rejection", () => this.complaints[0] ?? rejection());
  }

  /** Waits for the one error that the standard prescribes. */
  async failure(kind: "close" | "end" | "detach", condition: string): Promise<Frame> {
    const expected = `${kind} with ${condition}`;
    const frame = await this.wire.until(expected, () => this.complaints[0] ?? this.all(kind)[0]);
    check(frame.kind === kind && frame.error?.condition === condition, expected, frame);
    return frame;
  }

  #freeChannel(): number {
    let channel = 0;
    while (this.sessions.some((session) => session.sentBegin && session.channel === channel && !session.over))
      channel++;
    return channel;
  }

  #create(): Session {
    const session = new Session(this);
    this.sessions.push(session);
    return session;
  }

  #route(frame: Frame): void {
    if (frame.kind === "begin") {
      const waiting = this.sessions.filter(({ sentBegin, remote }) => sentBegin && !remote);
      // A wrong remote-channel is for one case to find, and should not stall the others.
      const session = waiting.find(({ channel }) => channel === frame.remoteChannel) ?? waiting[0] ?? this.#create();
      this.#incoming.set(frame.channel, session);
    }
    if (["begin", "attach", "flow", "transfer", "disposition", "detach", "end"].includes(frame.kind)) {
      this.#incoming.get(frame.channel)?.take(frame);
    }
    for (const session of this.answersFarewells ? this.sessions : []) {
      for (const link of session.links) if (link.remoteDetach && !link.sentDetach) link.sendDetach();
      if (session.remoteEnd && !session.sentEnd) session.sendEnd();
    }
  }
}
