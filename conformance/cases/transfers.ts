// Sections 2.6.12, 2.6.14 and 2.7.5: the frames of a delivery.
import type { Case } from "../case.js";
import type { Fields } from "../peer/composites.js";
import type { Frame } from "../peer/frames.js";
import { type Delivery, distance } from "../peer/links.js";
import { labelled, large, textOf } from "../peer/messages.js";
import { UNSETTLED } from "../peer/schema.js";
import { amqp } from "../peer/values.js";
import { check, checkEach, checkEqual, checkNone } from "../peer/verdicts.js";
import type { Scene } from "../scene/scene.js";
import { expectRefusal, received, receivedInPieces } from "./steps.js";

const TAG = Buffer.from("one");
const NOTHING = Buffer.alloc(0);

const firstHas =
  (field: "deliveryId" | "deliveryTag" | "messageFormat") =>
  async (t: Scene): Promise<void> => {
    const [, deliveries] = await receivedInPieces(t);
    checkEach(
      deliveries.map(({ first }) => first),
      (frame) => frame[field] !== undefined,
      "that field in a first transfer",
    );
  };

/** The message must be accepted, and come out whole. */
const joins =
  (frames: readonly Fields[]) =>
  async (t: Scene): Promise<void> => {
    const sender = await t.sender();
    const payload = large("1", 1000);
    await sender.accepted(await sender.sendIn(payload, frames));
    if (await t.relays()) checkEqual("the body", textOf((await t.arrivals(1))[0]!), textOf(payload));
  };

const refuses =
  (...frames: readonly Fields[]) =>
  (t: Scene): Promise<void> =>
    expectRefusal(t, (sender) => sender.sendIn(labelled("1"), frames));

/** Only the message after the aborted one may count. */
const discards =
  (...frames: readonly Fields[]) =>
  async (t: Scene): Promise<void> => {
    const sender = await t.sender();
    const aborted = await sender.sendIn(labelled("aborted"), frames);
    await sender.deliver(labelled("next"));
    await t.expectArrivals("next");
    check(aborted.state?.kind !== "accepted", "the aborted delivery not to be accepted", aborted.dispositions[0]);
  };

export const TRANSFERS: readonly Case[] = [
  {
    id: "transfer/accepted",
    section: "2.6.12",
    level: "MUST",
    covers: ["0.1#1", "0.2#7"],
    rule: "A message in the standard format is taken, and its sender is told the outcome.",
    async run(t) {
      await (await t.sender()).deliver(labelled("1"));
      await t.expectArrivals("1");
    },
  },
  {
    id: "transfer/sends-delivery-id",
    section: "2.7.5",
    level: "MUST",
    covers: ["2.7.5#1"],
    rule: "A delivery's first transfer has a delivery-id.",
    run: firstHas("deliveryId"),
  },
  {
    id: "transfer/sends-delivery-tag",
    section: "2.7.5",
    level: "MUST",
    covers: ["2.6.12#1", "2.7.5#2"],
    rule: "A delivery's first transfer has a delivery-tag.",
    run: firstHas("deliveryTag"),
  },
  {
    id: "transfer/sends-message-format",
    section: "2.7.5",
    level: "MUST",
    covers: ["2.7.5#3"],
    rule: "A delivery's first transfer has a message-format.",
    run: firstHas("messageFormat"),
  },
  {
    id: "transfer/sends-distinct-tags",
    section: "2.6.12",
    level: "MUST",
    covers: ["2.6.12#2"],
    rule: "No two unsettled deliveries of a link have the same tag.",
    async run(t) {
      const [, deliveries] = await received(t, 5, { attach: { sndSettleMode: UNSETTLED } });
      const tags = deliveries.filter(({ settled }) => !settled).map(({ tag }) => tag);
      check(new Set(tags.map((tag) => tag?.toString("hex"))).size === tags.length, "different tags", tags);
    },
  },
  {
    id: "transfer/sends-short-tags",
    section: "2.8.7",
    level: "MUST",
    rule: "A delivery-tag has at most 32 bytes.",
    async run(t) {
      const [receiver] = await received(t, 1);
      checkEach(
        receiver.all("transfer"),
        ({ deliveryTag = NOTHING }) => deliveryTag.length <= 32,
        "a tag of at most 32 bytes",
      );
    },
  },
  {
    id: "transfer/sends-ids-in-sequence",
    section: "2.6",
    level: "MUST",
    rule: "Each delivery takes the next delivery-id of its session, however many frames the one before had.",
    async run(t) {
      const ids = (await receivedInPieces(t))[1].map(({ id }) => id!);
      check(
        ids.every((id, index) => distance(ids[0]!, id) === index),
        "consecutive delivery-ids",
        ids,
      );
    },
  },
  {
    id: "transfer/sends-one-at-a-time",
    section: "2.6.14",
    level: "MUST",
    covers: ["2.6.14#1"],
    rule: "Deliveries on one link are not interleaved: a later frame repeats the first one's id, tag and format, or omits them.",
    async run(t) {
      const belongs = (
        { first }: Delivery,
        { deliveryId = first.deliveryId, deliveryTag, messageFormat = first.messageFormat }: Frame,
      ): boolean =>
        deliveryId === first.deliveryId &&
        messageFormat === first.messageFormat &&
        (!deliveryTag || deliveryTag.equals(first.deliveryTag ?? NOTHING));
      for (const delivery of (await receivedInPieces(t))[1]) {
        checkEach(delivery.frames, (frame) => belongs(delivery, frame), `a frame of delivery ${delivery.id}`);
      }
    },
  },
  {
    id: "transfer/sends-whole-message",
    section: "2.6.14",
    level: "MUST",
    covers: ["0.1#1"],
    rule: "The frames of a delivery add up to its message.",
    async run(t) {
      const texts = (await receivedInPieces(t))[1].map(({ payload }) => textOf(payload));
      checkEqual(
        "the bodies",
        texts.sort(),
        ["1", "2", "3"].map((label) => textOf(large(label, 2000))),
      );
    },
  },
  {
    id: "transfer/new-is-not-resumed",
    section: "2.7.5",
    level: "MUST",
    covers: ["2.7.5#13", "3.4.1#1"],
    rule: "A new delivery has no resume flag, and its sender never gives it the state received.",
    async run(t) {
      const [receiver, deliveries] = await receivedInPieces(t);
      const frames = [...receiver.all("transfer"), ...deliveries.flatMap(({ dispositions }) => dispositions)];
      checkNone(
        frames.filter(({ resume, state }) => resume || state?.kind === "received"),
        "no sign of resuming",
      );
    },
  },
  {
    id: "transfer/joins-frames",
    section: "2.6.14",
    level: "MUST",
    rule: "A message is put together from frames that leave out the id, tag and format after the first.",
    run: joins([{}, {}, {}, {}, {}]),
  },
  {
    id: "transfer/joins-repeating-frames",
    section: "2.7.5",
    level: "MUST",
    rule: "A message is put together from frames that each repeat the id, tag and format.",
    run: joins(Array<Fields>(3).fill({ deliveryId: 0, deliveryTag: TAG, messageFormat: 0 })),
  },
  {
    id: "transfer/joins-empty-frames",
    section: "2.6.14",
    level: "MUST",
    rule: "Any frame of a delivery may have no payload, the first and the last too.",
    async run(t) {
      const sender = await t.sender();
      const delivery = await sender.start(NOTHING, { more: true });
      await sender.transfer(labelled("1"), { more: true });
      await sender.transfer(NOTHING);
      await sender.accepted(delivery);
      await t.expectArrivals("1");
    },
  },
  {
    id: "transfer/joins-interleaved-links",
    section: "2.6.14",
    level: "MUST",
    only: "server",
    rule: "The frames of deliveries on different links may be interleaved.",
    async run(t) {
      const first = await t.sender();
      const second = await t.attachSender(first.session);
      await second.credited();
      const [one, two] = [labelled("1"), labelled("2")];
      const deliveries = [
        await first.start(one.subarray(0, 9), { more: true }),
        await second.start(two.subarray(0, 9), { more: true }),
      ];
      await first.transfer(one.subarray(9));
      await second.transfer(two.subarray(9));
      await first.accepted(deliveries[0]!);
      await second.accepted(deliveries[1]!);
      await t.expectArrivals("1", "2");
    },
  },
  {
    id: "transfer/takes-any-tag",
    section: "2.8.7",
    level: "MUST",
    rule: "A tag may be any bytes, from none to 32, and may be used again once it is settled.",
    async run(t) {
      const sender = await t.sender();
      for (const deliveryTag of [NOTHING, Buffer.alloc(32, 0xff), TAG, TAG]) {
        await sender.settlement(await sender.deliver(labelled("1"), { deliveryTag }));
      }
    },
  },
  {
    id: "transfer/batchable-is-a-hint",
    section: "2.7.5",
    level: "MUST",
    rule: "A batchable delivery still gets its outcome.",
    run: joins([{ batchable: true }]),
  },
  {
    id: "transfer/abort-discards",
    section: "2.6.14",
    level: "MUST",
    covers: ["2.6.14#2"],
    rule: "What arrived of an aborted delivery is discarded, and the link goes on.",
    run: discards({}, {}, { aborted: true }),
  },
  {
    id: "transfer/abort-ignores-payload",
    section: "2.7.5",
    level: "MUST",
    covers: ["2.7.5#15"],
    rule: "The payload of an aborting frame is ignored, even if it is a whole message.",
    run: discards({ aborted: true }),
  },
  {
    id: "transfer/abort-beats-more",
    section: "2.7.5",
    level: "SHOULD",
    rule: "A frame with both aborted and more set ends its delivery.",
    run: discards({}, { aborted: true, more: true }),
  },
  {
    id: "transfer/ignores-unknown-resume",
    section: "2.7.5",
    level: "MUST",
    covers: ["2.6.13#1", "2.7.5#12"],
    rule: "A resumed delivery that is not in the receiver's unsettled map is ignored.",
    async run(t) {
      const sender = await t.sender();
      const resumed = await sender.send(labelled("resumed"), { resume: true });
      await sender.deliver(labelled("next"));
      await t.expectArrivals("next");
      check(resumed.state?.kind !== "accepted", "the resumed delivery to be ignored", resumed.dispositions[0]);
    },
  },
  {
    id: "transfer/refuses-missing-id",
    section: "2.7.5",
    level: "SHOULD",
    covers: ["2.7.5#1"],
    rule: "A first transfer without a delivery-id is refused.",
    run: refuses({ deliveryId: amqp.null }),
  },
  {
    id: "transfer/refuses-missing-tag",
    section: "2.7.5",
    level: "SHOULD",
    covers: ["2.7.5#2"],
    rule: "A first transfer without a delivery-tag is refused.",
    run: refuses({ deliveryTag: amqp.null }),
  },
  {
    id: "transfer/refuses-changed-id",
    section: "2.7.5",
    level: "SHOULD",
    covers: ["2.6.14#1"],
    rule: "A later frame of a delivery with another delivery-id is refused.",
    run: refuses({}, { deliveryId: 1 }),
  },
  {
    id: "transfer/refuses-changed-tag",
    section: "2.7.5",
    level: "SHOULD",
    covers: ["2.6.14#1"],
    rule: "A later frame of a delivery with another delivery-tag is refused.",
    run: refuses({}, { deliveryTag: TAG }),
  },
  {
    id: "transfer/refuses-changed-format",
    section: "2.7.5",
    level: "SHOULD",
    rule: "A later frame of a delivery with another message-format is refused.",
    run: refuses({}, { messageFormat: 1 }),
  },
  {
    id: "transfer/refuses-wrong-direction",
    section: "2.6",
    level: "SHOULD",
    rule: "A transfer from the receiving end of a link is refused.",
    async run(t) {
      const { session, handle } = await t.receiver();
      session.send(
        { kind: "transfer", handle, deliveryId: session.nextDeliveryId, deliveryTag: TAG, messageFormat: 0 },
        labelled("1"),
      );
      await session.connection.complaint();
    },
  },
];
