// Sections 2.6.7 to 2.6.10 and 2.7.4: a link's flow control.
import type { Case } from "../case.js";
import { distance } from "../peer/links.js";
import { labelled, numbered } from "../peer/messages.js";
import { check, checkEach, checkEqual } from "../peer/verdicts.js";
import { expectJust, LAST_SERIAL, received, receivedInPieces } from "./steps.js";
import { echoed } from "./windows.js";

export const CREDIT: readonly Case[] = [
  {
    id: "credit/none-at-first",
    section: "2.6.7",
    level: "MUST",
    covers: ["2.6.7#6"],
    rule: "A link starts with no credit, and nothing is sent until it has some.",
    async run(t) {
      const receiver = await t.receiver();
      await t.feed(labelled("1"));
      await t.quiet();
      await expectJust(t, receiver, 0);
      await receiver.next();
    },
  },
  {
    id: "credit/is-used-up",
    section: "2.6.7",
    level: "MUST",
    covers: ["2.6.7#4", "2.6.7#6"],
    rule: "Each message uses one credit, and the sender stops at zero.",
    async run(t) {
      const receiver = await t.receiver();
      await t.feed(...numbered(5));
      receiver.grant(2);
      await expectJust(t, receiver, 2);
    },
  },
  {
    id: "credit/counts-messages",
    section: "2.6.7",
    level: "MUST",
    covers: ["2.6.7#4"],
    rule: "A message in several frames uses one credit, and advances the delivery-count by one.",
    async run(t) {
      const [receiver] = await receivedInPieces(t);
      const { deliveryCount } = await echoed(t, receiver);
      checkEqual(
        "the advance of the delivery-count",
        distance(receiver.remote!.initialDeliveryCount ?? 0, deliveryCount ?? NaN),
        3,
      );
    },
  },
  {
    id: "credit/does-not-add-up",
    section: "2.6.7",
    level: "MUST",
    covers: ["2.6.7#1", "2.6.7#2"],
    rule: "A flow sets a limit, so the same flow twice gives no more credit than once.",
    async run(t) {
      const receiver = await t.receiver();
      receiver.grant(2);
      receiver.grant(2);
      await t.feed(...numbered(5));
      await expectJust(t, receiver, 2);
    },
  },
  {
    id: "credit/allows-for-messages-in-flight",
    section: "2.6.7",
    level: "MUST",
    covers: ["2.6.7#1", "2.6.7#2"],
    rule: "Credit counts from the flow's delivery-count, so messages that crossed the flow have used some.",
    async run(t) {
      const receiver = await t.receiver();
      const { deliveryCount } = receiver;
      await t.feed(...numbered(6));
      receiver.grant(2);
      await receiver.receive(2);
      receiver.flow({ deliveryCount, linkCredit: 3 });
      await expectJust(t, receiver, 3);
    },
  },
  {
    id: "credit/below-zero",
    section: "2.6.7",
    level: "MUST",
    covers: ["2.6.7#2", "2.6.7#6"],
    rule: "A limit that the sender has passed already leaves it with no credit.",
    async run(t) {
      const receiver = await t.receiver();
      const { deliveryCount } = receiver;
      await t.feed(...numbered(4));
      receiver.grant(2);
      await receiver.receive(2);
      receiver.flow({ deliveryCount, linkCredit: 1 });
      await expectJust(t, receiver, 2);
    },
  },
  {
    id: "credit/without-delivery-count",
    section: "2.6.7",
    level: "MUST",
    covers: ["2.6.7#3"],
    only: "server",
    rule: "Credit in a flow that was sent before the sender's attach counts from the initial-delivery-count.",
    async run(t) {
      await t.node("relays");
      const receiver = await (await t.begin()).nextReceiver();
      receiver.sendAttach(t.termini(receiver.role));
      receiver.grant(2);
      await receiver.answered();
      await t.feed(...numbered(4));
      await expectJust(t, receiver, 2);
    },
  },
  {
    id: "credit/taken-back",
    section: "2.6.10",
    level: "MUST",
    covers: ["2.6.7#1", "2.6.7#6"],
    rule: "Credit that is set back to zero stops the link.",
    async run(t) {
      const receiver = await t.receiver();
      receiver.grant(5);
      receiver.grant(0);
      await t.quiet();
      await t.feed(labelled("1"));
      await t.quiet();
      await expectJust(t, receiver, 0);
    },
  },
  {
    id: "credit/largest",
    section: "2.6.7",
    level: "MUST",
    covers: ["2.6.7#2"],
    rule: "Credit may be as large as serial numbers can compare, 2³¹ − 1.",
    async run(t) {
      const receiver = await t.receiver();
      receiver.grant(2 ** 31 - 1);
      await t.feed(...numbered(2));
      await receiver.receive(2);
    },
  },
  {
    id: "credit/drain-when-empty",
    section: "2.6.7",
    level: "MUST",
    covers: ["2.6.7#7"],
    rule: "A sender that is told to drain and has nothing advances its delivery-count to the limit, and says so.",
    async run(t) {
      const receiver = await t.receiver();
      await receiver.drain(5);
      checkEqual("the link-credit", receiver.all("flow").at(-1)?.linkCredit, 0);
    },
  },
  {
    id: "credit/drain-sends-first",
    section: "2.6.7",
    level: "MUST",
    covers: ["2.6.7#7"],
    only: "server",
    rule: "A sender that is told to drain sends what it has before it gives up the rest of the credit.",
    async run(t) {
      await t.node("stores");
      const receiver = await t.receiver();
      await t.feed(...numbered(2));
      await t.quiet();
      await receiver.drain(5);
      checkEqual("the number of messages", receiver.messages.length, 2);
    },
  },
  {
    id: "credit/drain-leaves-none",
    section: "2.6.7",
    level: "MUST",
    covers: ["2.6.7#6", "2.6.7#7"],
    rule: "After a drain the credit is gone, and new credit counts from the advanced delivery-count.",
    async run(t) {
      const receiver = await t.receiver();
      await receiver.drain(5);
      await t.feed(...numbered(3));
      await t.quiet();
      await expectJust(t, receiver, 0);
      receiver.grant(2);
      await expectJust(t, receiver, 2);
    },
  },
  {
    id: "credit/sender-reports-count",
    section: "2.7.4",
    level: "MUST",
    covers: ["2.7.4#5"],
    rule: "A sender's flow has its present delivery-count, and the credit that is left.",
    async run(t) {
      const [receiver] = await received(t, 2);
      const expected = [receiver.deliveryCount, 3];
      receiver.grant(3);
      const { deliveryCount, linkCredit } = await echoed(t, receiver);
      checkEqual("the delivery-count and link-credit", [deliveryCount, linkCredit], expected);
    },
  },
  {
    id: "credit/receiver-reports-count",
    section: "2.7.4",
    level: "MUST",
    covers: ["2.7.4#6"],
    rule: "A receiver's flow has the sender's initial-delivery-count, plus the messages received.",
    async run(t) {
      const sender = await t.sender({ attach: { initialDeliveryCount: 1000 } });
      for (const payload of numbered(2)) await sender.deliver(payload);
      checkEqual("the delivery-count", (await echoed(t, sender)).deliveryCount, 1002);
    },
  },
  {
    id: "credit/receiver-follows-count",
    section: "2.7.4",
    level: "MUST",
    covers: ["2.7.4#6"],
    rule: "A receiver takes over the delivery-count of the sender's flow.",
    async run(t) {
      const sender = await t.sender();
      sender.deliveryCount++;
      sender.flow();
      checkEqual("the delivery-count", (await echoed(t, sender)).deliveryCount, 1);
    },
  },
  {
    id: "credit/early-flow-has-no-count",
    section: "2.7.4",
    level: "MUST",
    covers: ["2.7.4#7"],
    only: "client",
    rule: "A receiver's flow has no delivery-count until it has the sender's attach.",
    async run(t) {
      const sender = await (await t.begin()).nextSender();
      await t.quiet();
      checkEach(sender.all("flow"), ({ deliveryCount }) => deliveryCount === undefined, "no delivery-count");
    },
  },
  {
    id: "credit/count-wraps",
    section: "2.6.7",
    level: "MUST",
    covers: ["2.7.4#6"],
    rule: "The delivery-count goes on from the largest number to zero.",
    async run(t) {
      const sender = await t.sender({ attach: { initialDeliveryCount: LAST_SERIAL - 1 } });
      for (const payload of numbered(4)) await sender.deliver(payload);
      await sender.finish();
    },
  },
  {
    id: "credit/available-stays-at-zero",
    section: "2.6.7",
    level: "MUST",
    covers: ["2.6.7#5"],
    rule: "Messages from a sender that had none available are taken, and do not push the count below zero.",
    async run(t) {
      const sender = await t.sender();
      sender.flow({ available: 0 });
      for (const payload of numbered(2)) await sender.deliver(payload);
      sender.flow({ echo: true });
      await t.quiet();
      checkEach(sender.all("flow"), ({ available }) => !available, "available to be zero or unset");
    },
  },
  {
    id: "credit/sender-echoes",
    section: "2.7.4",
    level: "SHOULD",
    rule: "A sender answers a flow that has echo set with its link's state.",
    async run(t) {
      await (await t.receiver()).flow({ echo: true })();
    },
  },
  {
    id: "credit/receiver-echoes",
    section: "2.7.4",
    level: "SHOULD",
    rule: "A receiver answers a flow that has echo set with its link's state.",
    async run(t) {
      const sender = await t.link();
      await t.quiet();
      await sender.flow({ echo: true })();
    },
  },
  {
    id: "credit/echo-is-not-echoed",
    section: "2.7.4",
    level: "SHOULD",
    rule: "The answer to an echo does not ask for one itself.",
    async run(t) {
      const flow = await echoed(t, await t.link());
      check(!flow.echo, "a flow without echo", flow);
    },
  },
];
