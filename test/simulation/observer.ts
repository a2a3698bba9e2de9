import { type Composite, type Frame, FrameParser, describeFrame } from "./frames.js";
import type { World } from "./world.js";

/** Two engines that keep the rules give each other no other reason to end anything. */
const EXPECTED_CONDITIONS = /stolen|forced|resource-limit-exceeded/;

const plus = (serial: number, steps: number): number => (serial + steps) % 2 ** 32;
const ahead = (from: number, to: number): number => (to - from) | 0;

/** A serial number that must not be reached. A lower one binds only once what was written before it has left. */
class Limit {
  #latest: number | undefined = undefined;
  #binding: number | undefined = undefined;

  set(limit: number): void {
    this.#latest = limit;
    if (this.#binding === undefined || ahead(this.#binding, limit) > 0) this.#binding = limit;
  }

  tighten(): void {
    this.#binding = this.#latest;
  }

  allows(serial: number): boolean {
    return this.#binding !== undefined && ahead(serial, this.#binding) > 0;
  }
}

class LinkView {
  ours: Composite | undefined;
  theirs: Composite | undefined;
  deliveryCount = 0;
  readonly credit = new Limit();
  drainAsked = false;
  /** The delivery-id of the delivery whose frames are being sent. */
  underway: number | undefined;
}

class SessionView {
  begin: Composite | undefined;
  nextTransferId = 0;
  nextDeliveryId: number | undefined;
  readonly window = new Limit();
  readonly byOurHandle = new Map<number, LinkView>();
  readonly byTheirHandle = new Map<number, LinkView>();
  readonly halfAttached: LinkView[] = [];
  /** The delivery-ids that this side has not said it settled. */
  readonly sent = new Set<number>();
  readonly received = new Set<number>();

  pair(attach: Composite, missing: "ours" | "theirs"): LinkView {
    const index = this.halfAttached.findIndex(
      (half) => !half[missing] && (half.ours ?? half.theirs)!.name === attach.name,
    );
    const link = index < 0 ? new LinkView() : this.halfAttached.splice(index, 1)[0];
    if (index < 0) this.halfAttached.push(link);
    link[missing] = attach;
    return link;
  }
}

/** Holds what one side of a connection writes against what it has been told, from the bytes alone. */
export class Observer {
  readonly #world: World;
  readonly #name: string;
  readonly #incoming = new FrameParser();
  readonly #outgoing = new FrameParser();
  readonly #byOurChannel = new Map<number, SessionView>();
  readonly #byTheirChannel = new Map<number, SessionView>();
  #theirOpen: Composite | undefined;
  #opened = false;
  #closed = false;
  #quietSince = 0;

  constructor(world: World, name: string) {
    this.#world = world;
    this.#name = name;
  }

  onRead(bytes: Uint8Array): void {
    for (const frame of this.#incoming.feed([bytes])) {
      this.#world.log(this.#name, () => `<- ${describeFrame(frame)}`);
      this.#learn(frame);
    }
  }

  onWrite(chunks: readonly Uint8Array[]): void {
    for (const frame of this.#outgoing.feed(chunks)) {
      this.#world.log(this.#name, () => `-> ${describeFrame(frame)}`);
      this.#world.count("frames");
      this.#judge(frame);
    }
  }

  /** The side has written everything that it had to say. */
  onRest(): void {
    for (const session of this.#byOurChannel.values()) {
      session.window.tighten();
      for (const link of session.byOurHandle.values()) link.credit.tighten();
    }
  }

  #learn({ channel, body }: Frame): void {
    if (body.kind === "open") {
      this.#theirOpen = body;
      this.#quietSince = this.#world.now;
    }
    if (body.kind === "begin") {
      const session = this.#byOurChannel.get(body.remoteChannel) ?? new SessionView();
      this.#byTheirChannel.set(channel, session);
      session.begin ??= body;
      if (body.remoteChannel !== undefined) session.window.set(plus(session.nextTransferId, body.incomingWindow));
    }
    const session = this.#byTheirChannel.get(channel);
    if (session === undefined) return;
    if (body.kind === "attach") session.byTheirHandle.set(body.handle, session.pair(body, "theirs"));
    if (body.kind === "transfer" && body.deliveryId !== undefined && !body.settled)
      session.received.add(body.deliveryId);
    if (body.kind !== "flow") return;
    if (body.nextIncomingId !== undefined) session.window.set(plus(body.nextIncomingId, body.incomingWindow));
    const link = session.byTheirHandle.get(body.handle);
    if (link?.theirs!.role !== true) return;
    link.credit.set(plus(body.deliveryCount, body.linkCredit));
    link.drainAsked ||= body.drain;
  }

  #judge({ size, channel, body }: Frame): void {
    const { now } = this.#world;
    if (body.kind === "header") return;
    this.#check(!this.#closed, "a frame follows close");
    this.#check(size <= (this.#theirOpen?.maxFrameSize ?? 512), "a frame is too large");
    this.#check(this.#opened !== (body.kind === "open"), "open is not the first frame, or not the only one");
    this.#check(now - this.#quietSince <= (this.#theirOpen?.idleTimeOut ?? Infinity), "a heartbeat came too late");
    const { error } = body;
    if (error) this.#check(EXPECTED_CONDITIONS.test(error.condition), `${error.condition}: ${error.description}`);
    this.#quietSince = now;
    this.#opened = true;
    this.#closed = body.kind === "close";
    if (body.kind === "empty") return this.#world.count("heartbeats");
    if (body.kind === "open" || body.kind === "close") return;
    if (body.kind === "begin") return this.#onBegin(channel, body);
    const session = this.#byOurChannel.get(channel);
    if (session === undefined) return this.#check(false, `${body.kind} follows the end of its session`);
    if (body.kind === "end") this.#byOurChannel.delete(channel);
    else if (body.kind === "disposition") this.#onDisposition(session, body);
    else if (body.kind === "attach") this.#onAttach(session, body);
    else this.#onLinkFrame(session, body);
  }

  #onBegin(channel: number, begin: Composite): void {
    this.#check(!this.#byOurChannel.has(channel), "a channel is used twice");
    const session = this.#byTheirChannel.get(begin.remoteChannel) ?? new SessionView();
    this.#byOurChannel.set(channel, session);
    session.nextTransferId = begin.nextOutgoingId;
    if (session.begin !== undefined) session.window.set(plus(begin.nextOutgoingId, session.begin.incomingWindow));
  }

  #onAttach(session: SessionView, attach: Composite): void {
    this.#check(!session.byOurHandle.has(attach.handle), "a handle is used twice");
    const link = session.pair(attach, "ours");
    link.deliveryCount = attach.initialDeliveryCount;
    session.byOurHandle.set(attach.handle, link);
    if (attach.incompleteUnsettled) this.#world.count("incomplete maps");
  }

  #onLinkFrame(session: SessionView, body: Composite): void {
    if (body.kind === "flow") this.#check(body.nextOutgoingId === session.nextTransferId, "a flow miscounts transfers");
    if (body.handle === undefined) return;
    const link = session.byOurHandle.get(body.handle);
    if (link === undefined) return this.#check(false, `${body.kind} follows the detach of its link`);
    if (body.kind === "transfer") return this.#onTransfer(session, link, body);
    if (body.kind === "detach") {
      if (body.error?.condition === "amqp:link:stolen") this.#world.count("stolen links");
      session.byOurHandle.delete(body.handle);
    } else if (!link.ours!.role && body.deliveryCount !== link.deliveryCount) {
      const forwards = ahead(link.deliveryCount, body.deliveryCount) > 0;
      const drained = link.drainAsked && forwards && link.credit.allows(body.deliveryCount - 1);
      this.#check(drained, "a flow miscounts deliveries");
      this.#world.count("drains");
      link.deliveryCount = body.deliveryCount;
    }
  }

  #onTransfer(session: SessionView, link: LinkView, transfer: Composite): void {
    this.#check(session.window.allows(session.nextTransferId), "the session window is exceeded");
    session.nextTransferId = plus(session.nextTransferId, 1);
    if (session.nextTransferId === 0) this.#world.count("wraps");
    if (link.underway === undefined) this.#onFirstTransfer(session, link, transfer);
    else this.#check((transfer.deliveryId ?? link.underway) === link.underway, "deliveries interleave on a link");
    if (transfer.settled || transfer.aborted) session.sent.delete(link.underway!);
    if (transfer.aborted) this.#world.count("aborts");
    if (transfer.aborted || !transfer.more) link.underway = undefined;
  }

  #onFirstTransfer(session: SessionView, link: LinkView, { deliveryId, deliveryTag, resume }: Composite): void {
    this.#check(link.credit.allows(link.deliveryCount), "link credit is exceeded");
    this.#check(deliveryId === (session.nextDeliveryId ?? deliveryId), "delivery-ids are not consecutive");
    const known = link.theirs?.unsettled?.has(deliveryTag) === true && link.ours!.unsettled !== undefined;
    this.#check(known === (resume === true), "the resume flag contradicts the receiver's unsettled map");
    const incomplete = link.ours!.incompleteUnsettled || link.theirs?.incompleteUnsettled;
    this.#check(resume || !incomplete, "a new delivery is sent under an incomplete map");
    if (resume) this.#world.count("resumed deliveries");
    link.deliveryCount = plus(link.deliveryCount, 1);
    link.underway = deliveryId;
    session.nextDeliveryId = plus(deliveryId, 1);
    session.sent.add(deliveryId);
  }

  #onDisposition(session: SessionView, { role, first, last = first, settled }: Composite): void {
    const unsettled = role ? session.received : session.sent;
    for (let step = 0; step <= ahead(first, last); step++) {
      this.#check(unsettled.has(plus(first, step)), "a disposition names a delivery that is not unsettled");
      if (settled) unsettled.delete(plus(first, step));
    }
  }

  #check(holds: boolean, complaint: string): void {
    if (!holds) this.#world.check(false, `${this.#name}: ${complaint}`);
  }
}
