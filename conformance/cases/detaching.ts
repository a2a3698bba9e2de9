// Sections 2.6.4 to 2.6.6: detaching and closing links, and link errors.
import type { Case } from "../case.js";
import type { Link, Sender } from "../peer/links.js";
import { labelled } from "../peer/messages.js";
import { SECOND } from "../peer/schema.js";
import { attempt, check, checkNone, skip } from "../peer/verdicts.js";
import type { Scene } from "../scene/scene.js";
import { attachAgain } from "./links.js";
import { OUR_ERROR } from "./steps.js";

const ERRANT_LINK = "amqp:session:errant-link";

/** A link that the target has detached with an error, and we have not. */
async function failedLink(t: Scene): Promise<Sender> {
  const sender = await t.sender();
  await sender.sendIn(labelled("1"), [{}, { deliveryId: 1 }]);
  const detach = await attempt(sender.detached());
  return detach?.error ? sender : skip("a change of delivery-id within a delivery is not a link error at the target");
}

export const DETACHING: readonly Case[] = [
  {
    id: "link/close-answered",
    section: "2.6.6",
    level: "MUST",
    covers: ["2.6.4#1"],
    rule: "A closing detach is answered with a closing detach.",
    async run(t) {
      const detach = await (await t.link()).detach();
      check(detach.closed, "a detach with closed set", detach);
    },
  },
  {
    id: "link/detach-answered",
    section: "2.6.4",
    level: "MUST",
    covers: ["2.6.4#1"],
    rule: "A detach that does not close is answered with a detach.",
    async run(t) {
      await (await t.link()).detach({ closed: false });
    },
  },
  {
    id: "link/detach-with-error-answered",
    section: "2.6.5",
    level: "MUST",
    covers: ["2.6.4#1"],
    rule: "A detach that carries an error is answered with a detach.",
    async run(t) {
      await (await t.link()).detach({ error: OUR_ERROR });
    },
  },
  {
    id: "link/detach-is-last",
    section: "2.6.4",
    level: "MUST",
    rule: "Nothing is sent on a link after its detach, though it had credit.",
    async run(t) {
      const receiver = await t.receiver();
      receiver.grant(5);
      const detach = await receiver.detach();
      await attempt(t.feed(labelled("1")));
      await t.quiet();
      checkNone(receiver.frames.slice(receiver.frames.indexOf(detach) + 1), "nothing after the detach");
    },
  },
  {
    id: "link/reattach",
    section: "2.6.4",
    level: "MUST",
    covers: ["2.7.3#5"],
    only: "server",
    rule: "A detached link can be attached again on its session, and the answer then has no unsettled deliveries.",
    async run(t) {
      const first = await t.link();
      await first.detach({ closed: false });
      const second = await attachAgain(t, first, first.session);
      // A peer that has let go of its end sees this as resuming, and then sends an empty map.
      checkNone(second.remote!.unsettled?.items ?? [], "no unsettled deliveries");
      await second.finish();
    },
  },
  {
    id: "link/input-after-error",
    section: "2.6.5",
    level: "MUST",
    covers: ["2.6.5#2", "2.6.5#3"],
    rule: "Input for a link that was detached with an error ends the session with errant-link.",
    async run(t) {
      const sender = await failedLink(t);
      sender.flow();
      const end = await sender.session.until(
        `an end with ${ERRANT_LINK}`,
        () => sender.session.remoteEnd,
        undefined,
        t.timeoutMs / 4,
      );
      check(end.error?.condition === ERRANT_LINK, `an end with ${ERRANT_LINK}`, end);
    },
  },
  {
    id: "link/reattach-after-error",
    section: "2.6.5",
    level: "MUST",
    covers: ["2.6.5#6"],
    only: "server",
    rule: "A link that was detached with an error, and not closed, cannot be reattached: that is errant-link.",
    async run(t) {
      const sender = await failedLink(t);
      // Once it is closed, its name is free for a new link.
      if (sender.remoteDetach!.closed) skip("the target closes the links that fail");
      sender.sendDetach({ closed: false });
      await attempt(attachAgain(t, sender, sender.session));
      const end = await sender.session.ended();
      check(end.error?.condition === ERRANT_LINK, `an end with ${ERRANT_LINK}`, end);
    },
  },
  {
    id: "link/resumes-after-error",
    section: "2.6.5",
    level: "MUST",
    covers: ["2.6.5#4", "2.6.5#5"],
    only: "client",
    rule: "A client that comes back to a link which was detached with an error resumes it, with an unsettled map.",
    async run(t) {
      // Its credit shows that the link is open. A detach before that could be taken for a refusal.
      const sender = await t.sender({ attach: { rcvSettleMode: SECOND } });
      await sender.detach({ closed: false, error: { kind: "error", condition: "amqp:link:detach-forced" } });
      const again = (): Link | undefined =>
        sender.session.links.find((link) => link !== sender && link.name === sender.name);
      const link = await attempt(sender.session.until("an attach", again));
      if (!link) skip("the client does not come back to a link that has failed");
      check(link.remote!.unsettled, "an unsettled map", link.remote);
    },
  },
];
