import type { Dialect } from "./dialect.js";
import { jms } from "./jms.js";
import { rabbitmq, toExchange } from "./rabbitmq.js";

/** What Linkwire's broker calls itself in its open. A listening peer is just "Linkwire". */
export const BROKER_PRODUCT = "Linkwire Broker";

/** Names that the broker would read as another form of address. */
const NOT_BARE = /^\/|::/;

/** Linkwire's own broker: JMS for queues and topics, and RabbitMQ for exchanges, virtual hosts and management. */
export const linkwire: Dialect = {
  ...jms,
  name: "linkwire",
  title: "Linkwire's broker",
  recognises: ({ product }) => product === BROKER_PRODUCT,
  virtualHost: rabbitmq.virtualHost,

  queue: (name) => (NOT_BARE.test(name) ? rabbitmq : jms).queue(name),
  toExchange,
  fromExchange: toExchange,

  subjectPattern: { key: "subject-pattern", code: 0x0000468c_00000001n },
  matchProperties: rabbitmq.matchProperties,
  management: rabbitmq.management,
};
