import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "linkwire";
import { open, publishConfirmed, withChannel } from "./connections.js";
import { ROUTES, addressOf, bodyOf } from "./topology.js";

const WINDOW = 200;
const BURST = 3;

/** Sends each message once, until one fails. */
async function publish(load, client, routes, send) {
  let unconfirmed = 0;
  let failure;
  for (; !client.signal.aborted; await sleep(load.intervalMs)) {
    if (failure) throw failure;
    for (let left = BURST; left > 0 && unconfirmed < WINDOW; left--) {
      const route = routes[client.count % routes.length];
      const message = load.newMessage(client, route);
      unconfirmed++;
      send(route, message).then(
        () => {
          message.confirmedAt = performance.now();
          unconfirmed--;
        },
        (error) => (failure = error),
      );
    }
  }
}

export async function publish10(load, client, node) {
  await using connection = await open(node);
  const senders = {};
  for (const route of ROUTES) senders[route] = await connection.openSender(addressOf(route));
  await publish(load, client, ROUTES, (route, { id }) => senders[route].send({ body: bodyOf(id) }));
}

export function publish091(load, client, node) {
  return withChannel(node, (channel) =>
    publish(load, client, ROUTES, (route, { id }) => {
      const [exchange, key] = route === "fan" ? ["fan", ""] : ["", route];
      return publishConfirmed(channel, exchange, key, bodyOf(id));
    }),
  );
}

/** It knows one node, learns of the others from that, and after each break sends again what has no outcome. */
export async function roam(load, client, node) {
  await using connection = await connect(node.url, { reconnect: { maxDelayMs: 500 } });
  const sender = await connection.openSender(addressOf("fan"));
  const pending = new Set();
  void (async () => {
    for await (const { state } of sender.status()) if (state === "recovering") for (const each of pending) each.sends++;
  })();
  await publish(load, client, ["fan"], (_route, message) => {
    pending.add(message);
    return sender.send({ body: bodyOf(message.id) }).finally(() => pending.delete(message));
  });
}
