// Sections 2.6.12, 2.7.5 and 2.7.6: settle modes and dispositions.
import type { Case } from "../case.js";
import type { Fields } from "../peer/composites.js";
import { ACCEPTED, type Receiver, RELEASED, type Sender } from "../peer/links.js";
import { labelled, numbered } from "../peer/messages.js";
import { FIRST, RECEIVER, SECOND, SENDER, SETTLED, UNSETTLED } from "../peer/schema.js";
import { attempt, check, checkEach, checkNone, skip } from "../peer/verdicts.js";
import type { Scene } from "../scene/scene.js";
import { expectRefusal, received, receivedInPieces } from "./steps.js";

const IN_MODE_SECOND = { sndSettleMode: UNSETTLED, rcvSettleMode: SECOND };

/** A link to a target that says that it settles second. */
export async function senderInModeSecond(t: Scene, attach: Fields = {}, terminus?: Fields): Promise<Sender> {
  const sender = await attempt(t.sender({ attach: { ...IN_MODE_SECOND, ...attach }, terminus }));
  return sender?.rcvSettleMode === SECOND ? sender : skip("the target does not settle second");
}

/** A link from a target that sends unsettled, and on which we settle second. */
export async function receiverInModeSecond(t: Scene, attach: Fields = {}, terminus?: Fields): Promise<Receiver> {
  const receiver = await attempt(t.receiver({ attach: { ...IN_MODE_SECOND, ...attach }, terminus }));
  return receiver && receiver.sndSettleMode !== SETTLED
    ? receiver
    : skip("the target takes no receiver that settles second");
}

const isUnsettled =
  (frames: readonly Fields[]) =>
  async (t: Scene): Promise<void> => {
    const sender = await t.sender();
    await sender.accepted(await sender.sendIn(labelled("1"), frames));
  };

/** A receiver has no need to say anything of a settled delivery, so this can only check that it is taken. */
const isSettled =
  (frames: readonly Fields[]) =>
  async (t: Scene): Promise<void> => {
    const sender = await t.sender();
    const delivery = await sender.sendIn(labelled("1"), frames);
    await sender.deliver(labelled("2"));
    await t.expectArrivals("1", "2");
    checkNone(
      delivery.dispositions.filter(({ settled }) => !settled),
      "no disposition that waits for us to settle",
    );
  };

export const SETTLEMENT: readonly Case[] = [
  {
    id: "settle/unset-means-unsettled",
    section: "2.7.5",
    level: "MUST",
    covers: ["2.7.5#4"],
    rule: "A transfer that leaves settled unset is unsettled, and so gets an outcome.",
    run: isUnsettled([{}]),
  },
  {
    id: "settle/stays-unsettled",
    section: "2.7.5",
    level: "MUST",
    covers: ["2.7.5#6"],
    rule: "A delivery whose first frame is unsettled and whose others do not say is unsettled.",
    run: isUnsettled([{ settled: false }, {}, {}]),
  },
  {
    id: "settle/stays-settled",
    section: "2.7.5",
    level: "MUST",
    covers: ["2.7.5#5"],
    rule: "A delivery whose first frame is settled and whose others do not say is taken as settled.",
    run: isSettled([{ settled: true }, {}, {}]),
  },
  {
    id: "settle/on-last-frame",
    section: "2.7.5",
    level: "MUST",
    covers: ["2.7.5#5"],
    rule: "A delivery may become settled at its last frame.",
    run: isSettled([{ settled: false }, {}, { settled: true }]),
  },
  {
    id: "settle/sender-mode-settled",
    section: "2.7.5",
    level: "MUST",
    covers: ["2.7.5#7", "2.7.5#8"],
    rule: "In snd-settle-mode settled, each delivery has a frame that settles it.",
    async run(t) {
      const [receiver, deliveries] = await receivedInPieces(t, { attach: { sndSettleMode: SETTLED } });
      if (receiver.sndSettleMode !== SETTLED) skip("the target does not send in mode settled");
      const unsettled = deliveries.filter(({ frames }) => !frames.some(({ settled }) => settled));
      checkNone(
        unsettled.map(({ first }) => first),
        "a settled delivery",
      );
    },
  },
  {
    id: "settle/sender-mode-unsettled",
    section: "2.7.5",
    level: "MUST",
    covers: ["2.7.5#9"],
    rule: "In snd-settle-mode unsettled, no frame of a delivery settles it.",
    async run(t) {
      const [receiver] = await receivedInPieces(t, { attach: { sndSettleMode: UNSETTLED } });
      if (receiver.sndSettleMode !== UNSETTLED) skip("the target does not send in mode unsettled");
      checkEach(receiver.all("transfer"), ({ settled }) => !settled, "an unsettled transfer");
    },
  },
  {
    id: "settle/first",
    section: "2.7.5",
    level: "MUST",
    covers: ["2.7.5#10"],
    rule: "In rcv-settle-mode first, the receiver settles without waiting for the sender.",
    async run(t) {
      const sender = await t.sender();
      if (sender.rcvSettleMode !== FIRST) skip("the target does not settle first");
      await sender.settlement(await sender.send(labelled("1")));
    },
  },
  {
    id: "settle/second",
    section: "2.7.5",
    level: "MUST",
    covers: ["2.7.5#11"],
    rule: "In rcv-settle-mode second, the receiver gives its outcome and does not settle before the sender.",
    async run(t) {
      const sender = await senderInModeSecond(t);
      const delivery = await sender.deliver(labelled("1"));
      await t.quiet();
      checkEach(delivery.dispositions, ({ settled }) => !settled, "a disposition that does not settle");
      sender.settle(delivery, ACCEPTED);
      await sender.finish();
    },
  },
  {
    id: "settle/first-for-one-delivery",
    section: "2.7.5",
    level: "MUST",
    covers: ["2.7.5#10"],
    rule: "On a link in mode second, a transfer that asks for first is settled by the receiver.",
    async run(t) {
      const sender = await senderInModeSecond(t);
      await sender.settlement(await sender.send(labelled("1"), { rcvSettleMode: FIRST }));
    },
  },
  {
    id: "settle/refuses-second-for-one-delivery",
    section: "2.7.5",
    level: "SHOULD",
    rule: "On a link in mode first, a transfer that asks for second is refused.",
    run: (t) => expectRefusal(t, (sender) => sender.send(labelled("1"), { rcvSettleMode: SECOND })),
  },
  {
    id: "settle/sender-after-outcome",
    section: "2.6.12",
    level: "SHOULD",
    covers: ["2.7.6#1"],
    rule: "A sender settles, in the sender's role, once a receiver in mode second has given an outcome.",
    async run(t) {
      const receiver = await receiverInModeSecond(t);
      await t.feed(labelled("1"));
      const delivery = await receiver.next();
      receiver.accept(delivery);
      await receiver.settlement(delivery);
      checkEach(delivery.dispositions, ({ role }) => role === SENDER, "the role sender");
    },
  },
  {
    id: "settle/outcome-is-final",
    section: "3.4.6",
    level: "MUST",
    covers: ["3.4.6#11"],
    rule: "Once a sender has reported an outcome, it keeps to it, whatever the receiver says next.",
    async run(t) {
      const receiver = await receiverInModeSecond(t);
      await t.feed(labelled("1"));
      const delivery = await receiver.next();
      receiver.accept(delivery);
      const reported = await attempt(receiver.until("a disposition", () => delivery.dispositions[0], 2000));
      if (!reported) skip("the target does not settle in answer to an outcome, which is what would show it");
      receiver.settle(delivery, RELEASED, { settled: false });
      receiver.grant(1);
      await t.quiet();
      const changes = delivery.dispositions.filter(({ state }) => state && state.kind !== "accepted");
      checkNone(
        [...changes, ...receiver.deliveries.slice(1).map(({ first }) => first)],
        "the message to stay accepted",
      );
    },
  },
  {
    id: "disposition/role",
    section: "2.7.6",
    level: "MUST",
    covers: ["2.7.6#1"],
    rule: "A disposition for deliveries that a peer has received has the role receiver.",
    async run(t) {
      const sender = await t.sender();
      await sender.send(labelled("1"));
      const disposition = await sender.until("a disposition", () => sender.session.all("disposition")[0]);
      check(disposition.role === RECEIVER, "the role receiver", disposition);
    },
  },
  {
    id: "disposition/names-real-deliveries",
    section: "2.7.6",
    level: "MUST",
    rule: "A disposition's range runs forwards, over deliveries that were sent.",
    async run(t) {
      const sender = await t.sender({ begin: { nextOutgoingId: 100 } });
      for (const delivery of await sender.enqueue(numbered(5))) await sender.outcome(delivery);
      checkEach(
        sender.session.all("disposition"),
        ({ first = 0, last = first }) => 100 <= first && first <= last && last < 105,
        "a range within 100 to 104",
      );
    },
  },
  {
    id: "disposition/range",
    section: "2.7.6",
    level: "MUST",
    rule: "A disposition applies to every delivery from first to last, and to no other.",
    async run(t) {
      const receiver = await receiverInModeSecond(t);
      await t.feed(...numbered(5));
      receiver.grant(5);
      const [trial, before, first, last, after] = await receiver.receive(5);
      receiver.accept(trial!);
      const answers = !before!.settled && (await attempt(receiver.until("a disposition", () => trial!.settled, 2000)));
      if (!answers) skip("the target does not settle in answer to an outcome, which is what would show it");
      receiver.settle(first!, ACCEPTED, { last: last!.id, settled: false });
      for (const delivery of [first!, last!]) await receiver.settlement(delivery);
      await t.quiet();
      checkNone(
        [...before!.dispositions, ...after!.dispositions],
        "the deliveries outside the range to stay unsettled",
      );
    },
  },
  {
    id: "disposition/repeated",
    section: "2.6",
    level: "MUST",
    rule: "Settling is idempotent: a range may cover deliveries that are settled already.",
    async run(t) {
      const [receiver, [first, second, third]] = await received(t, 3);
      receiver.settle(second!, ACCEPTED);
      receiver.settle(first!, ACCEPTED, { last: third!.id });
      await receiver.finish();
    },
  },
  {
    id: "disposition/received-is-not-an-outcome",
    section: "3.4.1",
    level: "MUST",
    rule: "A receiver may report the state received before its outcome, and the delivery stays live.",
    async run(t) {
      const [receiver, [delivery]] = await received(t, 1, { attach: { sndSettleMode: UNSETTLED } });
      receiver.settle(delivery!, { kind: "received", sectionNumber: 0, sectionOffset: 0 }, { settled: false });
      await t.quiet();
      checkNone(
        delivery!.dispositions.filter(({ settled }) => settled),
        "the delivery to stay unsettled",
      );
      receiver.accept(delivery!);
      await receiver.finish();
    },
  },
];
