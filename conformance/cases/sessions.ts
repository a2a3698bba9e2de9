// Sections 2.5.1 to 2.5.5: beginning and ending sessions.
import type { Case } from "../case.js";
import { check, checkEqual, checkNone, skip } from "../peer/verdicts.js";
import type { Scene } from "../scene/scene.js";
import type { Connection } from "../peer/connection.js";
import { BEGIN, failedSession, OUR_ERROR } from "./steps.js";

async function openWithChannels(t: Scene): Promise<Connection> {
  const connection = await t.open();
  return (connection.remote!.channelMax ?? 3) < 3 ? skip("the target has fewer than four channels") : connection;
}

export const SESSIONS: readonly Case[] = [
  {
    id: "session/answer-names-channel",
    section: "2.5.1",
    level: "MUST",
    covers: ["2.5.1#2", "2.7.2#2"],
    only: "server",
    rule: "The answer to a begin has that begin's channel as its remote-channel.",
    async run(t) {
      const connection = await t.open();
      const channel = Math.min(3, connection.remote!.channelMax ?? 3);
      checkEqual("the remote-channel", (await connection.begin({}, channel)).remote!.remoteChannel, channel);
    },
  },
  {
    id: "session/first-begin-names-none",
    section: "2.5.1",
    level: "MUST",
    covers: ["2.5.1#1", "2.7.2#1"],
    only: "client",
    rule: "A begin that answers none has no remote-channel.",
    async run(t) {
      checkEqual("the remote-channel", (await t.begin()).remote!.remoteChannel, undefined);
    },
  },
  {
    id: "session/channels-are-one-way",
    section: "2.4",
    level: "MUST",
    rule: "The two directions of a session may use different channels.",
    async run(t) {
      const session = await (await openWithChannels(t)).begin({}, 3);
      await t.attachSender(session);
      await session.end();
      await session.connection.finish();
    },
  },
  {
    id: "session/several",
    section: "2.5.1",
    level: "MUST",
    only: "server",
    rule: "Each session of a connection gets a channel of its own.",
    async run(t) {
      const connection = await openWithChannels(t);
      for (const channel of [2, 0, 1]) await connection.begin({}, channel);
      const channels = connection.all("begin").map(({ channel }) => channel);
      check(new Set(channels).size === 3, "three different channels", channels);
    },
  },
  {
    id: "session/end-answered",
    section: "2.5.2",
    level: "MUST",
    rule: "An end is answered with an end, and the connection stays open.",
    async run(t) {
      const session = await t.begin();
      await session.end();
      checkNone(session.connection.complaints, "no error");
    },
  },
  {
    id: "session/end-with-error-answered",
    section: "2.5.4",
    level: "MUST",
    rule: "An end that carries an error is answered with an end.",
    async run(t) {
      await (await t.link()).session.end({ error: OUR_ERROR });
    },
  },
  {
    id: "session/end-is-last",
    section: "2.5.5",
    level: "MUST",
    rule: "Nothing is sent on a session after its end, though it had links.",
    async run(t) {
      const { session } = await t.link();
      const end = await session.end();
      await t.quiet();
      checkNone(session.frames.slice(session.frames.indexOf(end) + 1), "nothing after the end");
    },
  },
  {
    id: "session/end-spares-others",
    section: "2.5.2",
    level: "MUST",
    only: "server",
    rule: "Ending one session leaves the others working.",
    async run(t) {
      const connection = await openWithChannels(t);
      const [first, second] = [await connection.begin(), await connection.begin()];
      await t.attachSender(first);
      await first.end();
      await (await t.attachSender(second)).finish();
    },
  },
  {
    id: "session/channel-is-reused",
    section: "2.5.2",
    level: "MUST",
    only: "server",
    rule: "A channel whose session has ended can carry a new one, whose handles are all free.",
    async run(t) {
      const { session } = await t.link();
      await session.end();
      await (await t.attachSender(await session.connection.begin({}, session.channel))).finish();
    },
  },
  {
    id: "session/error-is-reported",
    section: "2.5.4",
    level: "MUST",
    covers: ["2.5.4#1"],
    rule: "Input that a session cannot process, here a transfer on no link, ends it or its connection with an error.",
    async run(t) {
      const session = await t.begin();
      session.send({ kind: "transfer", handle: 7, deliveryId: 0, deliveryTag: Buffer.of(1), messageFormat: 0 });
      await session.connection.complaint();
    },
  },
  {
    id: "session/discards-after-error",
    section: "2.5.4",
    level: "MUST",
    covers: ["2.5.4#2", "2.5.5#1"],
    rule: "After ending a session with an error, a peer silently discards its frames until the partner's end.",
    async run(t) {
      const session = await failedSession(t);
      const { connection } = session;
      const before = connection.frames.length;
      session.flow({ echo: true });
      session.send({ kind: "attach", name: "too-late", handle: 5, role: true, source: { kind: "source" } });
      session.send({ kind: "detach", handle: 9 });
      session.sendEnd();
      await t.quiet();
      // A client may well give up its connection, having lost its only session.
      const answers = connection.frames
        .slice(before)
        .filter(({ kind, channel, error }) =>
          kind === "close"
            ? error
            : !["empty", "begin"].includes(kind) && channel === session.remote!.channel && !connection.sessions[1],
        );
      checkNone(answers, "no answer");
    },
  },
  {
    id: "session/refuses-channel-in-use",
    section: "2.5.1",
    level: "SHOULD",
    rule: "A begin on a channel that has a session is refused.",
    async run(t) {
      const session = await t.begin();
      session.send(BEGIN);
      await session.connection.complaint();
    },
  },
  {
    id: "session/refuses-stray-answer",
    section: "2.5.1",
    level: "SHOULD",
    covers: ["2.5.1#1"],
    rule: "A begin that answers a session which was never begun is refused.",
    async run(t) {
      const connection = await openWithChannels(t);
      connection.send({ ...BEGIN, remoteChannel: 3 });
      await connection.complaint();
    },
  },
  {
    id: "session/refuses-unmapped-channel",
    section: "2.5.5",
    level: "SHOULD",
    rule: "A frame on a channel that has no session is refused.",
    async run(t) {
      const connection = await openWithChannels(t);
      connection.send({ ...BEGIN, kind: "flow" }, { channel: 3 });
      await connection.complaint();
    },
  },
];
