import { AmqpError, type ErrorCondition, amend } from "../errors/amqp-error.js";
import { Assembly } from "../link/assembly.js";
import { Chain } from "../link/chain.js";
import { Chunks } from "../link/chunks.js";
import { NO_PAYLOAD, isTerminal } from "../link/delivery.js";
import type { Closure, SendingEnd } from "../link/link.js";
import { type DeliveryState, RELEASED } from "../message/delivery-state.js";
import { byteOffset } from "../message/sections.js";
import { Arrival, type ArrivalOwner, tagText } from "./arrival.js";
import type { Attachment, Detachment } from "./attachment.js";
import { conditionOf, peerError, violation } from "./conditions.js";
import type { Flow, Transfer } from "./performatives.generated.js";
import { advance, distance } from "./serial.js";
import { NO_ID } from "./transmission.js";
import { type UnsettledEntry, WireLink, type WireLinkOptions } from "./wire-link.js";

/** Leaves serial arithmetic room to compare counts. */
const MAX_CREDIT = 2 ** 30;

/** The delivery whose frames are coming. */
interface Underway {
  /** Its first transfer, which the others must agree with. */
  readonly first: Transfer;
  /** Undefined when it is to be ignored. */
  readonly arrival: Arrival | undefined;
  /** Bytes at the start of a resumed payload that we already have. */
  skipBytes: number;
}

/** A receiving link endpoint. To the link contract it is a sending end: it gives deliveries, from the wire. */
export class IncomingLink extends WireLink implements SendingEnd, ArrivalOwner {
  override readonly role = "receiver";
  readonly #maxMessageBytes: number;
  readonly #unsettled = new Chain<Arrival>();
  /** Those from earlier attachments that the sender has yet to resume, by tag. */
  readonly #dormant = new Map<string, Arrival>();
  #underway: Underway | undefined = undefined;
  #deliveryCount = 0;
  /** What is left of the credit that we last announced. */
  #announced = 0;
  /** What is left of the most credit announced: after we lower it, transfers may already be on their way. */
  #tolerated = 0;
  #announcedDrain = false;
  /** Deliveries that the application already has, and whose resuming transfers need credit all the same. */
  #awaitedResumes = 0;

  /** Keeps the credit of the end that it is joined to off the wire. */
  withholdsCredit = false;
  /** Puts the reason for a rejection in the form that the peer acts on. */
  spellRejection: ((error: ErrorCondition | undefined) => ErrorCondition) | undefined = undefined;

  /** `maxMessageBytes` bounds what is assembled in memory. Streams pass it. */
  constructor(options: WireLinkOptions, maxMessageBytes: number) {
    super(options);
    this.#maxMessageBytes = maxMessageBytes;
  }

  onFlow(): void {
    if (this.#wantedCredit() !== this.#announced || this.link.draining !== this.#announcedDrain) this.#sendFlow();
  }

  onReceiverClosed(closure: Closure): void {
    this.close(closure);
  }

  onReceiverChange(arrival: Arrival): void {
    const state = arrival.failure === undefined ? arrival.state : stateFor(arrival, arrival.failure);
    const decided = isTerminal(state);
    if (arrival.id === NO_ID || this.attachment?.attached !== true) {
      // Whoever holds a lost delivery must not be left waiting for its settlement.
      if (decided && arrival.abandoned !== undefined) arrival.confirm();
      return;
    }
    const settled = arrival.awaitsSender ? arrival.settledByReceiver && !decided : arrival.settledByReceiver || decided;
    if (!settled && state === arrival.reported) return;
    arrival.reported = state;
    this.attachment.session.sendDisposition("receiver", arrival.id, settled, this.#spelt(state));
    if (settled) this.#settle(arrival);
  }

  onDisposition(arrival: Arrival, state: DeliveryState | undefined, settled: boolean): void {
    if (isTerminal(state)) {
      // An outcome takes effect at the sender, so its word is final (section 3.4.6, delivery 13).
      const objection = objectionIn(state!, this.#spelt(arrival.state));
      if (objection !== undefined) arrival.abandon(objection);
      if (!settled) this.attachment!.session.sendDisposition("receiver", arrival.id, true, state);
    } else if (!settled) {
      return;
    }
    this.#settle(arrival);
  }

  override onWireFlow({ deliveryCount, echo }: Flow): void {
    // Only a drain moves the count on. Some senders count a delivery at its last frame, and so seem to lag.
    const drained = Math.max(0, distance(this.#deliveryCount, deliveryCount ?? this.#deliveryCount));
    this.#count(drained);
    if (this.#announcedDrain && this.#announced <= 0) this.link.idle();
    if (echo) this.#sendFlow();
    else if (drained > 0) this.onFlow();
  }

  override onTransfer(transfer: Transfer, payload: Uint8Array): void {
    const underway = this.#underway;
    const fault = underway === undefined ? this.#faultOfFirst(transfer) : faultOfNext(underway.first, transfer);
    if (fault !== undefined) return this.fail(fault);
    if (underway !== undefined) return this.#onPiece(underway, transfer, payload);
    this.#count(1);
    if (transfer.more || transfer.aborted || transfer.resume) {
      this.#underway = transfer.resume ? this.#resume(transfer) : this.#begin(transfer);
      if (this.attachment !== undefined) this.#onPiece(this.#underway, transfer, payload);
    } else if (payload.length > this.#maxMessageBytes && !this.link.streams) {
      this.fail(this.#tooLarge());
    } else {
      this.link.send(this.#admit(transfer, payload));
    }
  }

  override takeTurn(): void {
    // It sends no transfers, so it never asks for one.
  }

  protected override initialDeliveryCount(): undefined {
    return undefined;
  }

  protected override unsettledEntries(): UnsettledEntry[] {
    return this.#unsettled.toArray().map((arrival) => [arrival.tag!, arrival.resumableState()]);
  }

  protected override start(attachment: Attachment, recognised: boolean): void {
    const { initialDeliveryCount, unsettled = [], incompleteUnsettled, source } = attachment.remote!;
    // An answer with no source may be a refusal, whose other fields nobody fills in.
    if (initialDeliveryCount === undefined && source !== undefined) {
      return this.fail(violation("amqp:invalid-field", "a sender's attach has no initial-delivery-count"));
    }
    this.#deliveryCount = initialDeliveryCount ?? 0;
    const theirs = new Set(unsettled.map(([tag]) => tagText(tag)));
    for (const arrival of this.#unsettled.toArray()) {
      if (!recognised) this.#lose(arrival, lost("the sender lost its state"));
      else if (!incompleteUnsettled && !theirs.has(tagText(arrival.tag!))) this.#settle(arrival);
      else this.#awaitResume(arrival);
    }
    if (this.link.streams) attachment.session.pace();
    this.link.signal();
  }

  protected override stop(attachment: Attachment, { error }: Detachment, acknowledged: boolean): void {
    const reason = lost("its link was interrupted", error);
    const cutShort = this.#underway?.arrival;
    this.#underway = undefined;
    this.#announced = this.#tolerated = this.#awaitedResumes = 0;
    this.#announcedDrain = false;
    this.#dormant.clear();
    for (const arrival of this.#unsettled.toArray()) {
      // The peer's detach may have crossed ours, so a link that can resume waits for its next map instead.
      const heard = acknowledged && (this.leaving || !this.resumable) && isTerminal(arrival.reported);
      attachment.session.received.delete(arrival);
      arrival.id = NO_ID;
      arrival.reported = undefined;
      if (heard) this.#settle(arrival);
      else if (!this.resumable) this.#lose(arrival, reason);
    }
    if (cutShort?.chunks?.ended === false) this.#interrupt(cutShort, reason);
  }

  protected override finish(closure: Closure): void {
    const reason = lost("its link is gone", closure.error);
    for (const arrival of this.#unsettled.toArray()) this.#lose(arrival, reason);
    this.link.closeSender(closure);
  }

  #faultOfFirst({ deliveryId, deliveryTag, rcvSettleMode, settled, resume }: Transfer): AmqpError | undefined {
    if (deliveryId === undefined || deliveryTag === undefined) {
      return violation("amqp:invalid-field", "a delivery's first transfer needs a delivery-id and a delivery-tag");
    }
    if (this.attachment!.session.received.get(deliveryId) !== undefined) {
      return violation("amqp:invalid-field", `delivery-id ${deliveryId} is still in use`);
    }
    if (rcvSettleMode === "second" && this.terms.rcvSettleMode === "first" && settled !== true) {
      return violation("amqp:invalid-field", "a transfer asks for settle mode second on a link in mode first");
    }
    if (resume) return undefined;
    if (this.#tolerated <= 0) return violation("amqp:link:transfer-limit-exceeded", "a transfer came without credit");
    if (this.sentIncomplete) return violation("amqp:illegal-state", "a new delivery came before the maps were whole");
    return undefined;
  }

  #admit(transfer: Transfer, payload: Uint8Array): Arrival {
    const settled = transfer.settled === true;
    const guarantee = settled ? "at-most-once" : this.resumable ? "exactly-once" : "at-least-once";
    const arrival = new Arrival(this.scheduler, this, payload, guarantee);
    arrival.format = transfer.messageFormat ?? 0;
    arrival.remote = this.remote;
    if (transfer.state?.kind === "transactional-state") arrival.senderState = transfer.state;
    if (settled) return arrival;
    if (this.resumable) arrival.tag = transfer.deliveryTag;
    // A sender uses a tag again only after it has settled the delivery that had it.
    const earlier = this.#dormant.size > 0 ? this.#takeDormant(transfer.deliveryTag!) : undefined;
    if (earlier !== undefined) this.#settle(earlier);
    this.#unsettled.add(arrival);
    this.#assignId(arrival, transfer);
    return arrival;
  }

  #assignId(arrival: Arrival, { deliveryId, rcvSettleMode }: Transfer): void {
    arrival.id = deliveryId!;
    arrival.awaitsSender = (rcvSettleMode ?? this.terms.rcvSettleMode) === "second";
    this.attachment!.session.received.add(arrival);
  }

  #begin(first: Transfer): Underway {
    const arrival = this.#admit(first, NO_PAYLOAD);
    if (this.link.streams && !first.aborted) {
      const { session } = this.attachment!;
      session.pace();
      arrival.chunks = new Chunks();
      arrival.pacing = { session, heldBytes: 0 };
      this.link.send(arrival);
    } else {
      arrival.assembly = new Assembly();
    }
    return { first, arrival, skipBytes: 0 };
  }

  /** Gives a delivery from an earlier attachment its new id. One that we do not know is ignored (section 2.6.13). */
  #resume(first: Transfer): Underway {
    const arrival = this.#takeDormant(first.deliveryTag!);
    if (arrival === undefined) return { first, arrival: undefined, skipBytes: 0 };
    this.#assignId(arrival, first);
    const { state } = first;
    if (arrival.assembly === undefined) return { first, arrival, skipBytes: Infinity };
    const have = arrival.bytesSoFar();
    const from = state?.kind === "received" ? byteOffset(have, state.sectionNumber, state.sectionOffset) : 0;
    if (from === undefined && !first.aborted) {
      this.fail(violation("amqp:invalid-field", "a delivery was resumed past the point that we had received"));
    }
    return { first, arrival, skipBytes: have.length - (from ?? 0) };
  }

  #awaitResume(arrival: Arrival): void {
    this.#dormant.set(tagText(arrival.tag!), arrival);
    if (arrival.assembly === undefined) this.#awaitedResumes++;
  }

  #takeDormant(tag: Uint8Array): Arrival | undefined {
    const arrival = this.#dormant.get(tagText(tag));
    if (arrival === undefined) return undefined;
    this.#dormant.delete(tagText(tag));
    if (arrival.assembly === undefined) this.#awaitedResumes--;
    return arrival;
  }

  #onPiece(underway: Underway, transfer: Transfer, payload: Uint8Array): void {
    const { arrival, first } = underway;
    const last = transfer.aborted || !transfer.more;
    if (last) this.#underway = undefined;
    // It may have used credit without the application getting a delivery.
    if (last && (transfer.aborted || first.resume)) this.link.signal();
    if (arrival === undefined) return;
    if (transfer.aborted) return this.#lose(arrival, lost("the sender aborted it"));
    if (arrival.id !== NO_ID && (first.resume || transfer.settled === true)) {
      this.onDisposition(arrival, transfer.state, transfer.settled === true);
    }
    const { assembly } = arrival;
    if (arrival.chunks !== undefined && !first.resume) {
      arrival.pushChunk(payload, last);
      arrival.pace();
    } else if (assembly === undefined) {
      // The application has had it since before the link resumed, and may have decided meanwhile.
      if (last) this.onReceiverChange(arrival);
    } else {
      const fresh = payload.subarray(Math.min(underway.skipBytes, payload.length));
      underway.skipBytes -= payload.length - fresh.length;
      if (assembly.length + fresh.length > this.#maxMessageBytes) return this.fail(this.#tooLarge());
      assembly.append(fresh);
      if (!last) return;
      if (first.resume && (underway.skipBytes > 0 || isTerminal(first.state))) {
        return this.#lose(arrival, lost("the sender ended it without sending the rest"));
      }
      arrival.payload = assembly.bytes();
      arrival.assembly = undefined;
      this.link.send(arrival);
    }
  }

  #spelt(state: DeliveryState | undefined): DeliveryState | undefined {
    if (this.spellRejection === undefined || state?.kind !== "rejected") return state;
    return { kind: "rejected", error: this.spellRejection(state.error) };
  }

  #settle(arrival: Arrival): void {
    this.#forget(arrival);
    arrival.confirm();
  }

  #lose(arrival: Arrival, reason: AmqpError): void {
    this.#forget(arrival);
    arrival.abandon(reason);
    arrival.pace();
    if (isTerminal(arrival.state)) arrival.confirm();
  }

  /** The rest of its chunks will never come. If it has an outcome already, the sender must still learn of that. */
  #interrupt(arrival: Arrival, reason: AmqpError): void {
    if (!this.resumable || !isTerminal(arrival.state)) return this.#lose(arrival, reason);
    arrival.abandon(reason);
    arrival.pace();
  }

  #forget(arrival: Arrival): void {
    if (!this.#unsettled.delete(arrival)) return;
    this.attachment?.session.received.delete(arrival);
    arrival.id = NO_ID;
  }

  #count(deliveries: number): void {
    this.#deliveryCount = advance(this.#deliveryCount, deliveries);
    this.#announced = Math.max(0, this.#announced - deliveries);
    this.#tolerated -= deliveries;
  }

  #wantedCredit(): number {
    if (this.withholdsCredit) return 0;
    // A message that is half here has used the wire's credit, and not yet the application's.
    const assembling = this.#underway?.arrival?.assembly === undefined ? 0 : 1;
    return Math.max(0, Math.min(MAX_CREDIT, this.link.credit + this.#awaitedResumes - assembling));
  }

  #sendFlow(): void {
    if (this.attachment?.attached !== true) return;
    const { session, handle } = this.attachment;
    const linkCredit = (this.#announced = this.#wantedCredit());
    const drain = (this.#announcedDrain = this.link.draining);
    this.#tolerated = Math.max(this.#tolerated, linkCredit);
    session.sendFlow({ handle, deliveryCount: this.#deliveryCount, linkCredit, drain });
  }

  #tooLarge(): AmqpError {
    return violation(
      "amqp:link:message-size-exceeded",
      `a message exceeds the limit of ${this.#maxMessageBytes} bytes`,
    );
  }
}

function faultOfNext(first: Transfer, { deliveryId, deliveryTag, messageFormat }: Transfer): AmqpError | undefined {
  const agrees =
    (deliveryId ?? first.deliveryId) === first.deliveryId &&
    (messageFormat ?? first.messageFormat ?? 0) === (first.messageFormat ?? 0) &&
    (deliveryTag === undefined || tagText(deliveryTag) === tagText(first.deliveryTag!));
  return agrees ? undefined : violation("amqp:invalid-field", "a transfer contradicts the first one of its delivery");
}

/** What to tell the sender when the next hop failed. No state at all means that nobody knows. */
function stateFor({ exposed }: Arrival, failure: AmqpError): DeliveryState | undefined {
  if (exposed) return undefined;
  return failure.code === "message-too-large" ? { kind: "rejected", error: conditionOf(failure) } : RELEASED;
}

/** A sender that could not apply our outcome answers with another, or with a rejection for a reason of its own. */
function objectionIn(theirs: DeliveryState, ours: DeliveryState | undefined): AmqpError | undefined {
  if (ours?.kind === "transactional-state") return undefined;
  const error = theirs.kind === "rejected" ? theirs.error : undefined;
  // Our condition may have been cut down to fit a frame.
  const echoed =
    error === undefined || (ours?.kind === "rejected" && ours.error?.condition.startsWith(error.condition));
  if (theirs.kind === (ours?.kind ?? "accepted") && echoed) return undefined;
  const event = `The delivery was lost: the sender settled it as ${theirs.kind}`;
  return amend(peerError("delivery-lost", event, error), { retryable: false });
}

function lost(reason: string, cause?: AmqpError): AmqpError {
  return new AmqpError("delivery-lost", `The delivery was lost: ${reason}`, { cause });
}
