// Sections 3.3 to 3.5.2: what outcomes do to the messages of a node that stores them.
import { setTimeout as sleep } from "node:timers/promises";
import type { Case } from "../case.js";
import type { CompositeInit } from "../peer/composites.js";
import { lookUp } from "../peer/decode.js";
import { ACCEPTED, type Delivery, type Receiver, RELEASED } from "../peer/links.js";
import { contentOf, fieldsOf, header, labelled, labelOf, numbered, section } from "../peer/messages.js";
import { UNSETTLED } from "../peer/schema.js";
import { amqp } from "../peer/values.js";
import { attempt, check, checkEqual, skip } from "../peer/verdicts.js";
import type { Setup } from "../scene/scene.js";
import type { ServerScene } from "../scene/server-scene.js";
import { expectJust, labelsOf } from "./steps.js";

/** A message that is ours until we settle it. */
export async function acquire(
  t: ServerScene,
  setup: Setup = {},
  payload = labelled("1"),
): Promise<[Receiver, Delivery]> {
  await t.node("stores");
  const receiver = await t.receiver({ ...setup, attach: { sndSettleMode: UNSETTLED } });
  await t.feed(payload);
  const delivery = await receiver.next();
  return delivery.settled ? skip("the target sends only settled") : [receiver, delivery];
}

/** Checks that a new receiver gets just the messages with these labels. */
export async function expectAvailable(t: ServerScene, ...labels: string[]): Promise<void> {
  await t.watch();
  await t.expectArrivals(...labels);
}

async function afterOutcome(t: ServerScene, outcome: CompositeInit, payload?: Buffer): Promise<Buffer> {
  const [receiver, delivery] = await acquire(t, {}, payload);
  const { outcomes = [] } = receiver.remoteTerminus ?? {};
  if (outcomes.length > 0 && !outcomes.includes(`amqp:${outcome.kind}:list`))
    skip(`the source lacks the outcome ${outcome.kind}`);
  receiver.settle(delivery, outcome);
  return (await receiver.next()).payload;
}

const countOf = (payload: Buffer): number => fieldsOf(payload, "header").deliveryCount ?? 0;

async function browser(t: ServerScene): Promise<Receiver> {
  await t.node("stores");
  const receiver = await attempt(t.receiver({ terminus: { distributionMode: "copy" } }));
  return receiver?.remoteTerminus?.distributionMode === "copy"
    ? receiver
    : skip("the source has no distribution-mode copy");
}

export const QUEUES: readonly Case[] = [
  {
    id: "queue/acquired-is-exclusive",
    section: "3.3",
    level: "MUST",
    only: "server",
    rule: "A message that one link has acquired is not given to another.",
    async run(t) {
      await acquire(t);
      await expectAvailable(t);
    },
  },
  {
    id: "queue/accepted-is-gone",
    section: "3.5.2",
    level: "MUST",
    covers: ["3.5.2#1", "3.5.3#8"],
    only: "server",
    rule: "An accepted message is never sent again, also by a source that was told of no outcomes.",
    async run(t) {
      const [receiver, delivery] = await acquire(t, { terminus: { outcomes: undefined } });
      receiver.settle(delivery, ACCEPTED);
      await receiver.finish();
      await expectAvailable(t);
    },
  },
  {
    id: "queue/first-delivery-count",
    section: "3.2.1",
    level: "MUST",
    only: "server",
    rule: "A message's delivery-count is zero the first time.",
    async run(t) {
      checkEqual("the delivery-count", countOf((await acquire(t))[1].payload), 0);
    },
  },
  {
    id: "queue/released-is-not-counted",
    section: "3.4.4",
    level: "MUST",
    covers: ["3.4.4#1"],
    only: "server",
    rule: "A released message comes again, with its delivery-count unchanged.",
    async run(t) {
      checkEqual("the delivery-count", countOf(await afterOutcome(t, RELEASED)), 0);
    },
  },
  {
    id: "queue/failed-is-counted",
    section: "3.4.5",
    level: "MUST",
    covers: ["3.4.5#1"],
    only: "server",
    rule: "A message that is modified as failed comes again, with its delivery-count one higher.",
    async run(t) {
      checkEqual("the delivery-count", countOf(await afterOutcome(t, { kind: "modified", deliveryFailed: true })), 1);
    },
  },
  {
    id: "queue/modified-is-not-counted",
    section: "3.4.5",
    level: "MUST",
    only: "server",
    rule: "A message that is modified, and not as failed, comes again with its delivery-count unchanged.",
    async run(t) {
      checkEqual("the delivery-count", countOf(await afterOutcome(t, { kind: "modified", deliveryFailed: false })), 0);
    },
  },
  {
    id: "queue/undeliverable-here",
    section: "3.4.5",
    level: "MUST",
    covers: ["3.4.5#2"],
    only: "server",
    rule: "A message that is modified as undeliverable here never comes to that link again.",
    async run(t) {
      const [receiver, delivery] = await acquire(t);
      receiver.settle(delivery, { kind: "modified", undeliverableHere: true });
      receiver.grant(5);
      await expectJust(t, receiver, 1);
    },
  },
  {
    id: "queue/modified-annotations",
    section: "3.4.5",
    level: "MUST",
    covers: ["3.2.3#1"],
    only: "server",
    rule: "The annotations of a modified outcome replace those with the same keys, and join the others.",
    async run(t) {
      const [old, fresh] = [amqp.string("old"), amqp.string("new")];
      const payload = labelled("1", section("message-annotations", amqp.fields({ "x-opt-a": old, "x-opt-b": old })));
      const messageAnnotations = amqp.fields({ "x-opt-b": fresh, "x-opt-c": fresh });
      const map = contentOf(
        await afterOutcome(t, { kind: "modified", messageAnnotations }, payload),
        "message-annotations",
      );
      checkEqual(
        "annotations a, b and c",
        ["a", "b", "c"].map((key) => lookUp(map, `x-opt-${key}`)?.scalar),
        ["old", "new", "new"],
      );
    },
  },
  {
    id: "queue/first-acquirer",
    section: "3.2.1",
    level: "MUST",
    only: "server",
    rule: "A message that another link has acquired before does not say first-acquirer.",
    async run(t) {
      const [receiver, delivery] = await acquire(t, {}, labelled("1", header({ firstAcquirer: true })));
      receiver.settle(delivery, RELEASED);
      await receiver.finish();
      const { payload } = await (await t.receiver()).next();
      checkEqual("first-acquirer", fieldsOf(payload, "header").firstAcquirer ?? false, false);
    },
  },
  {
    id: "queue/default-outcome-at-close",
    section: "3.3",
    level: "MUST",
    only: "server",
    rule: "When a link is closed, its unsettled messages get the source's default-outcome.",
    async run(t) {
      const [receiver] = await acquire(t, { terminus: { defaultOutcome: RELEASED } });
      const { kind = "released" } = receiver.remoteTerminus?.defaultOutcome ?? {};
      await receiver.finish();
      await expectAvailable(t, ...(kind === "released" || kind === "modified" ? ["1"] : []));
    },
  },
  {
    id: "queue/default-outcome-at-settling",
    section: "3.5.3",
    level: "MUST",
    only: "server",
    rule: "A delivery that is settled with no outcome gets the source's default-outcome.",
    async run(t) {
      const [receiver, delivery] = await acquire(t, { terminus: { defaultOutcome: RELEASED } });
      const kind = receiver.remoteTerminus?.defaultOutcome?.kind ?? skip("the source names no default-outcome");
      receiver.settle(delivery, undefined);
      await expectAvailable(t, ...(kind === "released" || kind === "modified" ? ["1"] : []));
    },
  },
  {
    id: "queue/outcome-after-detach",
    section: "2.7.6",
    level: "MUST",
    covers: ["2.7.6#2"],
    only: "server",
    rule: "An outcome still applies to a delivery whose link is detached, but neither closed nor failed.",
    async run(t) {
      const [receiver, delivery] = await acquire(t);
      const detach = await receiver.detach({ closed: false });
      await t.watch();
      // A source may release a message of its own accord (section 3.4.4), and most do so here.
      const isOver = detach.closed || delivery.settled || (await attempt(t.arrivals(1, 500)));
      if (isOver) skip("the source gives up a link's deliveries when it is detached");
      receiver.settle(delivery, RELEASED);
      await t.expectArrivals("1");
    },
  },
  {
    id: "queue/expired-is-discarded",
    section: "3.2.1",
    level: "MUST",
    only: "server",
    rule: "A message that has outlived its ttl is not delivered.",
    async run(t) {
      await t.node("stores");
      await t.feed(labelled("expired", header({ ttl: 50 })), labelled("live"));
      await sleep(300);
      await expectAvailable(t, "live");
    },
  },
  {
    id: "queue/ttl-is-reduced",
    section: "3.2.1",
    level: "SHOULD",
    only: "server",
    rule: "A message is passed on with the ttl that it has left.",
    async run(t) {
      await t.node("stores");
      await t.feed(labelled("1", header({ ttl: 600_000 })));
      await t.quiet();
      const { ttl } = fieldsOf((await (await t.receiver()).next()).payload, "header");
      check(ttl !== undefined && ttl < 600_000, "a ttl below 600000", ttl);
    },
  },
  {
    id: "queue/priority-levels",
    section: "3.2.1",
    level: "MUST",
    covers: ["3.2.1#5", "3.2.1#6", "3.2.1#7", "3.2.1#8", "3.2.1#9", "3.2.1#10", "3.2.1#11", "3.2.1#12"],
    only: "server",
    rule: "A node with n priority levels groups the priorities as the standard lays down for n, or has no levels at all.",
    async run(t) {
      await t.node("stores");
      const priorities = Array.from({ length: 12 }, (_, index) => index);
      await t.feed(...priorities.map((priority) => labelled(String(priority), header({ priority }))));
      await t.quiet();
      const receiver = await t.receiver();
      receiver.grant(priorities.length);
      const order = labelsOf(await receiver.receive(priorities.length)).map(Number);
      // They were sent in rising order, so each level shows as a run of neighbours, if higher levels always go first.
      const isStrict = order.every(
        (priority, at) => priority === order[at - 1]! + 1 || order.slice(0, at).every((earlier) => earlier > priority),
      );
      if (!isStrict) skip("the node does not deliver strictly by priority, which is what would show its levels");
      const orderFor = (n: number): number[] => {
        const [lowest, highest] = n < 10 ? [5 - Math.ceil(n / 2), 4 + Math.floor(n / 2)] : [0, n - 1];
        const level = (priority: number): number => Math.min(Math.max(priority, lowest), highest);
        return priorities.toSorted((a, b) => level(b) - level(a));
      };
      check(
        priorities.some((index) => orderFor(index + 1).join() === order.join()),
        "the order of some number of levels",
        order,
      );
    },
  },
  {
    id: "queue/copy-is-sent-once",
    section: "3.5.2",
    level: "MUST",
    covers: ["3.5.2#1", "3.5.2#2"],
    only: "server",
    rule: "A link in distribution-mode copy gets each message once.",
    async run(t) {
      const receiver = await browser(t);
      await t.feed(...numbered(2));
      receiver.obliging = true;
      receiver.grant(1);
      await receiver.receive(1);
      receiver.grant(5);
      await expectJust(t, receiver, 2);
      checkEqual("the messages", receiver.messages.map(({ payload }) => labelOf(payload)).sort(), ["1", "2"]);
    },
  },
  {
    id: "queue/copy-leaves-message",
    section: "3.5.2",
    level: "MUST",
    only: "server",
    rule: "A message that was accepted on a link in distribution-mode copy is still there for others.",
    async run(t) {
      const receiver = await browser(t);
      await t.feed(labelled("1"));
      receiver.accept(await receiver.next());
      await receiver.finish();
      await expectAvailable(t, "1");
    },
  },
  {
    id: "queue/reports-distribution-mode",
    section: "3.5.3",
    level: "MUST",
    covers: ["2.6.3#3", "3.5.3#5"],
    only: "server",
    rule: "A source that can both move and copy says which it does.",
    async run(t) {
      await (await browser(t)).finish();
      const { remote } = await t.receiver();
      check(remote!.source?.distributionMode !== undefined, "a source with a distribution-mode", remote);
    },
  },
];
