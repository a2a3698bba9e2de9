import { timestamp } from "../../codec/values.js";
import type { Dialect, Lack } from "./dialect.js";

/** The public cloud, the US government's and China's. Its open names no product. */
const HOSTS = /\.servicebus\.(windows\.net|usgovcloudapi\.net|chinacloudapi\.cn)$/;

const NO_EXCHANGES: Lack = { lacks: "use { queue } or { topic }" };
const NO_FILTERS: Lack = { lacks: "give the subscription a rule in Azure instead" };
const MANAGED: Lack = { lacks: "use Azure's portal or its administration API" };

/** Azure Service Bus, where every entity is made beforehand, and every subscription is durable and shared. */
export const azureServiceBus: Dialect = {
  name: "azure-service-bus",
  title: "Azure Service Bus",
  recognises: ({ host }) => HOSTS.test(host),
  virtualHost: (name) => name,

  queue: (address) => ({ terminus: { address } }),
  temporaryQueue: { lacks: "use a queue that was made beforehand" },
  toTopic: (address) => ({ terminus: { address } }),
  fromTopic: { lacks: "name one of its subscriptions, as in { topic, subscription }" },
  subscription: ({ topic, name, durable }) =>
    durable
      ? { terminus: { address: `${topic}/Subscriptions/${name}` } }
      : { lacks: "its subscriptions are all durable" },
  toExchange: NO_EXCHANGES,
  fromExchange: NO_EXCHANGES,
  unsubscribe: MANAGED,

  selector: NO_FILTERS,
  noLocal: NO_FILTERS,
  subjectPattern: NO_FILTERS,
  matchProperties: NO_FILTERS,
  browse: { lacks: "a link would lock the messages that it reads" },

  schedule: { at: (epochMs) => ({ "x-opt-scheduled-enqueue-time": timestamp(epochMs) }) },
  transactions: true,
  management: MANAGED,
};
