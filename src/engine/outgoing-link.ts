import { AmqpError } from "../errors/amqp-error.js";
import { STREAM_CAPABILITY, isDurable } from "../link/attach.js";
import { Chain } from "../link/chain.js";
import { type Delivery, NO_PAYLOAD, isTerminal } from "../link/delivery.js";
import { Deque } from "../link/deque.js";
import type { Closure, ReceivingEnd } from "../link/link.js";
import { ACCEPTED, type DeliveryState } from "../message/delivery-state.js";
import type { Attachment, Detachment } from "./attachment.js";
import { violation } from "./conditions.js";
import { type MutableTransfer, bareState } from "./output.js";
import type { Attach, Flow } from "./performatives.generated.js";
import { Forgotten, inDoubt, planResumption } from "./resumption.js";
import { advance, distance } from "./serial.js";
import { NO_ID, Transmission, type TransmissionOwner, decodeTag, encodeTag } from "./transmission.js";
import { type UnsettledEntry, WireLink, type WireLinkOptions } from "./wire-link.js";

/** A sending link endpoint. To the link contract it is a receiving end: it takes deliveries, for the wire. */
export class OutgoingLink extends WireLink implements ReceivingEnd, TransmissionOwner {
  override readonly role = "sender";
  /** Every delivery that is not settled, in the order taken. */
  readonly #unsettled = new Chain<Transmission>();
  /** Those that an earlier attachment left over. They go before anything new. */
  readonly #backlog = new Deque<Transmission>();
  readonly #tagBytes = encodeTag(0);
  /** The one whose frames are being written. */
  #current: Transmission | undefined = undefined;
  #nextTag = 0;
  #initialCount: number;
  #deliveryCount: number;
  #credit = 0;
  #drain = false;
  #drainDue = false;
  #maxMessageBytes = Infinity;
  /** While either unsettled map is incomplete: how few must be left unsettled before we attach again. */
  #reattachAt: number | undefined = undefined;
  streams = false;
  /** Keeps streams off a session that other links use: the link detaches instead, to be attached on its own. */
  sharesSession = false;

  constructor(options: WireLinkOptions, initialDeliveryCount = 0) {
    super(options);
    this.#initialCount = this.#deliveryCount = initialDeliveryCount;
  }

  /** Whether the next delivery is a stream that needs the link moved first. */
  get mustMove(): boolean {
    return this.sharesSession && this.#unsettled.first?.delivery.chunks !== undefined;
  }

  hasRoom(): boolean {
    const { attachment } = this;
    if (this.#current !== undefined || this.#backlog.length > 0 || this.#reattachAt !== undefined) return false;
    return attachment !== undefined && attachment.attached && attachment.session.context.turns.admit(attachment);
  }

  onDelivery(delivery: Delivery): void {
    const transmission = new Transmission(this, delivery, this.#nextTag++);
    delivery.holder = transmission;
    this.#unsettled.add(transmission);
    this.#backlog.push(transmission);
    this.#pump();
  }

  onDrained(): void {
    this.#drainDue = this.#drain;
    this.#pump();
  }

  onSenderClosed(closure: Closure): void {
    this.close(closure);
  }

  onSenderChange(transmission: Transmission): void {
    if (transmission === this.#current) {
      this.#pump();
      if (this.#current === undefined) this.link.signal();
    } else if (transmission.delivery.settledBySender && transmission.id !== NO_ID) {
      this.#sendSettlement(transmission);
    }
  }

  onDisposition(transmission: Transmission, state: DeliveryState | undefined, settled: boolean): void {
    const { delivery } = transmission;
    const keepsOwn = state === undefined || state.kind === "received" || isTerminal(delivery.state);
    const latest = keepsOwn ? delivery.state : state;
    // The peer could answer a longer one while the rest of its frames are still in our socket.
    delivery.payloadSpent = transmission.frames === 1 && transmission !== this.#current && isTerminal(latest);
    if (settled) {
      this.#forget(transmission);
      delivery.settle(latest ?? this.terms.source?.defaultOutcome);
    } else if (latest !== undefined) {
      delivery.update(latest);
    }
  }

  override onWireFlow(flow: Flow): void {
    if (flow.linkCredit !== undefined) {
      const underWay = distance(flow.deliveryCount ?? this.#initialCount, this.#deliveryCount);
      this.#credit = Math.max(0, flow.linkCredit - underWay);
    }
    this.#drain = flow.drain;
    this.#drainDue = false;
    if (flow.echo) this.#sendFlow();
    this.#pump();
    this.#passCreditOn();
  }

  override onTransfer(): void {
    this.fail(violation("amqp:not-allowed", "a transfer came from the receiving end of a link"));
  }

  override takeTurn(): void {
    this.#pump();
    this.link.run();
  }

  protected override initialDeliveryCount(): number {
    return (this.#initialCount = this.#deliveryCount);
  }

  protected override unsettledEntries(): UnsettledEntry[] {
    const entries: UnsettledEntry[] = [];
    for (const transmission of this.#unsettled.toArray()) {
      const { announced, tag, delivery } = transmission;
      if (!announced) continue;
      // Leaving it out of the map is how the receiver learns that we settled.
      if (delivery.settledBySender) this.#forget(transmission);
      else entries.push([encodeTag(tag), isTerminal(delivery.state) ? bareState(delivery.state) : undefined]);
    }
    return entries;
  }

  protected override start(attachment: Attachment, recognised: boolean): void {
    const remote = attachment.remote!;
    this.#maxMessageBytes = remote.maxMessageSize || Infinity;
    this.streams = remote.desiredCapabilities.includes(STREAM_CAPABILITY);
    if (recognised) this.#resume(remote);
    const { incomplete } = this;
    for (const transmission of this.#unsettled.toArray()) {
      transmission.carriedOver = transmission.announced;
      if (transmission.announced && !recognised) this.#drop(transmission, inDoubt("the receiver lost its state"));
      else if (!transmission.announced && !incomplete) this.#backlog.push(transmission);
    }
    // Waiting for half, not all, keeps one held delivery from stalling the link.
    if (incomplete) this.#reattachAt = this.#unsettled.size - Math.ceil(this.#backlog.length / 2);
    this.#pump();
  }

  protected override stop(attachment: Attachment, { error }: Detachment): void {
    const { sent } = attachment.session;
    this.#backlog.takeAll();
    if (this.#current !== undefined && !this.#unsettled.has(this.#current)) this.#current.letGo();
    this.#current = this.#reattachAt = undefined;
    this.#credit = 0;
    this.#drain = this.#drainDue = false;
    this.link.grant(0);
    for (const transmission of this.#unsettled.toArray()) {
      const { delivery } = transmission;
      sent.delete(transmission);
      transmission.id = NO_ID;
      transmission.resumption = undefined;
      if (!transmission.announced) continue;
      if (delivery.chunks !== undefined) this.#drop(transmission, inDoubt("a stream is never sent again", error));
      else if (delivery.senderState !== undefined) this.#drop(transmission, inDoubt("its transaction was cut", error));
      else if (!this.resumable) this.#startOver(transmission);
    }
  }

  protected override finish(closure: Closure, accounted: boolean): void {
    const undecided: Delivery[] = [];
    for (const transmission of this.#unsettled.toArray()) {
      const { announced, carriedOver, delivery } = transmission;
      if (announced && (carriedOver || !accounted))
        this.#drop(transmission, inDoubt("its link is gone", closure.error));
      else this.#forget(transmission);
      if (delivery.settledByReceiver || isTerminal(delivery.state)) continue;
      if (announced) delivery.exposed = false;
      undecided.push(delivery);
    }
    this.link.closeReceiver(closure, undecided);
  }

  /** Sorts our unsettled deliveries by what the receiver's map says of them (section 2.6.13). */
  #resume({ unsettled = [], incompleteUnsettled }: Attach): void {
    const theirs = new Map(unsettled.map(([tag, state]) => [decodeTag(tag), state]));
    for (const transmission of this.#unsettled.toArray()) {
      const { announced, delivery, tag } = transmission;
      if (!announced) continue;
      if (!theirs.has(tag)) {
        if (!incompleteUnsettled) this.#startOver(transmission);
        continue;
      }
      const resumption = (transmission.resumption = planResumption(delivery, theirs.get(tag)));
      if (isTerminal(resumption.state)) delivery.update(resumption.state!);
      this.#backlog.push(transmission);
      theirs.delete(tag);
    }
    if (!this.sentIncomplete) return;
    for (const [tag, state] of theirs) {
      if (tag === undefined) continue;
      const transmission = new Transmission(this, new Forgotten(this.scheduler), tag);
      // Without an outcome there, the receiver may hold only a part, which an empty transfer would complete.
      const aborted = !isTerminal(state);
      transmission.resumption = { state: aborted ? undefined : state, offset: 0, aborted };
      transmission.announced = true;
      this.#unsettled.add(transmission);
      this.#backlog.unshift(transmission);
    }
  }

  /** The receiver has no record of it: it goes again as a new delivery, unless it already has its outcome. */
  #startOver(transmission: Transmission): void {
    transmission.announced = false;
    if (isTerminal(transmission.delivery.state)) this.#drop(transmission, undefined);
  }

  /** Writes frames for as long as there is something to send, credit and room. */
  #pump(): void {
    const { attachment } = this;
    if (attachment?.attached !== true) return;
    const { turns } = attachment.session.context;
    while (this.#hasFrame() && turns.admit(attachment)) {
      if (this.#current === undefined) this.#sendFirstFrame(attachment, this.#backlog.shift()!);
      else this.#sendFrame(attachment, this.#current, { handle: attachment.handle });
    }
    // Settling the last resumed delivery may have detached the link.
    if (this.#current !== undefined || !attachment.attached) return;
    if (this.#drainDue && (this.#backlog.length === 0 || this.#credit === 0)) this.#finishDrain();
    this.#detachIfDue();
  }

  #hasFrame(): boolean {
    const current = this.#current;
    if (current === undefined) {
      const next = this.#backlog.first;
      return next !== undefined && this.#credit > 0 && !(this.sharesSession && next.delivery.chunks !== undefined);
    }
    const { chunks, abandoned } = current.delivery;
    if (chunks === undefined || current.offset < current.bytes.length) return true;
    return chunks.heldBytes > 0 || chunks.ended || abandoned !== undefined;
  }

  #sendFirstFrame(attachment: Attachment, transmission: Transmission): void {
    const { delivery, resumption } = transmission;
    const obstacle = resumption === undefined ? (delivery.abandoned ?? this.#sizeError(delivery)) : undefined;
    if (obstacle !== undefined) {
      this.#drop(transmission, obstacle);
      return this.#passCreditOn();
    }
    const { session, handle } = attachment;
    const mode = this.terms.sndSettleMode;
    const settled = mode === "settled" || (delivery.settledBySender && (mode === "mixed" || resumption !== undefined));
    this.#credit--;
    this.#deliveryCount = advance(this.#deliveryCount, 1);
    this.#current = transmission;
    transmission.id = session.takeDeliveryId();
    transmission.announced = delivery.exposed = true;
    transmission.bytes = delivery.payload;
    transmission.offset = resumption?.offset ?? 0;
    if (!settled) session.sent.add(transmission);
    this.#sendFrame(attachment, transmission, {
      handle,
      deliveryId: transmission.id,
      deliveryTag: encodeTag(transmission.tag, this.#tagBytes),
      messageFormat: delivery.format,
      settled,
      more: false,
      state: resumption === undefined ? delivery.senderState : bareState(resumption.state),
      resume: resumption !== undefined,
      aborted: resumption?.aborted,
    });
  }

  #sendFrame({ session }: Attachment, transmission: Transmission, fields: MutableTransfer): void {
    const { delivery } = transmission;
    const { chunks } = delivery;
    if (delivery.abandoned !== undefined && fields.deliveryId === undefined) {
      fields.aborted = true;
      transmission.bytes = NO_PAYLOAD;
      transmission.offset = 0;
    } else if (chunks !== undefined) {
      if (transmission.offset === transmission.bytes.length) {
        transmission.bytes = delivery.takeChunk() ?? NO_PAYLOAD;
        transmission.offset = 0;
      }
      fields.more = !chunks.exhausted;
    }
    transmission.frames++;
    transmission.offset = session.sendTransfer(fields, transmission.bytes, transmission.offset);
    if (fields.more === true) return;
    this.#current = undefined;
    if (fields.aborted === true) this.#drop(transmission, delivery.abandoned);
    else if (session.sent.get(transmission.id) !== transmission) this.#drop(transmission, undefined);
    else if (delivery.settledBySender) this.#sendSettlement(transmission);
  }

  #sizeError({ payload }: Delivery): AmqpError | undefined {
    if (payload.length <= this.#maxMessageBytes) return undefined;
    const description = `the message has ${payload.length} bytes, and the receiver takes ${this.#maxMessageBytes}`;
    return new AmqpError("message-too-large", `Too large: ${description}`, {
      condition: "amqp:link:message-size-exceeded",
      description,
    });
  }

  #sendSettlement(transmission: Transmission): void {
    const { id, delivery } = transmission;
    if (this.attachment?.attached === true) this.attachment.session.sendDisposition("sender", id, true, delivery.state);
    this.#drop(transmission, undefined);
  }

  /** Lets go of a delivery that the peer will say no more about. One sent settled counts as accepted. */
  #drop(transmission: Transmission, failure: AmqpError | undefined): void {
    this.#forget(transmission);
    const { delivery } = transmission;
    if (delivery.settledByReceiver || isTerminal(delivery.state)) return;
    if (failure === undefined) delivery.settle(ACCEPTED);
    else delivery.fail(failure);
  }

  #forget(transmission: Transmission): void {
    this.#unsettled.delete(transmission);
    this.attachment?.session.sent.delete(transmission);
    // One that is settled half-way still has to be finished or aborted.
    if (transmission === this.#current) return;
    transmission.letGo();
    this.#detachIfDue();
  }

  #detachIfDue(): void {
    // Proton's listeners answer only a detach that closes, so a link with nothing to keep moves by closing.
    if (this.mustMove) return this.attachment?.detach(!this.resumable && !isDurable(this.role, this.terms));
    // New deliveries need complete maps, which only another attach can exchange (section 2.7.3).
    if (this.#reattachAt === undefined || this.#unsettled.size > this.#reattachAt) return;
    if (this.#current === undefined && this.#backlog.length === 0) this.attachment?.detach(false);
  }

  #passCreditOn(): void {
    this.link.grant(Math.max(0, this.#credit - this.#backlog.length), this.#drain);
  }

  #finishDrain(): void {
    this.#drainDue = false;
    this.#deliveryCount = advance(this.#deliveryCount, this.#credit);
    this.#credit = 0;
    this.#sendFlow();
  }

  #sendFlow(): void {
    const { session, handle } = this.attachment!;
    session.sendFlow({ handle, deliveryCount: this.#deliveryCount, linkCredit: this.#credit, drain: this.#drain });
  }
}
