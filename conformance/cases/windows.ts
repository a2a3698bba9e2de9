// Section 2.5.6: a session's flow control.
import type { Case } from "../case.js";
import type { Frame } from "../peer/frames.js";
import type { Link } from "../peer/links.js";
import { labelled, large, numbered } from "../peer/messages.js";
import type { Session } from "../peer/session.js";
import { attempt, checkEach, checkEqual, skip } from "../peer/verdicts.js";
import type { Scene } from "../scene/scene.js";
import { expectJust, LAST_SERIAL, receivedInPieces, SMALL_FRAMES } from "./steps.js";

/** How long a case that is about something else waits for an echo, which is only a SHOULD. */
const ECHO_MS = 2000;

/** The target's flow state, once what it was about to send anyway has come. */
export async function echoed(t: Scene, link: Link): Promise<Frame> {
  await t.quiet();
  const earlier = link.all("flow").length;
  link.flow({ echo: true });
  const flow = await attempt(link.until("a flow", () => link.all("flow")[earlier], ECHO_MS));
  return flow ?? skip("the target does not answer echo, so its flow state cannot be seen");
}

async function expectFrames(t: Scene, session: Session, count: number): Promise<void> {
  await session.until(`${count} transfer frames`, () => session.all("transfer").length >= count);
  await t.quiet();
  checkEqual("the number of transfer frames", session.all("transfer").length, count);
}

export const WINDOWS: readonly Case[] = [
  {
    id: "window/shut",
    section: "2.5.6",
    level: "MUST",
    covers: ["2.5.6#1"],
    rule: "No transfer is sent while the partner's incoming window is zero, and they flow once it opens.",
    async run(t) {
      const receiver = await t.receiver({ begin: { incomingWindow: 0 } });
      receiver.grant(1);
      await t.feed(labelled("1"));
      await t.quiet();
      await expectJust(t, receiver, 0);
      receiver.session.incomingWindow = 10;
      receiver.session.flow();
      await receiver.receive(1);
    },
  },
  {
    id: "window/counts-frames",
    section: "2.5.6",
    level: "MUST",
    covers: ["2.5.6#1"],
    rule: "Each transfer frame uses up one place in the window, also in the middle of a message.",
    async run(t) {
      const receiver = await t.receiver({ ...SMALL_FRAMES, begin: { incomingWindow: 2 } });
      receiver.grant(1);
      await t.feed(large("1", 3000));
      await expectFrames(t, receiver.session, 2);
      receiver.session.incomingWindow = 100;
      receiver.session.flow();
      await receiver.receive(1);
    },
  },
  {
    id: "window/allows-for-frames-in-flight",
    section: "2.5.6",
    level: "MUST",
    covers: ["2.5.6#1"],
    rule: "A window counts from the flow's next-incoming-id, so transfers that crossed the flow are inside it.",
    async run(t) {
      const receiver = await t.receiver({ begin: { incomingWindow: 2 } });
      const { session } = receiver;
      receiver.grant(10);
      await t.feed(...numbered(5));
      await expectFrames(t, session, 2);
      session.flow({ nextIncomingId: session.remote!.nextOutgoingId, incomingWindow: 3 });
      await expectFrames(t, session, 3);
    },
  },
  {
    id: "window/next-incoming-id-counts",
    section: "2.5.6",
    level: "MUST",
    covers: ["2.7.4#1"],
    rule: "A flow's next-incoming-id follows the transfer frames received, from where the begin started them.",
    async run(t) {
      const sender = await t.sender({ begin: { nextOutgoingId: 1000 } });
      await sender.accepted(await sender.sendIn(labelled("1"), [{}, {}, {}]));
      checkEqual("the next-incoming-id", (await echoed(t, sender)).nextIncomingId, 1003);
    },
  },
  {
    id: "window/next-incoming-id-from-flow",
    section: "2.5.6",
    level: "MUST",
    covers: ["2.5.6#3"],
    rule: "The next-incoming-id is taken from the next-outgoing-id of each flow that arrives.",
    async run(t) {
      const link = await t.link();
      link.session.nextOutgoingId += 5;
      link.session.flow();
      checkEqual("the next-incoming-id", (await echoed(t, link)).nextIncomingId, 5);
    },
  },
  {
    id: "window/next-outgoing-id-counts",
    section: "2.5.6",
    level: "MUST",
    rule: "A flow's next-outgoing-id has gone up by one for each transfer frame sent.",
    async run(t) {
      const [receiver] = await receivedInPieces(t);
      checkEqual("the next-outgoing-id", (await echoed(t, receiver)).nextOutgoingId, receiver.session.nextIncomingId);
    },
  },
  {
    id: "window/ids-wrap",
    section: "2.5.6",
    level: "MUST",
    rule: "Transfer-ids and delivery-ids may start anywhere, and go on from the largest to zero.",
    async run(t) {
      const sender = await t.sender({ begin: { nextOutgoingId: LAST_SERIAL - 1 } });
      for (const payload of numbered(4)) await sender.deliver(payload);
      await sender.finish();
    },
  },
  {
    id: "window/flow-has-next-incoming-id",
    section: "2.7.4",
    level: "MUST",
    covers: ["2.7.4#1"],
    rule: "Once a peer has its partner's begin, each of its flows has a next-incoming-id.",
    async run(t) {
      const sender = await t.sender();
      await sender.deliver(labelled("1"));
      const flows = t.side === "server" ? sender.session.all("flow") : [await echoed(t, sender)];
      checkEach(flows, ({ nextIncomingId }) => nextIncomingId !== undefined, "a next-incoming-id");
    },
  },
  {
    id: "window/early-flow-has-none",
    section: "2.7.4",
    level: "MUST",
    covers: ["2.7.4#2"],
    only: "client",
    rule: "A flow that is sent before the partner's begin has no next-incoming-id.",
    async run(t) {
      const session = await (await t.open()).nextSession();
      await t.quiet();
      checkEach(session.all("flow"), ({ nextIncomingId }) => nextIncomingId === undefined, "no next-incoming-id");
    },
  },
  {
    id: "window/takes-early-flow",
    section: "2.5.6",
    level: "MUST",
    only: "server",
    rule: "A flow without a next-incoming-id opens the window from the first transfer-id.",
    async run(t) {
      await t.node("relays");
      const session = await (await t.open()).nextSession();
      session.sendBegin({ incomingWindow: 0 });
      const receiver = await session.nextReceiver();
      receiver.sendAttach(t.termini(receiver.role));
      receiver.grant(10, { incomingWindow: 2 });
      await receiver.answered();
      await t.feed(...numbered(3));
      await expectFrames(t, session, 2);
    },
  },
  {
    id: "window/session-flow-has-no-link-state",
    section: "2.7.4",
    level: "MUST",
    covers: ["2.7.4#4", "2.7.4#8", "2.7.4#9", "2.7.4#10", "2.7.4#11"],
    rule: "A flow with no handle has no delivery-count, link-credit, available, drain or properties.",
    async run(t) {
      const { session } = await t.link();
      await t.quiet();
      session.flow({ echo: true });
      await t.quiet();
      const flows = session.all("flow").filter(({ handle }) => handle === undefined);
      // A drain of false is the default written out, which says no more than leaving it out.
      const isBare = (flow: Frame): boolean =>
        (flow.deliveryCount ?? flow.linkCredit ?? flow.available ?? flow.properties) === undefined && !flow.drain;
      checkEach(flows, isBare, "a flow with the session's state alone");
    },
  },
  {
    id: "window/echo",
    section: "2.7.4",
    level: "SHOULD",
    rule: "A session's flow with echo set is answered with a flow.",
    async run(t) {
      const { session } = await t.link();
      await t.quiet();
      await session.flow({ echo: true })();
    },
  },
];
