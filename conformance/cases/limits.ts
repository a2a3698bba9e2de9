// Sections 2.7.1 to 2.7.3: the limits and capabilities that open, begin and attach announce.
import type { Case } from "../case.js";
import { encodeFrame } from "../peer/frames.js";
import type { Sender } from "../peer/links.js";
import { labelled, large, textOf } from "../peer/messages.js";
import { amqp } from "../peer/values.js";
import { attempt, check, checkEach, checkNone, skip } from "../peer/verdicts.js";
import { FRAMING_ERROR, receivedInPieces } from "./steps.js";

/** The most that a case sends to get past a limit. */
const LARGEST_BYTES = 4 * 1024 * 1024;

/** Sends a message in one frame of just this size. */
async function deliverInFrameOf(sender: Sender, size: number): Promise<void> {
  const fields = { deliveryTag: Buffer.from("exact") };
  const overhead = encodeFrame({
    kind: "transfer",
    handle: sender.handle,
    deliveryId: 0,
    messageFormat: 0,
    ...fields,
  }).length;
  const padding = size - overhead - large("1", 300).length;
  const text = `${textOf(large("1", 300))}${"x".repeat(padding)}`;
  await sender.accepted(await sender.sendIn(labelled(text.slice(text.indexOf(" ") + 1)), [fields]));
}

const UNKNOWN = {
  offeredCapabilities: ["example:offered"],
  desiredCapabilities: ["example:desired"],
  properties: amqp.fields({ "example:property": amqp.uint(1) }),
};

export const LIMITS: readonly Case[] = [
  {
    id: "limit/frame-size-at-least-512",
    section: "2.8.24",
    level: "MUST",
    covers: ["2.7.1#4", "2.8.24#1"],
    rule: "The max-frame-size that a peer announces is at least 512.",
    async run(t) {
      const open = (await t.open()).remote!;
      check((open.maxFrameSize ?? 512) >= 512, "a max-frame-size of at least 512", open);
    },
  },
  {
    id: "limit/takes-512-bytes",
    section: "2.7.1",
    level: "MUST",
    covers: ["2.7.1#4"],
    rule: "A frame of 512 bytes is taken.",
    run: async (t) => deliverInFrameOf(await t.sender(), 512),
  },
  {
    id: "limit/takes-own-frame-size",
    section: "2.7.1",
    level: "MUST",
    covers: ["2.4.1#2"],
    rule: "A frame as large as the announced max-frame-size, or 64 KiB if that is less, is taken.",
    async run(t) {
      const sender = await t.sender();
      await deliverInFrameOf(sender, sender.session.connection.frameBytes);
    },
  },
  {
    id: "limit/keeps-to-frame-size",
    section: "2.7.1",
    level: "MUST",
    covers: ["2.4.1#2", "2.7.1#2", "2.8.24#1"],
    rule: "No frame is larger than the partner's max-frame-size.",
    async run(t) {
      const [{ frames }] = await receivedInPieces(t);
      checkNone(
        frames.filter(({ size }) => size > 512).map(({ kind, size }) => `a ${kind} of ${size}`),
        "frames of at most 512 bytes",
      );
    },
  },
  {
    id: "limit/oversized-frame",
    section: "2.7.1",
    level: "MUST",
    covers: ["2.7.1#3"],
    rule: "A frame over the announced max-frame-size closes the connection with framing-error.",
    async run(t) {
      const connection = await t.open({ open: { maxFrameSize: undefined } });
      const { maxFrameSize = Infinity } = connection.remote!;
      if (maxFrameSize > LARGEST_BYTES) skip("the target has no max-frame-size of 4 MiB or less");
      const session = await connection.nextSession();
      session.sendBegin({ properties: amqp.fields({ padding: amqp.binary(Buffer.alloc(maxFrameSize)) }) });
      await connection.failure("close", FRAMING_ERROR);
    },
  },
  {
    id: "limit/refuses-tiny-frame-size",
    section: "2.8.24",
    level: "SHOULD",
    covers: ["2.8.24#1"],
    rule: "An open whose max-frame-size is below 512 is refused.",
    async run(t) {
      const connection = await t.greet();
      connection.send(connection.openFrame({ maxFrameSize: 511 }));
      await connection.complaint();
    },
  },
  {
    id: "limit/keeps-to-channel-max",
    section: "2.7.1",
    level: "MUST",
    covers: ["2.4.1#2", "2.7.1#5"],
    rule: "No frame is sent on a channel above the partner's channel-max.",
    async run(t) {
      const session = await t.begin({ open: { channelMax: 0 } });
      if (t.side === "server") {
        await session.end();
        await session.connection.begin();
      }
      checkEach(session.connection.frames, ({ channel }) => channel === 0, "frames only on channel 0");
    },
  },
  {
    id: "limit/takes-highest-channel",
    section: "2.7.1",
    level: "MUST",
    covers: ["2.4.1#2"],
    rule: "A session can begin on the channel that channel-max names.",
    async run(t) {
      const connection = await t.open();
      await connection.begin({}, connection.remote!.channelMax ?? 0xffff);
      await connection.finish();
    },
  },
  {
    id: "limit/channel-out-of-range",
    section: "2.7.1",
    level: "MUST",
    covers: ["2.7.1#6"],
    rule: "A frame on a channel above the announced channel-max closes the connection with framing-error.",
    async run(t) {
      const connection = await t.open();
      const { channelMax = 0xffff } = connection.remote!;
      if (channelMax === 0xffff) skip("the target takes every channel");
      (await connection.nextSession(channelMax + 1)).sendBegin();
      await connection.failure("close", FRAMING_ERROR);
    },
  },
  {
    id: "limit/keeps-to-handle-max",
    section: "2.7.2",
    level: "MUST",
    covers: ["2.7.2#3"],
    rule: "No link gets a handle above the partner's handle-max.",
    async run(t) {
      const link = await t.link({ begin: { handleMax: 1 } });
      for (let count = 0; t.side === "server" && count < 2; count++)
        await (await t.attachSender(link.session)).detach();
      checkEach(link.session.all("attach"), ({ handle }) => handle! <= 1, "handles 0 and 1 only");
    },
  },
  {
    id: "limit/handle-out-of-range",
    // One of the I/O threads of Artemis 2.57 spins from here on.
    runsLast: true,
    section: "2.7.2",
    level: "MUST",
    covers: ["2.7.2#4"],
    rule: "A handle above the announced handle-max closes the connection with framing-error.",
    async run(t) {
      const session = await t.begin();
      const { handleMax = 0xffffffff } = session.remote!;
      if (handleMax === 0xffffffff) skip("the target takes every handle");
      await attempt(t.attachSender(session, { attach: { handle: handleMax + 1 } }));
      await session.connection.failure("close", FRAMING_ERROR);
    },
  },
  {
    id: "limit/oversized-message",
    section: "2.7.3",
    level: "MUST",
    covers: ["2.6.5#1"],
    rule: "A message over the announced max-message-size detaches the link with message-size-exceeded.",
    async run(t) {
      const sender = await t.sender();
      const { maxMessageSize = 0 } = sender.remote!;
      if (maxMessageSize === 0 || maxMessageSize > LARGEST_BYTES)
        skip("the target has no max-message-size of 4 MiB or less");
      await attempt(sender.send(large("1", maxMessageSize)));
      await sender.session.connection.failure("detach", "amqp:link:message-size-exceeded");
    },
  },
  {
    id: "limit/keeps-to-message-size",
    section: "2.7.3",
    level: "SHOULD",
    rule: "A message over the partner's max-message-size is not sent.",
    async run(t) {
      const receiver = await t.receiver({ attach: { maxMessageSize: 1000 } });
      receiver.grant(1);
      await t.feed(large("1", 2000));
      await attempt(receiver.receive(1, 500));
      checkNone(
        receiver.messages.map(({ payload }) => `one of ${payload.length} bytes`),
        "no message over 1000 bytes",
      );
    },
  },
  {
    id: "limit/zero-message-size",
    section: "2.7.3",
    level: "MUST",
    rule: "A max-message-size of zero is no limit.",
    async run(t) {
      const receiver = await t.receiver({ attach: { maxMessageSize: 0 } });
      await t.feed(labelled("1"));
      await receiver.next();
    },
  },
  {
    id: "extension/unknown-are-ignored",
    section: "2.7.1",
    level: "MUST",
    covers: ["0.2#2"],
    rule: "Capabilities and properties that a peer does not know do not stop a connection, a session or a link.",
    async run(t) {
      await (await t.link({ open: UNKNOWN, begin: UNKNOWN, attach: UNKNOWN })).finish();
    },
  },
  {
    id: "extension/falls-back-to-en-us",
    section: "2.7.1",
    level: "MUST",
    covers: ["2.7.1#7"],
    rule: "A peer that has none of its partner's locales goes on, in en-US.",
    async run(t) {
      const { connection } = await t.begin({ open: { incomingLocales: ["tlh"], outgoingLocales: ["tlh"] } });
      await connection.finish();
    },
  },
];
