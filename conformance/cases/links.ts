// Sections 2.6.1 to 2.6.3: naming and attaching links.
import type { Case } from "../case.js";
import type { Fields } from "../peer/composites.js";
import type { Link, Sender } from "../peer/links.js";
import { labelled } from "../peer/messages.js";
import { RECEIVER, SENDER, SETTLED, UNSETTLED } from "../peer/schema.js";
import type { Session } from "../peer/session.js";
import { attempt, check, checkEqual, checkNone } from "../peer/verdicts.js";
import type { ServerScene } from "../scene/server-scene.js";

export async function attachAgain(t: ServerScene, link: Sender, session: Session, attach?: Fields): Promise<Sender> {
  return t.request(await session.nextSender(link.name), { attach });
}

async function expectRefused(link: Link): Promise<void> {
  checkEqual("the terminus", link.remoteTerminus, undefined);
  await link.detached();
}

const takesMode =
  (sndSettleMode: number) =>
  async (t: ServerScene): Promise<void> => {
    const receiver = await t.attachReceiver(await t.begin(), { attach: { sndSettleMode } });
    checkEqual("the snd-settle-mode", receiver.sndSettleMode, sndSettleMode);
  };

export const LINKS: readonly Case[] = [
  {
    id: "link/sender-answered",
    section: "2.6.3",
    level: "MUST",
    covers: ["2.6.1#1"],
    only: "server",
    rule: "A sender's attach is answered by a receiver's, with the same name and a target.",
    async run(t) {
      const { name, remote } = await t.link();
      check(
        remote!.name === name && remote!.role === RECEIVER && remote!.target,
        "a receiver's attach of that name, with a target",
        remote,
      );
    },
  },
  {
    id: "link/receiver-answered",
    section: "2.6.3",
    level: "MUST",
    covers: ["2.6.1#1"],
    only: "server",
    rule: "A receiver's attach is answered by a sender's, with the same name and a source.",
    async run(t) {
      const { name, remote } = await t.attachReceiver(await t.begin());
      check(
        remote!.name === name && remote!.role === SENDER && remote!.source,
        "a sender's attach of that name, with a source",
        remote,
      );
    },
  },
  {
    id: "link/initial-delivery-count",
    section: "2.7.3",
    level: "MUST",
    covers: ["2.7.3#9"],
    rule: "A sender's attach has an initial-delivery-count.",
    async run(t) {
      const { remote } = t.side === "server" ? await t.attachReceiver(await t.begin()) : await t.receiver();
      check(remote!.initialDeliveryCount !== undefined, "an initial-delivery-count", remote);
    },
  },
  {
    id: "link/ignores-receivers-count",
    section: "2.7.3",
    level: "MUST",
    rule: "An initial-delivery-count in a receiver's attach is ignored.",
    async run(t) {
      const receiver = await t.receiver({ attach: { initialDeliveryCount: 2 ** 30 } });
      await t.feed(labelled("1"));
      await receiver.next();
    },
  },
  {
    id: "link/refuses-missing-count",
    section: "2.7.3",
    level: "SHOULD",
    covers: ["2.7.3#9"],
    rule: "A sender's attach without an initial-delivery-count is refused.",
    async run(t) {
      const session = await t.begin();
      await attempt(t.attachSender(session, { attach: { initialDeliveryCount: undefined } }));
      await session.connection.complaint();
    },
  },
  {
    id: "link/refuses-unknown-settle-mode",
    section: "2.8.2",
    level: "SHOULD",
    rule: "An attach with a settle mode that is not defined is refused.",
    async run(t) {
      const session = await t.begin();
      await attempt(t.attachSender(session, { attach: { sndSettleMode: 7 } }));
      await session.connection.complaint();
    },
  },
  {
    id: "link/grants-mode-settled",
    section: "2.7.3",
    level: "SHOULD",
    only: "server",
    rule: "A sender takes the mode settled from a receiver that attaches first.",
    run: takesMode(SETTLED),
  },
  {
    id: "link/grants-mode-unsettled",
    section: "2.7.3",
    level: "SHOULD",
    only: "server",
    rule: "A sender takes the mode unsettled from a receiver that attaches first.",
    run: takesMode(UNSETTLED),
  },
  {
    id: "link/long-name",
    section: "2.6.1",
    level: "MUST",
    only: "server",
    rule: "A link's name may be longer than 255 bytes, and need not be ASCII.",
    async run(t) {
      const session = await t.begin();
      const sender = await t.request(await session.nextSender(`${session.connection.containerId}-${"é".repeat(120)}`));
      checkEqual("the name", sender.remote!.name, sender.name);
      await sender.finish();
    },
  },
  {
    id: "link/name-in-both-directions",
    section: "2.6.1",
    level: "MUST",
    covers: ["2.6.1#1"],
    only: "server",
    rule: "Two links in opposite directions may have the same name.",
    async run(t) {
      const receiver = await t.attachReceiver(await t.begin());
      const sender = await t.request(await receiver.session.nextSender(receiver.name));
      await t.quiet();
      checkNone(sender.session.all("detach"), "both links to stay attached");
      await sender.finish();
    },
  },
  {
    id: "link/name-in-other-container",
    section: "2.6.1",
    level: "MUST",
    covers: ["2.6.1#1"],
    only: "server",
    rule: "Links of different containers may have the same name.",
    async run(t) {
      const first = await t.link();
      const second = await attachAgain(t, first, await t.begin());
      await t.quiet();
      for (const link of [first, second]) await link.finish();
    },
  },
  {
    id: "link/stolen-by-connection",
    section: "2.6.1",
    level: "MUST",
    covers: ["2.6.1#1", "2.6.1#2"],
    only: "server",
    rule: "When a link is attached again on another connection, the first is closed with stolen, unless the second is refused.",
    async run(t) {
      const first = await t.link();
      const { containerId } = first.session.connection;
      const second = await attempt(
        t.begin({ open: { containerId } }).then((session) => attachAgain(t, first, session)),
      );
      await t.quiet();
      if (!second || second.remoteDetach) return;
      await first.session.connection.failure("detach", "amqp:link:stolen");
    },
  },
  {
    id: "link/stolen-by-session",
    section: "2.5",
    level: "MUST",
    covers: ["2.5#1", "2.6.1#2"],
    only: "server",
    rule: "A link is never attached to two sessions: a second attach steals it, or is refused.",
    async run(t) {
      const first = await t.link();
      const { connection } = first.session;
      await attempt(attachAgain(t, first, await connection.begin()));
      await connection.complaint();
    },
  },
  {
    id: "link/handles-differ",
    section: "2.7.3",
    level: "MUST",
    covers: ["2.7.3#1"],
    rule: "Each attached link of a session has a handle of its own.",
    async run(t) {
      const { session } = await t.link();
      if (t.side === "server") await t.attachSender(session);
      const handles = session.all("attach").map(({ handle }) => handle);
      check(new Set(handles).size === handles.length, "different handles", handles);
    },
  },
  {
    id: "link/handles-are-one-way",
    section: "2.6.2",
    level: "MUST",
    rule: "The two ends of a link may use different handles.",
    async run(t) {
      const sender = await t.sender({ attach: { handle: 5 } });
      await sender.deliver(labelled("1"));
      await sender.finish();
    },
  },
  {
    id: "link/handle-is-reused",
    section: "2.7.7",
    level: "MUST",
    only: "server",
    rule: "A detached link's handle can be given to another.",
    async run(t) {
      const first = await t.link();
      await first.detach();
      await (await t.attachSender(first.session, { attach: { handle: first.handle } })).finish();
    },
  },
  {
    id: "link/handle-in-use",
    section: "2.7.3",
    level: "MUST",
    covers: ["2.7.3#2"],
    rule: "An attach with a handle that is in use is answered at once with handle-in-use, in a close or an end.",
    async run(t) {
      const { session, handle, terms } = await t.link();
      session.send({ kind: "attach", ...terms, name: "second-link", handle, role: SENDER });
      // The text asks for a close with a session's error, and so is read both ways.
      const complaint = await session.connection.complaint();
      const isRight = complaint.kind !== "detach" && complaint.error?.condition === "amqp:session:handle-in-use";
      check(isRight, "a close or end with amqp:session:handle-in-use", complaint);
    },
  },
  {
    id: "link/flow-on-unattached-handle",
    section: "2.7.4",
    level: "MUST",
    covers: ["2.5.4#1", "2.7.4#3"],
    rule: "A flow for a handle that is not attached ends the session with unattached-handle.",
    async run(t) {
      const session = await t.begin();
      session.flow({ handle: 7, deliveryCount: 0, linkCredit: 1 });
      await session.connection.failure("end", "amqp:session:unattached-handle");
    },
  },
  {
    id: "link/refuses-stray-detach",
    section: "2.8.17",
    level: "SHOULD",
    rule: "A detach of a handle that is not attached is refused.",
    async run(t) {
      const session = await t.begin();
      session.send({ kind: "detach", handle: 7, closed: true });
      await session.connection.complaint();
    },
  },
  {
    id: "link/unknown-link-is-refused",
    section: "2.6.3",
    level: "MUST",
    covers: ["2.6.3#1", "0.2#6"],
    only: "server",
    rule: "An attach that would recover a link that the peer does not know is answered with no source, and a detach.",
    async run(t) {
      const session = await t.begin();
      await expectRefused(await t.request(await session.nextReceiver(), { attach: { source: undefined } }));
    },
  },
  {
    id: "link/refusal-is-taken",
    section: "2.6.3",
    level: "MUST",
    covers: ["2.6.3#4", "2.6.4#1"],
    only: "client",
    rule: "A client whose attach is refused detaches its own end.",
    async run(t) {
      const sender = await t.attachSender(await t.begin(), { attach: { source: undefined } });
      await sender.detach({ error: { kind: "error", condition: "amqp:not-found" } });
    },
  },
];
