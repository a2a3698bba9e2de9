import { randomUUID } from "node:crypto";
import type { CompositeInit, Fields } from "./composites.js";
import type { Connection } from "./connection.js";
import type { Frame } from "./frames.js";
import { type Delivery, distance, type Link, Receiver, Sender } from "./links.js";
import { MARK } from "./messages.js";
import { RECEIVER, SENDER } from "./schema.js";

const WINDOW = 10_000;

/** Keeps the books of a session. Its counters are open to cases, which may falsify them. */
export class Session {
  readonly connection: Connection;
  /** What the other side sent on it. */
  readonly frames: Frame[] = [];
  readonly links: Link[] = [];
  channel = 0;
  sentBegin = false;
  sentEnd = false;
  nextOutgoingId = 0;
  nextDeliveryId = 0;
  incomingWindow = WINDOW;
  readonly #incoming = new Map<number | undefined, Link>();
  #initialOutgoingId = 0;
  #transfers = 0;
  #lastWindow: Frame | undefined;

  constructor(connection: Connection) {
    this.connection = connection;
  }

  get remote(): Frame | undefined {
    return this.frames[0];
  }

  get remoteEnd(): Frame | undefined {
    return this.all("end")[0];
  }

  get over(): boolean {
    return this.sentEnd && this.remoteEnd !== undefined;
  }

  get nextIncomingId(): number | undefined {
    return this.remote && ((this.remote.nextOutgoingId ?? 0) + this.#transfers) >>> 0;
  }

  /** How many more transfer frames the other side has room for. */
  get remoteWindow(): number {
    const { nextIncomingId = this.#initialOutgoingId, incomingWindow = 0 } = this.#lastWindow ?? {};
    return incomingWindow - distance(nextIncomingId, this.nextOutgoingId);
  }

  all(kind: Frame["kind"]): Frame[] {
    return this.frames.filter((frame) => frame.kind === kind);
  }

  until<T>(
    expected: string,
    look: () => T | undefined | false,
    obstacle?: () => Frame | undefined,
    ms?: number,
  ): Promise<T> {
    return this.connection.wire.until(expected, look, () => obstacle?.() ?? this.remoteEnd, ms);
  }

  send(performative: CompositeInit, payload?: Uint8Array): void {
    if (performative.kind === "transfer") this.nextOutgoingId = (this.nextOutgoingId + 1) >>> 0;
    this.connection.send(performative, { channel: this.channel, payload });
  }

  sendBegin(fields: Fields = {}): void {
    const { nextOutgoingId, incomingWindow } = fields;
    if (typeof incomingWindow === "number") this.incomingWindow = incomingWindow;
    if (typeof nextOutgoingId === "number") {
      this.#initialOutgoingId = this.nextOutgoingId = this.nextDeliveryId = nextOutgoingId;
    }
    this.sentBegin = true;
    this.send({ kind: "begin", remoteChannel: this.remote?.channel, ...this.#windows(), ...fields });
  }

  begun(): Promise<Frame> {
    return this.until("a begin", () => this.remote);
  }

  /** Sends a flow, and returns a function that waits for the first one to come after it. */
  flow(fields: Fields = {}): () => Promise<Frame> {
    const earlier = this.all("flow").length;
    this.send({ kind: "flow", nextIncomingId: this.nextIncomingId, ...this.#windows(), ...fields });
    return () => this.until("a flow", () => this.all("flow")[earlier]);
  }

  /** A link that is ours to attach, or the next one that the other side has attached. Our attach is not sent yet. */
  async nextSender(name?: string): Promise<Sender> {
    return (await this.#nextLink(SENDER, name)) as Sender;
  }

  async nextReceiver(name?: string): Promise<Receiver> {
    return (await this.#nextLink(RECEIVER, name)) as Receiver;
  }

  freeHandle(): number {
    let handle = 0;
    while (this.links.some((link) => link.sentAttach && link.handle === handle && !link.over)) handle++;
    return handle;
  }

  sendEnd(fields: Fields = {}): void {
    this.sentEnd = true;
    this.send({ kind: "end", ...fields });
  }

  ended(): Promise<Frame> {
    return this.until("an end", () => this.remoteEnd);
  }

  end(fields?: Fields): Promise<Frame> {
    this.sendEnd(fields);
    return this.ended();
  }

  take(frame: Frame): void {
    this.frames.push(frame);
    if (frame.kind === "begin" || frame.kind === "flow") this.#lastWindow = frame;
    if (frame.kind === "transfer") this.#transfers++;
    if (frame.kind === "attach")
      this.#incoming.set(frame.handle, this.#answered(frame) ?? this.#create(!frame.role, frame.name));
    if (frame.kind === "disposition") this.#onDisposition(frame);
    else if (frame.handle !== undefined) this.#incoming.get(frame.handle)?.take(frame);
  }

  #windows(): Fields {
    return { nextOutgoingId: this.nextOutgoingId, incomingWindow: this.incomingWindow, outgoingWindow: WINDOW };
  }

  async #nextLink(role: boolean, name: string | undefined): Promise<Link> {
    if (this.connection.leads) return this.#create(role, name);
    const unanswered = (): Link | undefined => this.links.find((link) => link.role === role && !link.sentAttach);
    return this.until(`the attach of a ${role === SENDER ? "receiver" : "sender"}`, unanswered);
  }

  #create(role: boolean, name = `${MARK}-${randomUUID()}`): Link {
    const link = role === SENDER ? new Sender(this, name) : new Receiver(this, name);
    this.links.push(link);
    return link;
  }

  /** A wrong name or role is for one case to find, and should not stall the others. */
  #answered({ name, role }: Frame): Link | undefined {
    const waiting = this.links.filter(({ sentAttach, remote }) => sentAttach && !remote);
    return waiting.find((link) => link.name === name && link.role !== role) ?? waiting[0];
  }

  #onDisposition(frame: Frame): void {
    const { first = 0, last = first } = frame;
    const covers = ({ id }: Delivery): boolean =>
      id !== undefined && distance(first, id) >= 0 && distance(id, last) >= 0;
    for (const link of this.links.filter(({ role }) => role !== frame.role)) {
      for (const delivery of link.deliveries.filter(covers)) link.onDisposition(delivery, frame);
    }
  }
}
