// Sections 4.1 to 4.3 and 4.5: the control link.
import type { Case } from "../case.js";
import { encodeComposite, type Fields } from "../peer/composites.js";
import type { Delivery } from "../peer/links.js";
import { header, message, properties, section } from "../peer/messages.js";
import { amqp } from "../peer/values.js";
import { attempt, check, checkEqual, skip } from "../peer/verdicts.js";
import type { ServerScene } from "../scene/server-scene.js";
import { command, Controller, LOCAL, requestCoordinator } from "./coordinator.js";

const UNKNOWN_ID = "amqp:transaction:unknown-id";
const NO_SUCH_ID = Buffer.from("none");
const GLOBAL_ID = amqp.described(amqp.symbol("example:global-id"), amqp.binary(Buffer.of(1)));
const ACCEPTED_ONLY: Fields = { source: { kind: "source", outcomes: ["amqp:accepted:list"] } };

const control = async (t: ServerScene, attach?: Fields): Promise<Controller> =>
  Controller.on(t, await t.begin(), attach);

async function expectAnswer(
  controller: Controller,
  delivery: Delivery,
  kind: "rejected" | "detach",
  condition?: string,
): Promise<void> {
  const answer = await controller.answer(delivery);
  const isRight =
    answer.kind === kind && answer.error && (condition === undefined || answer.error.condition === condition);
  check(isRight, `${kind} with ${condition ?? "an error"}`, answer);
}

/** A global-id is the one way to make a declare fail. No transaction-error fits it, so any condition will do. */
const refusesGlobalId =
  (kind: "rejected" | "detach", attach?: Fields) =>
  async (t: ServerScene): Promise<void> => {
    const controller = await control(t, attach);
    if (controller.offers("amqp:distributed-transactions")) skip("the coordinator has distributed transactions");
    await expectAnswer(controller, await controller.link.send(command({ kind: "declare", globalId: GLOBAL_ID })), kind);
  };

export const DECLARING: readonly Case[] = [
  {
    id: "coordinator/offered-or-refused",
    section: "4.2",
    level: "MUST",
    covers: ["2.6.3#1", "0.2#10"],
    only: "server",
    rule: "An attach to the coordinator is answered with a coordinator, or refused as a link is: no target, then a detach.",
    async run(t) {
      const link = await requestCoordinator(t, await t.begin());
      await link.answered();
      if (link.remoteTerminus?.kind === "coordinator") return;
      checkEqual("the target", link.remoteTerminus, undefined);
      await link.detached();
    },
  },
  {
    id: "transaction/reports-capabilities",
    section: "4.5.1",
    level: "MUST",
    covers: ["2.6.3#3"],
    only: "server",
    rule: "A coordinator's attach has its real capabilities, and not whichever were asked for.",
    async run(t) {
      const controller = await control(t, {
        target: { kind: "coordinator", capabilities: [LOCAL, "example:unheard-of"] },
      });
      check(
        controller.offers(LOCAL) && !controller.offers("example:unheard-of"),
        `${LOCAL}, and not the unknown one`,
        controller.link.remoteTerminus,
      );
    },
  },
  {
    id: "transaction/declare",
    section: "4.2",
    level: "MUST",
    only: "server",
    rule: "A declare gets the outcome declared, with a txn-id of at most 32 bytes.",
    async run(t) {
      const txnId = await (await control(t)).declare();
      check(txnId.length <= 32, "at most 32 bytes", txnId);
    },
  },
  {
    id: "transaction/ids-differ",
    section: "4.5.7",
    level: "MUST",
    only: "server",
    rule: "A coordinator with multi-txns-per-ssn has several transactions live at once, each with an id of its own.",
    async run(t) {
      const controller = await control(t, {
        target: { kind: "coordinator", capabilities: [LOCAL, "amqp:multi-txns-per-ssn"] },
      });
      if (!controller.offers("amqp:multi-txns-per-ssn")) skip("the coordinator lacks multi-txns-per-ssn");
      const [one, two] = [await controller.declare(), await controller.declare()];
      check(!one.equals(two), "two different ids", [one, two]);
      for (const txnId of [one, two]) await controller.commit(txnId);
    },
  },
  {
    id: "transaction/declare-ignores-sections",
    section: "4.2",
    level: "SHOULD",
    only: "server",
    rule: "The other sections of a declare's message are ignored.",
    async run(t) {
      const { link } = await control(t);
      const payload = message(
        header({ priority: 9 }),
        properties({ subject: "x" }),
        section("amqp-value", encodeComposite({ kind: "declare" })),
      );
      checkEqual("the outcome", (await link.outcome(await link.send(payload)))?.kind, "declared");
    },
  },
  {
    id: "transaction/settled-declare",
    section: "4.2",
    level: "SHOULD",
    only: "server",
    rule: "A declare that is sent settled detaches the control link with illegal-state.",
    async run(t) {
      const { link } = await control(t);
      await link.send(command({ kind: "declare" }), { settled: true });
      await link.session.connection.failure("detach", "amqp:illegal-state");
    },
  },
  {
    id: "transaction/failed-declare-is-rejected",
    section: "4.2",
    level: "MUST",
    covers: ["4.2#2", "4.2#3"],
    only: "server",
    rule: "A declare that cannot be done, here one with a global-id, is rejected with an error where the source allows that.",
    run: refusesGlobalId("rejected"),
  },
  {
    id: "transaction/failed-declare-detaches",
    section: "4.2",
    level: "MUST",
    covers: ["4.2#2", "4.2#4"],
    only: "server",
    rule: "A declare that cannot be done detaches the control link with an error where the source has no rejected outcome.",
    run: refusesGlobalId("detach", ACCEPTED_ONLY),
  },
  {
    id: "transaction/commit-empty",
    section: "4.3",
    level: "MUST",
    only: "server",
    rule: "A discharge with fail left unset is accepted, also when the transaction did no work.",
    async run(t) {
      const controller = await control(t);
      await controller.link.accepted(await controller.discharge(await controller.declare(), undefined));
    },
  },
  {
    id: "transaction/rollback-succeeds",
    section: "4.3",
    level: "MUST",
    covers: ["4.3#4"],
    only: "server",
    rule: "A discharge with fail set is accepted.",
    async run(t) {
      const controller = await control(t);
      await controller.rollBack(await controller.declare());
    },
  },
  {
    id: "transaction/unknown-id-is-rejected",
    section: "4.3",
    level: "MUST",
    covers: ["4.3#1", "4.3#2"],
    only: "server",
    rule: "The discharge of an unknown id is rejected with unknown-id where the source allows that.",
    async run(t) {
      const controller = await control(t);
      await expectAnswer(controller, await controller.discharge(NO_SUCH_ID, false), "rejected", UNKNOWN_ID);
    },
  },
  {
    id: "transaction/unknown-id-detaches",
    section: "4.3",
    level: "MUST",
    covers: ["4.3#1", "4.3#3"],
    only: "server",
    rule: "The discharge of an unknown id detaches the control link with unknown-id where the source has no rejected outcome.",
    async run(t) {
      const controller = await control(t, ACCEPTED_ONLY);
      await expectAnswer(controller, await controller.discharge(NO_SUCH_ID, false), "detach", UNKNOWN_ID);
    },
  },
  {
    id: "transaction/discharged-once",
    section: "4.5.3",
    level: "MUST",
    covers: ["4.3#1"],
    only: "server",
    rule: "An id that was discharged is no longer in use, and cannot be committed.",
    async run(t) {
      const controller = await control(t);
      const txnId = await controller.declare();
      await controller.rollBack(txnId);
      await expectAnswer(controller, await controller.discharge(txnId, false), "rejected");
    },
  },
  {
    id: "transaction/ends-with-control-link",
    section: "4.1",
    level: "MUST",
    only: "server",
    rule: "A transaction whose control link was closed cannot be committed from another.",
    async run(t) {
      const first = await control(t);
      const txnId = await first.declare();
      await first.link.detach();
      const second = await Controller.on(t, first.link.session);
      const answer = await attempt(second.answer(await second.discharge(txnId, false)));
      check(answer?.error ?? first.link.session.connection.complaints[0], "an error", answer);
    },
  },
];
