// Part 4 from the other side: a client as the transaction controller.
import type { Case } from "../case.js";
import { type Composite, readComposite } from "../peer/composites.js";
import { ACCEPTED, type Delivery, type Receiver } from "../peer/links.js";
import { contentOf, large } from "../peer/messages.js";
import { check, checkEach, checkEqual } from "../peer/verdicts.js";
import type { ClientScene } from "../scene/client-scene.js";
import { LOCAL, within } from "./coordinator.js";
import { SMALL_FRAMES } from "./steps.js";

const TXN_ID = Buffer.from("the-transaction");

interface Observed {
  readonly control: Receiver;
  readonly declare: Delivery;
  readonly discharge: Delivery;
  readonly posted: Delivery;
  readonly retired: Delivery;
}

function bodyOf({ payload }: Delivery): Composite | undefined {
  const value = contentOf(payload, "amqp-value");
  return value && readComposite(value);
}

/** Plays the resource for one transaction, in which the client relays a message of several frames. */
async function observe(t: ClientScene): Promise<Observed> {
  const session = await t.begin({ ...SMALL_FRAMES, task: "transact" });
  const { connection } = session;
  const inlet = await t.attachSender(session);
  const outlet = await t.attachReceiver(session);
  outlet.grant(10);
  const retired = await inlet.send(large("1", 2000));

  // The control link may come on a session of its own.
  await connection.wire.until("a control link", () => connection.sessions[1] ?? session.links[2]);
  const control = await (session.links[2] ? session : await connection.begin()).nextReceiver();
  t.answer(control, {
    attach: { target: { kind: "coordinator", capabilities: [LOCAL, "amqp:multi-ssns-per-txn"] } },
  }).grant(10);
  const [declare] = (await control.receive(1)) as [Delivery];
  control.settle(declare, { kind: "declared", txnId: TXN_ID });
  const [posted] = (await outlet.receive(1)) as [Delivery];
  outlet.settle(posted, within(TXN_ID, ACCEPTED));
  return { control, declare, discharge: (await control.receive(2))[1]!, posted, retired };
}

const isOurs = (state: Composite | undefined): unknown =>
  state?.kind === "transactional-state" && state.txnId?.equals(TXN_ID);

export const CONTROLLER: readonly Case[] = [
  {
    id: "controller/commands-are-unsettled",
    section: "4.2",
    level: "MUST",
    covers: ["4.2#1"],
    only: "client",
    rule: "Neither a declare nor a discharge is sent settled.",
    async run(t) {
      checkEach((await observe(t)).control.all("transfer"), ({ settled }) => !settled, "an unsettled transfer");
    },
  },
  {
    id: "controller/allows-rejected",
    section: "4.2",
    level: "SHOULD",
    only: "client",
    rule: "A control link's source allows the outcome rejected.",
    async run(t) {
      const { source } = (await observe(t)).control.remote!;
      check(source?.outcomes?.includes("amqp:rejected:list"), "a source with amqp:rejected:list", source);
    },
  },
  {
    id: "controller/no-global-id",
    section: "4.5.2",
    level: "MUST",
    covers: ["4.5.2#2"],
    only: "client",
    rule: "A declare has no global-id unless the coordinator has distributed transactions.",
    async run(t) {
      checkEqual("the first command", bodyOf((await observe(t)).declare), { kind: "declare" });
    },
  },
  {
    id: "controller/posts-every-frame",
    section: "4.4.1",
    level: "MUST",
    covers: ["4.4.1#1", "4.4.1#2"],
    only: "client",
    rule: "Every frame of a posted message has a transactional-state with the txn-id.",
    async run(t) {
      checkEach((await observe(t)).posted.frames, ({ state }) => isOurs(state), "a transfer in the transaction");
    },
  },
  {
    id: "controller/retires-in-transaction",
    section: "4.4.2",
    level: "MUST",
    covers: ["4.4.2#1"],
    only: "client",
    rule: "An outcome in a transaction is sent before the discharge, in a transactional-state with that txn-id.",
    async run(t) {
      const state = (await observe(t)).retired.dispositions[0]?.state;
      check(isOurs(state) && state?.outcome?.kind === "accepted", "accepted, in the transaction", state);
    },
  },
  {
    id: "controller/discharges-its-id",
    section: "4.3",
    level: "MUST",
    only: "client",
    rule: "A commit is a discharge of the declared txn-id, without fail.",
    async run(t) {
      const body = bodyOf((await observe(t)).discharge);
      check(body?.kind === "discharge" && body.txnId?.equals(TXN_ID) && !body.fail, "a discharge of that id", body);
    },
  },
];
