// Sections 2.4.1 to 2.4.6: opening, closing and idling.
import { setTimeout as sleep } from "node:timers/promises";
import type { Case } from "../case.js";
import type { Connection } from "../peer/connection.js";
import { encodeFrame, protocolHeader } from "../peer/frames.js";
import { labelled } from "../peer/messages.js";
import { attempt, check, checkEach, checkEqual, checkNone, skip } from "../peer/verdicts.js";
import type { Scene } from "../scene/scene.js";
import { BEGIN, expectLast, failedConnection, OUR_ERROR } from "./steps.js";

const IDLE_MS = 1000;
/** The longest idle time-out that a case will sit through. */
const LONGEST_IDLE_MS = 5000;

/** A connection on which we have asked for a frame every second. */
async function impatient(t: Scene): Promise<Connection> {
  const connection = await t.greet();
  const opened = await attempt(connection.open({ idleTimeOut: IDLE_MS }));
  await t.quiet();
  if (connection.all("close")[0]?.error) skip(`the target declines an idle time-out of ${IDLE_MS} ms`);
  check(opened, "an open", connection.wire.stopped ?? "none");
  return connection;
}

export const CONNECTIONS: readonly Case[] = [
  {
    id: "open/comes-first",
    section: "2.4.1",
    level: "MUST",
    covers: ["2.4.1#1", "2.7.1#1", "0.2#4", "0.2#5"],
    rule: "The first frame is an open, on channel 0.",
    async run(t) {
      const [first] = (await t.open()).frames;
      check(first?.kind === "open" && first.channel === 0, "an open on channel 0", first);
    },
  },
  {
    id: "open/fits-512-bytes",
    section: "2.4.1",
    level: "MUST",
    covers: ["2.4.1#2", "2.7.1#2"],
    rule: "Until a larger size is agreed, no frame has more than 512 bytes.",
    async run(t) {
      const { size } = (await t.open({ open: { maxFrameSize: 512 } })).remote!;
      check(size <= 512, "an open of at most 512 bytes", `${size}`);
    },
  },
  {
    id: "open/minimal",
    section: "2.7.1",
    level: "MUST",
    covers: ["0.2#2"],
    rule: "An open needs nothing but a container-id: no host name, limit, property or capability.",
    async run(t) {
      await (await t.link({ open: { hostname: undefined, maxFrameSize: undefined } })).finish();
    },
  },
  {
    id: "open/pipelined",
    section: "2.4.2",
    level: "MUST",
    only: "server",
    rule: "A header, an open and a begin are understood when they are sent without waiting for answers.",
    async run(t) {
      const connection = await t.logIn();
      connection.wire.write(Buffer.concat([protocolHeader(), encodeFrame(connection.openFrame()), encodeFrame(BEGIN)]));
      await connection.wire.expect("begin");
      await connection.finish();
    },
  },
  {
    id: "open/refuses-other-frame-first",
    section: "2.4.1",
    level: "SHOULD",
    covers: ["2.4.1#1"],
    rule: "A connection that starts with another frame than open is ended.",
    async run(t) {
      const connection = await t.greet();
      connection.send(BEGIN);
      const { wire } = connection;
      await wire.until("an error, or the socket to be closed", () => connection.complaints[0] ?? wire.hungUp);
    },
  },
  {
    id: "open/refuses-second",
    section: "2.4.6",
    level: "SHOULD",
    rule: "A second open is refused.",
    async run(t) {
      const connection = await t.open();
      connection.send(connection.openFrame());
      await connection.complaint();
    },
  },
  {
    id: "close/answered",
    section: "2.4.3",
    level: "MUST",
    covers: ["2.4.3#1", "2.7.9#1"],
    rule: "A close is answered with a close before the socket is closed.",
    async run(t) {
      await (await t.open()).finish();
    },
  },
  {
    id: "close/with-error-answered",
    section: "2.4.3",
    level: "MUST",
    covers: ["2.4.3#1", "2.7.9#1"],
    rule: "A close that carries an error is answered with a close.",
    async run(t) {
      const connection = await t.open();
      connection.sendClose({ error: OUR_ERROR });
      await connection.closed();
    },
  },
  {
    id: "close/with-links-open",
    section: "2.5.2",
    level: "MUST",
    covers: ["2.4.3#1"],
    rule: "A close is answered while sessions and links are open, which it ends.",
    async run(t) {
      await (await t.link()).session.connection.finish();
    },
  },
  {
    id: "close/is-last",
    section: "2.4.3",
    level: "MUST",
    covers: ["2.4.3#2"],
    rule: "Nothing is written after a close.",
    async run(t) {
      const { connection } = (await t.link()).session;
      connection.sendClose();
      await expectLast(t, connection, await connection.closed());
    },
  },
  {
    id: "close/on-any-channel",
    section: "2.4.3",
    level: "MUST",
    rule: "A close is understood on any channel up to the agreed maximum.",
    async run(t) {
      const connection = await t.open();
      connection.sendClose({}, Math.min(3, connection.remote!.channelMax ?? 3));
      await connection.closed();
      checkNone(connection.complaints, "no error");
    },
  },
  {
    id: "close/sent-on-channel-0",
    section: "2.4.3",
    level: "SHOULD",
    rule: "A close is sent on channel 0.",
    async run(t) {
      const { connection } = await t.begin();
      connection.sendClose();
      checkEqual("the close's channel", (await connection.closed()).channel, 0);
    },
  },
  {
    id: "close/pipelined",
    section: "2.4.3",
    level: "MUST",
    covers: ["2.4.3#3"],
    rule: "An open and a close that come together are answered by both, on channel 0.",
    async run(t) {
      const connection = await t.greet();
      connection.sentClose = true;
      connection.wire.write(Buffer.concat([encodeFrame(connection.openFrame()), encodeFrame({ kind: "close" })]));
      const close = await connection.closed();
      check(connection.remote, "an open before the close", close);
      checkEqual("the close's channel", close.channel, 0);
    },
  },
  {
    id: "close/by-client",
    section: "2.4.3",
    level: "MUST",
    covers: ["2.4.3#1", "2.4.3#2", "2.7.9#1"],
    only: "client",
    rule: "A client that is done writes a close, and nothing after it.",
    async run(t) {
      const sender = await t.sender({ task: "close" });
      const { connection } = sender.session;
      await sender.send(labelled("1"));
      connection.answersFarewells = true;
      const close = await connection.closed();
      await expectLast(t, connection, close);
    },
  },
  {
    id: "close/discards-after-error",
    section: "2.4.6",
    level: "MUST",
    covers: ["2.4.3#2", "2.4.6#1"],
    rule: "After closing with an error, a peer silently discards whatever else arrives.",
    async run(t) {
      const [connection, close] = await failedConnection(t);
      connection.send(BEGIN, { channel: 1 });
      connection.send({ kind: "end" }, { channel: 2 });
      await expectLast(t, connection, close);
    },
  },
  {
    id: "idle/empty-frame",
    section: "2.4.5",
    level: "MUST",
    covers: ["2.4.5#1"],
    rule: "Empty frames are taken, and mean nothing.",
    async run(t) {
      const connection = await t.open();
      for (let count = 0; count < 3; count++) connection.send();
      await connection.begin();
      await connection.finish();
    },
  },
  {
    id: "idle/empty-frame-on-any-channel",
    section: "2.4.5",
    level: "MUST",
    covers: ["2.4.5#1"],
    rule: "An empty frame is taken on any valid channel, with a session or without.",
    async run(t) {
      const connection = await t.open();
      if ((connection.remote!.channelMax ?? 2) < 2) skip("the target has fewer than three channels");
      await connection.begin({}, 1);
      for (const channel of [1, 2]) connection.send(undefined, { channel });
      await connection.finish();
    },
  },
  {
    id: "idle/keeps-alive",
    section: "2.4.5",
    level: "MUST",
    covers: ["2.4.1#2"],
    rule: "A peer that accepts an idle time-out keeps sending frames often enough for it.",
    async run(t) {
      const { wire } = await impatient(t);
      await sleep(IDLE_MS / 2);
      for (let beat = 0; beat < 2; beat++) {
        const count = wire.received.length;
        // What is announced is half of the true limit (section 2.4.5).
        await wire.until("a frame", () => wire.received.length > count, undefined, IDLE_MS * 2);
      }
    },
  },
  {
    id: "idle/sent-on-channel-0",
    section: "2.4.5",
    level: "SHOULD",
    rule: "Empty frames are sent on channel 0.",
    async run(t) {
      const connection = await impatient(t);
      await sleep(IDLE_MS * 1.2);
      checkEach(connection.all("empty"), ({ channel }) => channel === 0, "an empty frame on channel 0");
    },
  },
  {
    id: "idle/not-before-open",
    section: "2.4.5",
    level: "MUST",
    covers: ["2.4.5#2"],
    rule: "Before its partner's open, a peer sends empty frames only after its own open, and only on channel 0.",
    async run(t) {
      const connection = await t.greet();
      await sleep(IDLE_MS);
      const isSound = ({ channel }: { channel: number }): boolean =>
        channel === 0 && connection.frames[0]!.kind === "open";
      checkEach(connection.all("empty"), isSound, "empty frames only after the open, on channel 0");
    },
  },
  {
    id: "idle/not-after-close",
    section: "2.4.5",
    level: "MUST",
    covers: ["2.4.5#3"],
    rule: "No empty frame is sent after a close.",
    async run(t) {
      const connection = await impatient(t);
      connection.sendClose();
      const close = await connection.closed();
      if (!connection.wire.hungUp) await sleep(IDLE_MS);
      await expectLast(t, connection, close);
    },
  },
  {
    id: "idle/zero-means-none",
    section: "2.7.1",
    level: "MUST",
    rule: "An idle time-out of zero is the same as none.",
    async run(t) {
      const { connection } = await t.begin({ open: { idleTimeOut: 0 } });
      await t.quiet();
      check(
        connection.all("empty").length < 3,
        "no stream of empty frames",
        `${connection.all("empty").length} of them`,
      );
      await connection.finish();
    },
  },
  {
    id: "idle/closes-with-error",
    section: "2.4.5",
    level: "SHOULD",
    rule: "A peer whose idle time-out has passed sends a close that says so.",
    async run(t) {
      const connection = await t.open();
      const { idleTimeOut = 0 } = connection.remote!;
      if (idleTimeOut === 0 || idleTimeOut > LONGEST_IDLE_MS)
        skip(`the target has no idle time-out of ${LONGEST_IDLE_MS} ms or less`);
      connection.fallSilent();
      const hasError = (): unknown => connection.all("close")[0]?.error;
      await connection.wire.until("a close with an error", hasError, undefined, idleTimeOut * 3 + t.timeoutMs);
    },
  },
];
