/** A mistake to plant: in the compiled `file`, `right` is replaced by `wrong`. It must occur exactly once. */
export interface Fault {
  readonly name: string;
  readonly file: string;
  readonly right: string;
  readonly wrong: string;
}

const fault = (name: string, file: string, right: string, wrong: string): Fault => ({ name, file, right, wrong });

export const FAULTS: readonly Fault[] = [
  fault("credit is off by one", "engine/sender-credit", "flow.linkCredit - underWay", "flow.linkCredit - underWay + 1"),
  fault("credit ignores what is under way", "engine/sender-credit", "flow.linkCredit - underWay", "flow.linkCredit"),
  fault("the session window is ignored", "engine/session", "if (this.remoteWindow > 0) return true", "return true"),
  fault("serial numbers do not wrap", "engine/serial", "to - from | 0", "to - from"),
  fault("a delivery-id is skipped", "engine/session", "advance(id, 1)", "advance(id, 2)"),
  fault(
    "frames are a byte too large",
    "engine/output",
    "this.transferFrameBytes - headerBytes",
    "this.transferFrameBytes - headerBytes + 1",
  ),
  fault("a resend lacks the resume flag", "engine/transmission", "resume: resumption !== void 0", "resume: false"),
  fault(
    "a resend starts a byte late",
    "engine/resumption",
    "offset: offset ?? 0",
    "offset: Math.min(whole, (offset ?? 0) + 1)",
  ),
  fault(
    "resends go in reverse order",
    "engine/transmissions",
    "!incomplete) this.backlog.push(",
    "!incomplete) this.backlog.unshift(",
  ),
  fault(
    "sends in doubt are sent again",
    "engine/transmissions",
    'this.drop(transmission, inDoubt("the receiver lost its state"))',
    "transmission.announced = false",
  ),
  fault(
    "an incomplete map is taken for whole",
    "engine/transmissions",
    "if (!incompleteUnsettled) this.#startOver",
    "this.#startOver",
  ),
  fault(
    "the receiver forgets its outcomes at a cut",
    "engine/incoming-link",
    "acknowledged && (this.leaving || !this.resumable)",
    "true",
  ),
  fault(
    "the receiver trusts a detach that crossed its own",
    "engine/incoming-link",
    "&& (this.leaving || !this.resumable)",
    "",
  ),
  fault(
    "the receiver never settles what the sender forgot",
    "engine/arrivals",
    "!theirs.has(tagText(arrival.tag))",
    "false",
  ),
  fault(
    "the receiver forgets what it settled with no outcome",
    "engine/incoming-link",
    "settled && !decided && this.resumable",
    "false",
  ),
  fault("a merged disposition mixes outcomes", "engine/output", "range.state === state &&", ""),
  fault("a drain is never answered", "engine/outgoing-link", "this.#credit.drainDue = this.#credit.drain;", ""),
  fault("links do not wake when the window opens", "engine/session", "this.context.turns.enqueue(link)", ";"),
  fault("heartbeats are late", "engine/heartbeat", "this.#peerLimitMs * 0.6", "this.#peerLimitMs * 1.6"),
  fault(
    "links write after close",
    "engine/channels",
    "for (const session of this.#outgoing.values()) session.abandon()",
    "for (const session of this.#outgoing.values()) session.abandon(), session.sendFlow()",
  ),
  fault("an overtaken attach steals its link", "engine/wire-link", "attaches < this.#partnerAttaches", "false"),
  fault("granting credit re-enters the caller", "link/link", "this.#scheduler.defer(this);", "this.run();"),
];
