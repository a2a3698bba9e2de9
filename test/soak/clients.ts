// Sending and receiving the ledger's messages, over either protocol. Two in three are durable.
import amqplib from "amqplib";

export const times = (count, make) => Promise.all(Array.from({ length: count }, (_, index) => make(index)));

export const messageOf = ({ n, body }, fields = {}) => ({
  body,
  durable: n % 3 !== 0,
  priority: n % 11 === 0 ? 7 : 4,
  applicationProperties: { n, parity: n % 2 },
  ...fields,
});

export const numberOf = ({ message }) => message.applicationProperties.n;

export const note = (ledger, place, delivery) => ledger.arrive(place, numberOf(delivery), delivery.message.body);

export const note091 = (ledger, place, { properties, content }) => ledger.arrive(place, properties.headers.n, content);

/** Accepts what comes from the address, and enters it under `place`. */
export async function collect(ledger, connection, address, place, options = {}) {
  const receiver = await connection.openReceiver(address, options);
  void receiver.consume((delivery) => note(ledger, place, delivery));
  return receiver;
}

export function collect091(ledger, channel, queue, place = queue) {
  return channel.consume(queue, (message) => {
    note091(ledger, place, message);
    channel.ack(message);
  });
}

export async function openChannel(url) {
  const connection = await amqplib.connect(url, { noDelay: true });
  return { connection, channel: await connection.createConfirmChannel() };
}

/** Resolves at the confirm. */
export function publish(channel, exchange, key, { n, body }, options = {}) {
  const all = { persistent: n % 3 !== 0, headers: { n, parity: n % 2 }, ...options };
  return new Promise((resolve, reject) => {
    channel.publish(exchange, key, body, all, (error) => (error ? reject(error) : resolve(undefined)));
  });
}
