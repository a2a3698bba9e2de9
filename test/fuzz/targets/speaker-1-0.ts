import { notEqual, ok } from "node:assert";
import { lookUp } from "../../../conformance/peer/decode.js";
import { SASL_FRAME, SASL_ID, encodeFrame, protocolHeader, readFrame } from "../../../conformance/peer/frames.js";
import { fieldsOf } from "../../../conformance/peer/messages.js";
import { RECEIVER, SENDER } from "../../../conformance/peer/schema.js";
import { amqp } from "../../../conformance/peer/values.js";
import { OUTCOMES, composite, payload } from "../inputs/amqp-1-0.js";
import { mutate } from "../inputs/mutate.js";
import { address, managementRequest, terminus } from "../inputs/requests.js";
import type { Trial } from "../trial.js";
import { type Speaker, checkReason } from "./speaker.js";
import { PERFORMATIVES } from "./frames.js";

const WINDOW = 1000;
const MANAGEMENT = "/management";

export class Speaker10 implements Speaker {
  isDone = false;
  readonly #trial: Trial;
  /** What it has to say before anything of its own choice. */
  readonly #owed: Buffer[] = [];
  /** By our channel. */
  readonly #sessions = new Map();
  readonly #transactions: Buffer[] = [];
  #waited = 0;

  constructor(trial: Trial) {
    this.#trial = trial;
    if (trial.chance(0.3)) {
      const init = composite(
        trial,
        "sasl-init",
        { mechanism: "PLAIN", initialResponse: Buffer.from("\0guest\0guest") },
        0,
      );
      this.#owed.push(protocolHeader(SASL_ID), encodeFrame(init, { type: SASL_FRAME }));
    }
    const open = {
      containerId: trial.pick(["one", "two"]),
      maxFrameSize: trial.pick([512, 65_536, undefined]),
      desiredCapabilities: trial.pick([["linkwire:resume"], ["sole-connection-for-container"], undefined]),
    };
    this.#owed.push(protocolHeader(), this.#frame(0, "open", open));
  }

  #frame(channel, kind, given = {}, odds = 0, bytes?: Buffer): Buffer {
    const { encoded } = composite(this.#trial, kind, given, odds);
    return encodeFrame(amqp.raw(mutate(this.#trial, encoded)), { channel, payload: bytes });
  }

  speak(): Buffer {
    const trial = this.#trial;
    if (trial.strays()) return this.#frame(trial.between(0, 2), trial.pick(PERFORMATIVES), {}, 0.4);
    if (this.#owed.length > 0) return Buffer.concat(this.#owed.splice(0));
    // After a false size, the broker may be waiting for the rest of a frame.
    this.isDone ||= ++this.#waited > 15;
    if (trial.chance(0.005)) return this.#frame(0, "close", {}, 0.5);
    const channel = trial.chance(0.85) ? 0 : 1;
    const session = this.#sessions.get(channel);
    if (session === undefined) return this.#begin(channel);
    if (trial.chance(0.01)) return this.#end(session);
    if (session.unsettled.length > 0 && trial.chance(0.3)) return this.#settle(session);

    const handle = trial.between(0, 4);
    const link = session.links.get(handle);
    if (link === undefined) return this.#attach(session, handle);
    if (trial.chance(0.06)) return this.#detach(session, link);
    return link.role === SENDER && link.credit > 0 ? this.#transfer(session, link) : this.#flow(session, link);
  }

  #begin(channel): Buffer {
    const next = this.#trial.pick([0, this.#trial.nearWrap()]);
    this.#sessions.set(channel, { channel, links: new Map(), unsettled: [], transferId: next, deliveryId: next });
    const incomingWindow = this.#trial.pick([1, WINDOW, WINDOW]);
    return this.#frame(channel, "begin", { nextOutgoingId: next, incomingWindow, outgoingWindow: WINDOW });
  }

  #end({ channel }): Buffer {
    this.#sessions.delete(channel);
    return this.#frame(channel, "end", {}, 0.3);
  }

  #attach(session, handle): Buffer {
    const trial = this.#trial;
    const kind = trial.pick(["node", "node", "node", "node", "coordinator", "management"]);
    const role = kind === "coordinator" || trial.chance(0.5) ? SENDER : RECEIVER;
    const name = kind === "management" ? kind : `link ${trial.chance(0.9) ? `${session.channel}.${handle}` : "0.0"}`;
    const sndSettleMode = kind === "node" ? trial.between(0, 2) : 0;
    session.links.set(handle, { handle, name, kind, role, sndSettleMode, credit: 0, tag: 0 });

    const [near, far] = role === SENDER ? ["source", "target"] : ["target", "source"];
    const managed = (end) => composite(trial, end, { address: MANAGEMENT }, 0);
    const ends = {
      node: () => ({ [near]: composite(trial, near, { dynamic: false }, 0.1), [far]: terminus(trial, far) }),
      coordinator: () => ({
        source: composite(trial, near, {}, 0),
        target: composite(trial, kind, { capabilities: ["amqp:local-transactions", "linkwire:two-phase:1"] }),
      }),
      management: () => ({
        [near]: managed(near),
        [far]: managed(far),
        properties: amqp.fields({ paired: amqp.boolean(true) }),
      }),
    }[kind]();
    const given = { name, handle, role, sndSettleMode, initialDeliveryCount: 0, ...ends };
    return this.#frame(session.channel, "attach", given, kind === "node" ? 0.2 : 0);
  }

  #detach({ channel, links }, { handle }): Buffer {
    links.delete(handle);
    return this.#frame(channel, "detach", { handle }, 0.5);
  }

  #flow(session, { handle, role }): Buffer {
    const trial = this.#trial;
    const window = { nextOutgoingId: session.transferId, incomingWindow: trial.pick([0, 2, WINDOW, WINDOW]) };
    const credit = role === RECEIVER && { handle, linkCredit: trial.pick([0, 1, 5, 100]), drain: trial.chance(0.2) };
    const given = { ...window, nextIncomingId: session.nextIncomingId, outgoingWindow: WINDOW, ...credit };
    return this.#frame(session.channel, "flow", { ...given, echo: trial.chance(0.3) });
  }

  #inTransaction(outcome?) {
    const trial = this.#trial;
    if (this.#transactions.length === 0 || trial.chance(0.5)) return outcome;
    return composite(trial, "transactional-state", { txnId: trial.pick(this.#transactions), outcome });
  }

  #settle({ channel, unsettled }): Buffer {
    const trial = this.#trial;
    const ids = unsettled.splice(0, trial.between(1, 3));
    const state = this.#inTransaction(composite(trial, trial.pick([...OUTCOMES, "received"])));
    const given = { role: RECEIVER, first: ids[0], last: ids.at(-1), settled: trial.chance(0.8), state };
    return this.#frame(channel, "disposition", given);
  }

  #command() {
    const trial = this.#trial;
    const globalId = trial.pick(["g1", "g2"]);
    const txnId = trial.chance(0.6) && this.#transactions.shift();
    const own = (name, ...fields) => amqp.described(amqp.symbol(`linkwire:${name}:list`), amqp.list(fields));
    if (trial.chance(0.15)) return own("resolve", amqp.string(globalId), amqp.boolean(trial.chance(0.3)));
    if (!txnId) return composite(trial, "declare", { globalId: trial.chance(0.4) ? amqp.string(globalId) : undefined });
    return trial.chance(0.3) ? own("prepare", amqp.binary(txnId)) : composite(trial, "discharge", { txnId });
  }

  #transfer(session, link): Buffer {
    const trial = this.#trial;
    const message = {
      node: () => payload(trial, { to: address(trial), userId: undefined }),
      coordinator: () => payload(trial, {}, this.#command()),
      management: () => managementRequest(trial),
    }[link.kind]();
    const bytes = mutate(trial, message, 4);
    const pieces = trial.chance(0.7) ? [bytes] : trial.chunks(bytes);
    const first = {
      deliveryId: session.deliveryId++ >>> 0,
      deliveryTag: Buffer.of(link.tag++),
      messageFormat: 0,
      settled: link.sndSettleMode === 1 || (link.sndSettleMode === 2 && trial.chance(0.5)),
      state: link.kind === "node" ? this.#inTransaction() : undefined,
    };
    link.credit--;
    session.transferId = (session.transferId + pieces.length) >>> 0;
    const frames = pieces.map((piece, index) => {
      const more = index < pieces.length - 1;
      const given = { handle: link.handle, more, aborted: !more && trial.chance(0.03), ...(index === 0 && first) };
      return this.#frame(session.channel, "transfer", given, 0, piece);
    });
    // The rest comes with its next turn, so that other clients act in the middle of a message.
    this.#owed.push(...frames.slice(1));
    return frames[0];
  }

  hear(bytes: Buffer): number {
    const frame = readFrame(bytes);
    if (frame === undefined) return 0;
    this.#waited = 0;
    const { kind, error = frame.state?.error, state } = frame;
    for (const what of [kind, state?.kind, error?.condition]) if (what) this.#trial.reached.add(`1.0 ${what}`);
    ok(error?.condition !== "amqp:internal-error", `The broker said ${error?.condition}: ${error?.description}`);
    checkReason(error?.description);
    if (state?.kind === "declared") this.#transactions.push(state.txnId);
    if (kind === "close") this.#owed.push(this.#frame(0, "close"));
    if (kind === "begin") {
      const begun = { theirs: frame.channel, nextIncomingId: frame.nextOutgoingId };
      Object.assign(this.#sessions.get(frame.remoteChannel) ?? {}, begun);
    }
    const session = [...this.#sessions.values()].find(({ theirs }) => theirs === frame.channel);
    if (session !== undefined) this.#onSessionFrame(session, frame);
    return frame.size;
  }

  #onSessionFrame(session, frame): void {
    const links = [...session.links.values()];
    const link = links.find(({ theirs }) => theirs !== undefined && theirs === frame.handle);
    if (frame.kind === "attach") {
      const answered = links.find(
        ({ name, role, theirs }) => name === frame.name && role !== frame.role && theirs === undefined,
      );
      // A listener has no management node. There the address is like any other, and passes damaged messages on.
      const isPaired = lookUp(frame.properties, "paired")?.scalar === true;
      if (answered) Object.assign(answered, { theirs: frame.handle, isPaired });
    } else if (frame.kind === "transfer") {
      session.nextIncomingId = (session.nextIncomingId + 1) >>> 0;
      if (frame.deliveryId !== undefined && !frame.settled) session.unsettled.push(frame.deliveryId);
      if (link?.isPaired && frame.deliveryId !== undefined && !frame.more) {
        const { subject } = fieldsOf(frame.payload, "properties");
        this.#trial.reached.add(`1.0 management ${subject}`);
        notEqual(subject, "500", `The management node failed: ${frame.payload}`);
      }
    } else if (frame.kind === "end") {
      this.#owed.push(this.#end(session));
    } else if (frame.kind === "detach" && link) {
      this.#owed.push(this.#detach(session, link));
    } else if (frame.kind === "flow" && link) {
      link.credit = frame.linkCredit;
    }
  }
}
