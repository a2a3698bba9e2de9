// Sections 2.6.13 and 3.4.6: deliveries that outlive their connection.
import type { Case } from "../case.js";
import { type CompositeInit, encodeComposite, type Fields, readComposite } from "../peer/composites.js";
import { entriesOf, lookUp } from "../peer/decode.js";
import { ACCEPTED, type Delivery, type Link, type Receiver, RELEASED, type Sender } from "../peer/links.js";
import { labelled, labelOf, large, textOf } from "../peer/messages.js";
import { amqp, type Encoded } from "../peer/values.js";
import { attempt, check, checkEach, checkEqual, checkNone, skip } from "../peer/verdicts.js";
import type { Scene } from "../scene/scene.js";
import { receiverInModeSecond, senderInModeSecond } from "./settlement.js";
import { expectJust } from "./steps.js";

/** A terminus that outlives its connection, and goes by itself if a case cannot close it. */
const LASTING: Fields = { expiryPolicy: "connection-close", timeout: 30 };
const FORGETFUL = "the target keeps no unsettled deliveries for a link whose connection has broken";

const received = (sectionOffset: number): CompositeInit => ({ kind: "received", sectionNumber: 0, sectionOffset });

function unsettled(...entries: (readonly [Delivery, CompositeInit | undefined])[]): Encoded {
  return amqp.map(
    entries.flatMap(([{ tag }, state]) => [amqp.binary(tag!), state ? encodeComposite(state) : amqp.null]),
  );
}

/** Breaks the connection and resumes the link, or skips the case if the target has forgotten the delivery. */
async function resume<L extends Link>(t: Scene, link: L, { tag }: Delivery, attach: Fields): Promise<L> {
  await t.quiet();
  const again = await attempt(t.resume(link, attach));
  return again && lookUp(again.remote!.unsettled, tag!) ? again : skip(FORGETFUL);
}

/** The target has accepted a delivery, and waits for us to settle it. */
async function undecided(t: Scene): Promise<[Sender, Delivery]> {
  const sender = await senderInModeSecond(t, { unsettled: unsettled() }, LASTING);
  const delivery = await sender.deliver(labelled("1"));
  return delivery.settled ? skip(FORGETFUL) : [sender, delivery];
}

/** The target has sent a delivery, and we have said nothing of it. */
async function unanswered(t: Scene): Promise<[Receiver, Delivery]> {
  const receiver = await receiverInModeSecond(t, { unsettled: unsettled() }, LASTING);
  await t.feed(labelled("1"));
  return [receiver, await receiver.next()];
}

/** Resumes with our state of the delivery, and gives the first transfer to come. */
async function resumedWith(t: Scene, state: CompositeInit | undefined): Promise<[Receiver, Delivery]> {
  const [first, old] = await unanswered(t);
  const receiver = await resume(t, first, old, { unsettled: unsettled([old, state]) });
  receiver.grant(5);
  const delivery = await receiver.until("a resuming transfer", () =>
    receiver.deliveries.find(({ complete }) => complete),
  );
  check(
    delivery.first.resume && delivery.tag?.equals(old.tag!),
    "a transfer with resume set and the old tag",
    delivery.first,
  );
  return [receiver, delivery];
}

/** A link that was resumed with an incomplete map, and whose one delivery is now settled. */
async function reduced(t: Scene): Promise<Receiver> {
  const [first, old] = await unanswered(t);
  const receiver = await resume(t, first, old, { unsettled: unsettled([old, ACCEPTED]), incompleteUnsettled: true });
  const delivery = await receiver.next();
  receiver.accept(delivery);
  await receiver.settlement(delivery);
  return receiver;
}

/** Sends part of a message before the break, and after it the rest from `from`, which is in the part. */
const continues =
  (from: number) =>
  async (t: Scene): Promise<void> => {
    const first = await senderInModeSecond(t, { unsettled: unsettled() }, LASTING);
    const payload = large("1", 400);
    const old = await first.start(payload.subarray(0, 200), { more: true });
    const sender = await resume(t, first, old, { unsettled: unsettled([old, undefined]) });
    const theirs = readComposite(lookUp(sender.remote!.unsettled, old.tag!)!);
    const start = Math.min(from, theirs.sectionOffset ?? 0);
    const fields = { deliveryTag: old.tag, resume: true, state: start === 0 ? undefined : received(start) };
    sender.settle(await sender.deliver(payload.subarray(start), fields), ACCEPTED);
    if (await t.relays()) checkEqual("the body", textOf((await t.arrivals(1))[0]!), textOf(payload));
  };

export const RESUMPTION: readonly Case[] = [
  {
    id: "resume/receiver-lists-outcome",
    section: "2.6.3",
    level: "MUST",
    covers: ["2.6.3#2", "2.7.3#4"],
    rule: "A resuming receiver lists each unsettled delivery under its tag, with the outcome that it has reached.",
    async run(t) {
      const [first, old] = await undecided(t);
      const map = (await resume(t, first, old, { unsettled: unsettled([old, undefined]) })).remote!.unsettled;
      checkEach(
        entriesOf(map).map(([key]) => key),
        ({ type }) => type === "binary",
        "a delivery-tag as the key",
      );
      checkEqual("the state", readComposite(lookUp(map, old.tag!)!).kind, "accepted");
    },
  },
  {
    id: "resume/receiver-has-it-once",
    section: "2.6.13",
    level: "MUST",
    covers: ["2.7.3#3", "3.4.6#3"],
    rule: "A delivery that is resumed after it had arrived whole keeps its outcome, and is not processed again.",
    async run(t) {
      const [first, old] = await undecided(t);
      const sender = await resume(t, first, old, { unsettled: unsettled([old, undefined]) });
      sender.settle(await sender.deliver(labelled("1"), { deliveryTag: old.tag, resume: true }), ACCEPTED);
      await t.expectArrivals("1");
    },
  },
  {
    id: "resume/receiver-settles-the-forgotten",
    section: "2.6.13",
    level: "MUST",
    covers: ["2.6.13#3", "2.7.3#3"],
    rule: "A delivery that the sender no longer lists counts as settled, and leaves the receiver's map.",
    async run(t) {
      const [first, old] = await undecided(t);
      const second = await attempt(t.resume(first, { unsettled: unsettled() }));
      if (!second?.remote!.unsettled) skip(FORGETFUL);
      const kept = await second.deliver(labelled("2"), { deliveryTag: Buffer.from("kept") });
      const third = await resume(t, second, kept, { unsettled: unsettled([kept, undefined]) });
      check(!lookUp(third.remote!.unsettled, old.tag!), "a map without the first delivery", third.remote);
    },
  },
  {
    id: "resume/receiver-skips-from-start",
    section: "3.4.6",
    level: "MUST",
    covers: ["3.4.6#3"],
    rule: "When a partial delivery is resumed from its start, the receiver ignores the bytes that it had.",
    run: continues(0),
  },
  {
    id: "resume/receiver-skips-from-offset",
    section: "3.4.6",
    level: "MUST",
    covers: ["3.4.6#4", "3.4.6#10"],
    rule: "When a partial delivery is resumed from an earlier offset, the receiver ignores the bytes that it had.",
    run: continues(120),
  },
  {
    id: "resume/receiver-echoes-senders-outcome",
    section: "3.4.6",
    level: "SHOULD",
    rule: "When a resuming sender restates another outcome, the receiver echoes it and settles.",
    async run(t) {
      const [first, old] = await undecided(t);
      const sender = await resume(t, first, old, { unsettled: unsettled([old, RELEASED]) });
      const delivery = await sender.send(Buffer.alloc(0), { deliveryTag: old.tag, resume: true, state: RELEASED });
      await sender.settlement(delivery);
      checkEqual("the outcome", delivery.state?.kind, "released");
    },
  },
  {
    id: "resume/incomplete-map-bars-new-deliveries",
    section: "2.7.3",
    level: "MUST",
    covers: ["2.7.3#7"],
    rule: "A receiver whose own map was incomplete detaches with an error at a transfer that does not resume.",
    async run(t) {
      const [first, old] = await undecided(t);
      const tags = Array.from({ length: 20 }, (_, index) => Buffer.alloc(32, index));
      for (const deliveryTag of tags) await first.deliver(labelled("more"), { deliveryTag });
      await t.quiet();
      const ours = { unsettled: unsettled([old, undefined]), incompleteUnsettled: true };
      const sender = await attempt(t.resume(first, ours, { maxFrameSize: 512 }));
      if (!sender?.remote!.incompleteUnsettled) skip("the target sends no incomplete unsettled map");
      sender.session.send(
        { kind: "transfer", handle: sender.handle, deliveryId: 0, deliveryTag: Buffer.of(1), messageFormat: 0 },
        labelled("new"),
      );
      const detach = await sender.detached();
      check(detach.error, "a detach with an error", detach);
    },
  },
  {
    id: "resume/sender-lists-no-early-outcome",
    section: "3.4.6",
    level: "MUST",
    covers: ["2.6.3#2", "2.7.3#4", "3.4.6#12"],
    rule: "A resuming sender lists its deliveries by tag, and not as accepted while the receiver may still need the data.",
    async run(t) {
      const [first, old] = await unanswered(t);
      const map = (await resume(t, first, old, { unsettled: unsettled([old, undefined]) })).remote!.unsettled;
      checkEach(
        entriesOf(map).map(([key]) => key),
        ({ type }) => type === "binary",
        "a delivery-tag as the key",
      );
      check(readComposite(lookUp(map, old.tag!)!).kind !== "accepted", "no state, or received", map);
    },
  },
  {
    id: "resume/sender-resends-the-unknown",
    section: "3.4.6",
    level: "MUST",
    covers: ["2.6.3#2", "3.4.6#1", "3.4.6#2", "3.4.6#8", "3.4.6#9"],
    rule: "A delivery of which the receiver has no record is sent again, as a new one.",
    async run(t) {
      const [first, old] = await unanswered(t);
      const delivery = await (await resume(t, first, old, { unsettled: unsettled() })).next();
      check(
        !delivery.first.resume && labelOf(delivery.payload) === "1",
        "the message, with no resume flag",
        delivery.first,
      );
    },
  },
  {
    id: "resume/sender-resends-the-empty",
    section: "3.4.6",
    level: "MUST",
    covers: ["2.6.13#4", "2.6.13#7", "2.7.5#14", "3.4.6#6", "3.4.6#7"],
    rule: "A delivery that the receiver lists with no state is sent again whole, under its tag, with resume set.",
    async run(t) {
      checkEqual("the message", labelOf((await resumedWith(t, undefined))[1].payload), "1");
    },
  },
  {
    id: "resume/sender-continues-the-partial",
    section: "3.4.6",
    level: "MUST",
    covers: ["2.6.13#4", "2.6.13#7"],
    rule: "A delivery that the receiver has in part is resumed from no later than where the receiver stopped.",
    async run(t) {
      const [, { first, aborted, payload }] = await resumedWith(t, received(4));
      const { sectionNumber = 0, sectionOffset = 0 } = first.state ?? {};
      check(
        aborted || (sectionNumber === 0 && sectionOffset <= 4 && payload.length > 0),
        "the rest of the message, or an abort",
        first,
      );
    },
  },
  {
    id: "resume/sender-takes-outcome",
    section: "3.4.6",
    level: "MUST",
    covers: ["2.6.13#4", "2.7.3#3", "3.4.6#5"],
    rule: "A delivery that the receiver lists with an outcome gets a resuming transfer, and is then settled.",
    async run(t) {
      const [receiver, delivery] = await resumedWith(t, ACCEPTED);
      receiver.accept(delivery);
      await receiver.settlement(delivery);
      await expectJust(t, receiver, 1);
    },
  },
  {
    id: "resume/sender-ignores-the-settled",
    section: "2.6.13",
    level: "MUST",
    covers: ["2.6.13#2", "2.7.5#13"],
    rule: "A delivery that only the receiver lists is not resumed.",
    async run(t) {
      const [first, old] = await unanswered(t);
      const stranger = Buffer.from("never sent");
      const map = amqp.map([old.tag!, stranger].flatMap((tag) => [amqp.binary(tag), encodeComposite(ACCEPTED)]));
      const receiver = await resume(t, first, old, { unsettled: map });
      receiver.grant(5);
      await receiver.receive(1);
      await t.quiet();
      checkNone(
        receiver.all("transfer").filter(({ deliveryTag }) => deliveryTag?.equals(stranger)),
        "no transfer with that tag",
      );
    },
  },
  {
    id: "resume/sender-waits-for-whole-map",
    section: "2.7.3",
    level: "MUST",
    covers: ["2.6.13#5", "2.7.3#6", "2.7.3#8"],
    rule: "Given an incomplete map, a sender resumes what it lists, and sends nothing new until the link is attached again.",
    async run(t) {
      const [first, old] = await unanswered(t);
      const receiver = await resume(t, first, old, {
        unsettled: unsettled([old, ACCEPTED]),
        incompleteUnsettled: true,
      });
      receiver.grant(5);
      await t.feed(labelled("2"));
      await receiver.receive(1);
      await t.quiet();
      checkEach(
        receiver.deliveries.map(({ first }) => first),
        ({ resume }) => resume,
        "only resuming transfers",
      );
    },
  },
  {
    id: "resume/sender-goes-on-with-whole-map",
    section: "2.6.13",
    level: "MUST",
    covers: ["2.6.13#6", "2.7.3#8"],
    rule: "Once the link is suspended and resumed with a complete map, new deliveries go again.",
    async run(t) {
      const second = await reduced(t);
      const third = await t.resume(second, { unsettled: unsettled(), incompleteUnsettled: false });
      await t.feed(labelled("2"));
      checkEqual("the message", labelOf((await third.next()).payload), "2");
    },
  },
  {
    id: "resume/crossed-detaches",
    section: "2.6.6",
    level: "MUST",
    covers: ["2.6.6#1"],
    only: "client",
    rule: "A peer whose suspending detach crosses a closing one attaches again, and closes the link.",
    async run(t) {
      const link = await reduced(t);
      const detach = await attempt(link.until("a detach", () => link.remoteDetach));
      if (!detach || detach.closed) skip("the client does not suspend a link of its own accord");
      link.sendDetach();
      const { session } = link;
      const again = await session.until("an attach", () =>
        session.links.find(({ name, sentAttach }) => name === link.name && !sentAttach),
      );
      check((await t.answer(again).detached()).closed, "a closing detach", again.remoteDetach);
    },
  },
];
