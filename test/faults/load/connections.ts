// Connections that do not recover by themselves, so that a client knows of every break.
import amqplib from "amqplib";
import { connect } from "linkwire";

/** Between a client's tries. */
export const PAUSE_MS = 100;
export const PREFETCH = 100;

export const ignore = () => {};
export const open = (node, signal) => connect(node.url, { reconnect: false, signal });

export async function withChannel(node, work) {
  const connection = (await amqplib.connect(node.url, { noDelay: true })).on("error", ignore);
  try {
    return await work((await connection.createConfirmChannel()).on("error", ignore));
  } finally {
    connection.close().catch(ignore);
  }
}

export function publishConfirmed(channel, exchange, key, body) {
  return new Promise((resolve, reject) => {
    channel.publish(exchange, key, body, { persistent: true }, (error) => (error ? reject(error) : resolve()));
  });
}
