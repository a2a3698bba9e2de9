import type { Composite, CompositeInit, Fields } from "./composites.js";
import type { Frame } from "./frames.js";
import { FIRST, MIXED, RECEIVER, SECOND, SENDER } from "./schema.js";
import type { Session } from "./session.js";
import { check, checkNone } from "./verdicts.js";

/** More than the frame header and transfer of any case. */
const TRANSFER_OVERHEAD_BYTES = 160;

export const ACCEPTED = { kind: "accepted" } as const;
export const RELEASED = { kind: "released" } as const;
export const OUTCOMES: readonly string[] = ["accepted", "rejected", "released", "modified"];

/** How far one serial number is ahead of another (RFC 1982). */
export function distance(from: number, to: number): number {
  return (to - from) | 0;
}

/** A delivery in either direction. */
export class Delivery {
  readonly id: number | undefined;
  readonly tag: Buffer | undefined;
  /** Its transfers, if the other side sent it. */
  readonly frames: Frame[] = [];
  /** What the other side has said of it. */
  readonly dispositions: Frame[] = [];
  settledByUs = false;
  decidedByUs = false;

  constructor(id: number | undefined, tag: Buffer | undefined) {
    this.id = id;
    this.tag = tag;
  }

  get first(): Frame {
    return this.frames[0]!;
  }

  get payload(): Buffer {
    return Buffer.concat(this.frames.map(({ payload }) => payload));
  }

  get aborted(): boolean {
    return this.frames.at(-1)?.aborted === true;
  }

  get complete(): boolean {
    return this.aborted || !this.frames.at(-1)?.more;
  }

  get state(): Composite | undefined {
    return this.dispositions.findLast(({ state }) => state)?.state;
  }

  /** By the other side. */
  get settled(): boolean {
    return this.aborted || [...this.frames, ...this.dispositions].some(({ settled }) => settled);
  }
}

/** Keeps the books of our end of a link. */
export abstract class Link {
  abstract readonly role: boolean;
  readonly session: Session;
  readonly name: string;
  /** The attach, flows, transfers and detach that the other side sent on it. */
  readonly frames: Frame[] = [];
  readonly deliveries: Delivery[] = [];
  /** Our attach. */
  terms: Fields = {};
  handle = 0;
  sentAttach = false;
  sentDetach = false;
  /** Whether to accept and settle as an ordinary application would. */
  obliging = false;

  constructor(session: Session, name: string) {
    this.session = session;
    this.name = name;
  }

  get remote(): Frame | undefined {
    return this.frames[0];
  }

  get remoteDetach(): Frame | undefined {
    return this.all("detach")[0];
  }

  get over(): boolean {
    return this.sentDetach && this.remoteDetach !== undefined;
  }

  /** The terminus at the other side, which is missing from a refusal. */
  get remoteTerminus(): Composite | undefined {
    return this.role === SENDER ? this.remote?.target : this.remote?.source;
  }

  /** Each mode is what its own side says it is (section 2.7.3). */
  get sndSettleMode(): unknown {
    return (this.role === SENDER ? this.terms : this.remote)?.sndSettleMode ?? MIXED;
  }

  get rcvSettleMode(): unknown {
    return (this.role === RECEIVER ? this.terms : this.remote)?.rcvSettleMode ?? FIRST;
  }

  all(kind: Frame["kind"]): Frame[] {
    return this.frames.filter((frame) => frame.kind === kind);
  }

  until<T>(expected: string, look: () => T | undefined | false, ms?: number): Promise<T> {
    return this.session.until(expected, look, () => this.remoteDetach, ms);
  }

  sendAttach(fields: Fields): void {
    this.handle = typeof fields.handle === "number" ? fields.handle : this.session.freeHandle();
    this.terms = fields;
    this.sentAttach = true;
    this.session.send({ kind: "attach", name: this.name, handle: this.handle, role: this.role, ...fields });
  }

  answered(): Promise<Frame> {
    return this.until("an attach", () => this.remote);
  }

  /** Sends a flow for this link, and returns a function that waits for the first one to come after it. */
  flow(fields: Fields = {}): () => Promise<Frame> {
    const earlier = this.all("flow").length;
    this.session.flow({ handle: this.handle, ...this.flowState(), ...fields });
    return () => this.until("a flow for the link", () => this.all("flow")[earlier]);
  }

  /** Sends a disposition, which settles unless `fields` say otherwise. */
  settle(delivery: Delivery, state: CompositeInit | undefined, fields: Fields = {}): void {
    delivery.settledByUs = fields.settled !== false;
    delivery.decidedByUs = true;
    this.session.send({ kind: "disposition", role: this.role, first: delivery.id, settled: true, state, ...fields });
  }

  settlement(delivery: Delivery): Promise<true> {
    return this.until(`delivery ${delivery.id} to be settled`, () => delivery.settled);
  }

  sendDetach(fields: Fields = {}): void {
    this.sentDetach = true;
    this.session.send({ kind: "detach", handle: this.handle, closed: true, ...fields });
  }

  detached(): Promise<Frame> {
    return this.until("a detach", () => this.remoteDetach);
  }

  detach(fields?: Fields): Promise<Frame> {
    this.sendDetach(fields);
    return this.detached();
  }

  /** Closes the link and its connection, and checks that the other side objected to nothing. */
  async finish(): Promise<void> {
    checkNone(this.all("detach"), "the link to stay attached");
    await this.detach();
    await this.session.connection.finish();
  }

  take(frame: Frame): void {
    this.frames.push(frame);
  }

  onDisposition(delivery: Delivery, frame: Frame): void {
    delivery.dispositions.push(frame);
  }

  protected abstract flowState(): Fields;
}

export class Sender extends Link {
  readonly role = SENDER;
  deliveryCount = 0;
  #initialDeliveryCount = 0;
  #queue: Promise<unknown> = Promise.resolve();

  get credit(): number {
    const { deliveryCount = this.#initialDeliveryCount, linkCredit = 0 } =
      this.frames.findLast((frame) => frame.linkCredit !== undefined) ?? {};
    return Math.max(0, linkCredit - distance(deliveryCount, this.deliveryCount));
  }

  override sendAttach(fields: Fields): void {
    const { initialDeliveryCount } = fields;
    if (typeof initialDeliveryCount === "number")
      this.#initialDeliveryCount = this.deliveryCount = initialDeliveryCount;
    super.sendAttach({ initialDeliveryCount: 0, ...fields });
  }

  credited(ms?: number): Promise<true> {
    return this.until("credit", () => this.credit > 0, ms);
  }

  /** Sends a message in as few frames as it takes. `fields` go on the first, and `state` on all. */
  send(payload: Buffer, fields: Fields = {}): Promise<Delivery> {
    const count = Math.ceil(payload.length / (this.session.connection.frameBytes - TRANSFER_OVERHEAD_BYTES)) || 1;
    return this.sendIn(payload, [fields, ...Array<Fields>(count - 1).fill({ state: fields.state })]);
  }

  /** Cuts a message into one frame for each item, which may replace any field of that frame. */
  async sendIn(payload: Buffer, frames: readonly Fields[]): Promise<Delivery> {
    const length = Math.ceil(payload.length / frames.length);
    const part = (index: number): Buffer => payload.subarray(index * length, (index + 1) * length);
    const more = (index: number): boolean | undefined => index < frames.length - 1 || undefined;
    const delivery = await this.start(part(0), { more: more(0), ...frames[0] });
    for (let index = 1; index < frames.length; index++)
      await this.transfer(part(index), { more: more(index), ...frames[index] });
    delivery.settledByUs = frames.some(({ settled, aborted }) => settled === true || aborted === true);
    return delivery;
  }

  /** Sends messages after those already queued, as credit allows. */
  enqueue(payloads: readonly Buffer[]): Promise<Delivery[]> {
    const sent = this.#queue.then(async () => {
      const deliveries = [];
      for (const payload of payloads) deliveries.push(await this.send(payload));
      return deliveries;
    });
    this.#queue = sent.catch(() => {});
    return sent;
  }

  /** Sends the first frame of a delivery. */
  async start(payload: Buffer, fields: Fields = {}): Promise<Delivery> {
    const { session } = this;
    await this.until("credit, and room in the session's window", () => this.credit > 0 && session.remoteWindow > 0);
    const deliveryId = session.nextDeliveryId;
    const deliveryTag = Buffer.isBuffer(fields.deliveryTag) ? fields.deliveryTag : Buffer.from(`tag-${deliveryId}`);
    const delivery = new Delivery(deliveryId, deliveryTag);
    this.deliveries.push(delivery);
    session.nextDeliveryId = (deliveryId + 1) >>> 0;
    this.deliveryCount = (this.deliveryCount + 1) >>> 0;
    session.send(
      { kind: "transfer", handle: this.handle, deliveryId, deliveryTag, messageFormat: 0, ...fields },
      payload,
    );
    return delivery;
  }

  /** Sends a later frame of the delivery that is under way. */
  async transfer(payload: Buffer, fields: Fields = {}): Promise<void> {
    await this.until("room in the session's window", () => this.session.remoteWindow > 0);
    this.session.send({ kind: "transfer", handle: this.handle, ...fields }, payload);
  }

  /** The first state other than `received` that the other side gives. Nothing, if it settles without one. */
  async outcome(delivery: Delivery, ms?: number): Promise<Composite | undefined> {
    const decisive = ({ state, settled }: Frame): unknown => settled || (state && state.kind !== "received");
    return (await this.until(`an outcome for delivery ${delivery.id}`, () => delivery.dispositions.find(decisive), ms))
      .state;
  }

  async accepted(delivery: Delivery): Promise<void> {
    const outcome = await this.outcome(delivery);
    check(outcome?.kind === "accepted", `delivery ${delivery.id} to be accepted`, outcome);
  }

  /** Sends a message, and waits for it to be accepted. */
  async deliver(payload: Buffer, fields?: Fields): Promise<Delivery> {
    const delivery = await this.send(payload, fields);
    await this.accepted(delivery);
    return delivery;
  }

  override onDisposition(delivery: Delivery, frame: Frame): void {
    super.onDisposition(delivery, frame);
    if (this.obliging && !delivery.settled && OUTCOMES.includes(frame.state?.kind ?? ""))
      this.settle(delivery, undefined);
  }

  protected override flowState(): Fields {
    return { deliveryCount: this.deliveryCount, linkCredit: this.credit };
  }
}

export class Receiver extends Link {
  readonly role = RECEIVER;
  /** Unknown until the sender's attach. */
  deliveryCount: number | undefined;
  #limit: number | undefined;

  /** The deliveries that have arrived whole. */
  get messages(): Delivery[] {
    return this.deliveries.filter(({ complete, aborted }) => complete && !aborted);
  }

  grant(linkCredit: number, fields: Fields = {}): () => Promise<Frame> {
    this.#limit = (this.deliveryCount ?? 0) + linkCredit;
    return this.flow({ linkCredit, ...fields });
  }

  /** Waits until this many messages have arrived in all, and gives them. */
  receive(count: number, ms?: number): Promise<Delivery[]> {
    const expected = count === 1 ? "a message" : `${count} messages`;
    return this.until(expected, () => this.messages.length >= count && this.messages.slice(0, count), ms);
  }

  /** Grants credit for one more message, and gives it. */
  async next(): Promise<Delivery> {
    const count = this.messages.length + 1;
    this.grant(1);
    return (await this.receive(count)).at(-1)!;
  }

  /** Asks for all that is available, up to `credit`, and waits until the credit is used up. */
  async drain(credit: number, ms?: number): Promise<void> {
    this.grant(credit, { drain: true });
    const limit = this.#limit! >>> 0;
    await this.until(`the delivery-count to reach ${limit}`, () => this.deliveryCount === limit, ms);
  }

  accept(delivery: Delivery): void {
    if (!delivery.settled) this.settle(delivery, ACCEPTED, { settled: this.rcvSettleMode !== SECOND });
  }

  override take(frame: Frame): void {
    super.take(frame);
    if (frame.kind === "attach") this.deliveryCount = frame.initialDeliveryCount ?? 0;
    if (frame.kind === "flow") this.deliveryCount = frame.deliveryCount ?? this.deliveryCount;
    if (frame.kind !== "transfer") return;
    if (this.deliveries.at(-1)?.complete !== false) {
      this.deliveries.push(new Delivery(frame.deliveryId, frame.deliveryTag));
      this.deliveryCount = (this.deliveryCount! + 1) >>> 0;
    }
    const delivery = this.deliveries.at(-1)!;
    delivery.frames.push(frame);
    if (this.obliging && delivery.complete && !this.sentDetach) this.accept(delivery);
  }

  protected override flowState(): Fields {
    const { deliveryCount } = this;
    return {
      deliveryCount,
      linkCredit: this.#limit === undefined ? 0 : Math.max(0, distance(deliveryCount ?? 0, this.#limit)),
    };
  }
}
