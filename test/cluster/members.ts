// Clusters of brokers in this process, on a real PostgreSQL.
import { createBroker } from "linkwire/broker";
import { brokers, startBroker } from "../broker/start.js";
import { newSchema, startDatabase } from "./store-setup.js";

export const storeIn = (postgres) => `${postgres.url}?schema=${newSchema()}`;

/** One member for each set of options, in a cluster of their own. */
export async function startMembers(t, postgres, ...eachMember) {
  const store = storeIn(postgres);
  const members = [];
  for (const options of eachMember) members.push(await startBroker(t, { store, ...options }));
  return Object.assign(members, { store });
}

/**
 * From now on, a test's broker is a cluster. Its own links and calls are those of a member that owns queues, and its
 * URL is that of a member which owns none.
 */
export async function putClustersForBrokers(t, { owners = 1 } = {}) {
  const postgres = await startDatabase(t, { max_connections: 200 });
  const stores = new Map();
  brokers.create = async ({ store: folder, ...options }) => {
    if (folder === "memory") return createBroker(options);
    const store = stores.get(folder) ?? storeIn(postgres);
    if (folder !== undefined) stores.set(folder, store);
    const members = [];
    while (members.length < owners) members.push(await createBroker({ ...options, store }));
    const gateway = await createBroker({ ...options, store, cluster: { ownsQueues: false } });
    const closers = [gateway, ...members].map((member) => member.close.bind(member));
    const close = async (closeOptions) => {
      for (const closeMember of closers) await closeMember(closeOptions);
    };
    const { url, port } = gateway;
    return Object.defineProperties(members[0], { url: { value: url }, port: { value: port }, close: { value: close } });
  };
}
