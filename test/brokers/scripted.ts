import { connect } from "linkwire";
import { mockServer } from "../support/mock-peer.js";

export const ARTEMIS = {
  properties: { product: "apache-activemq-artemis" },
  offeredCapabilities: ["ANONYMOUS-RELAY", "SHARED-SUBS", "DELAYED_DELIVERY"],
};
export const RABBITMQ = { properties: { product: "RabbitMQ" }, offeredCapabilities: ["ANONYMOUS-RELAY"] };
export const NOT_FOUND = { condition: "amqp:not-found" };

/** A client that is connected to a scripted peer whose open has these fields. `next` plays the peer after a cut. */
export async function scripted(t, open = {}, options = {}) {
  const server = await mockServer(t);
  const next = async (fields = open) => {
    const peer = await server.accepted();
    await peer.answerOpen(fields);
    return peer;
  };
  const [connection, peer] = await Promise.all([
    connect(server.url, { reconnect: { minDelayMs: 1 }, ...options }),
    next(),
  ]);
  t.teardown(() => {
    server.close();
    return connection.close({ timeoutMs: 0 });
  });
  return { connection, peer, next };
}

/** Answers the attach that `opening` sends. Gives the handle and the peer's end. */
export async function opened(peer, opening, changes = {}) {
  const [handle, link] = await Promise.all([opening, peer.answerAttach(changes)]);
  if (link.theirs.role === "sender") link.flow(100);
  return [handle, link];
}

/** Plays RabbitMQ's management node. Each call of the result answers one request, and gives it. */
export async function managementNode(peer) {
  const links = [await peer.answerAttach(), await peer.answerAttach()];
  const [requests, replies] = ["sender", "receiver"].map((role) => links.find(({ theirs }) => theirs.role === role));
  requests.flow(100);
  await replies.credited();
  const answer = async (status, body = null) => {
    const { message } = await requests.delivery();
    replies.transfer({ correlationId: message.messageId, subject: String(status), body }, { settled: true });
    return message;
  };
  return Object.assign(answer, { requests, replies });
}
