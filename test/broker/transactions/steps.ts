// What the tests of local and of two-phase transactions share.
import { randomUUID } from "node:crypto";
import { described, symbol } from "linkwire";
import { bodiesOf, connectTo, mockSession } from "../../support/scenario.js";
import { startBroker } from "../start.js";

export const full = (length) => ({ arguments: { "x-max-length": length, "x-overflow": "reject-publish" } });

export async function setUp(t, options = {}) {
  const broker = await startBroker(t, options);
  return { broker, connection: await connectTo(t, broker.url) };
}

export async function put(links, address, bodies, options?) {
  await using sender = await links.openSender(address);
  await sender.sendAll(
    bodies.map((body) => ({ body })),
    options,
  );
}

/** Takes this many, on a receiver that stays open and asks for no more. */
export async function take(links, address, count, options = {}) {
  const receiver = await links.openReceiver(address, { credit: "manual", ...options });
  receiver.addCredit(count);
  return receiver.receiveBatch({ max: count, waitMs: 10_000 });
}

/** Removes every message that a receiver can get now. */
export async function drain(links, address) {
  await using receiver = await links.openReceiver(address, { credit: "manual" });
  receiver.addCredit(100_000);
  await receiver.drain();
  const deliveries = await receiver.receiveBatch({ max: 100_000, waitMs: 0 });
  for (const delivery of deliveries) void delivery.accept();
  return deliveries;
}

export const contentsOf = async (links, address) => bodiesOf(await drain(links, address));

/** A scripted client with a control link. Its commands give the state that they are answered with. */
export async function controller(t, url, { capabilities = [], outcomes = undefined } = {}) {
  const mock = await mockSession(t, url, { containerId: randomUUID() });
  const terms = { target: { kind: "coordinator", capabilities }, source: { kind: "source", outcomes } };
  const control = await mock.attach("sender", undefined, terms);
  await control.credited();
  const order = (name, ...fields) => control.transfer({ body: described(symbol(`${name}:list`), fields) });
  const ask = async (name, ...fields) => (await control.disposition(order(name, ...fields))).state;
  return {
    mock,
    control,
    order,
    ask,
    declare: async (...fields) => (await ask("amqp:declare", ...fields)).txnId,
    discharge: (txnId, fail = false) => ask("amqp:discharge", txnId, fail),
    async sender(address) {
      const link = await mock.attach("sender", address);
      await link.credited();
      return link;
    },
    /** Gives the link and the id of its first delivery. */
    async receiveOne(address) {
      const link = await mock.attach("receiver", address);
      link.flow(1);
      return [link, (await link.delivery()).deliveryId];
    },
  };
}

export const within = (txnId, outcome?) => ({ kind: "transactional-state", txnId, outcome });
