import type { BrokerOptions } from "../../src/broker.js";
import type { Broker } from "./broker.js";
import type { Child } from "./child.js";
import { startLinkwire } from "./linkwire.js";
import { startPostgreSql } from "./postgresql.js";

/** As a broker it is its first member, except that `stop` ends everything. */
export interface LinkwireCluster extends Broker {
  readonly members: readonly Broker[];
  /** The members' and the database's. */
  readonly processes: readonly Child[];
}

/** One member for each set of options, on a PostgreSQL of their own that syncs each commit. */
export async function startLinkwireCluster(...eachMember: readonly BrokerOptions[]): Promise<LinkwireCluster> {
  const postgres = await startPostgreSql({ settings: { fsync: "on", synchronous_commit: "on" } });
  const members: Broker[] = [];
  const stop = async (): Promise<void> => {
    await Promise.all(members.map((member) => member.stop()));
    await postgres.stop();
  };
  try {
    for (const options of eachMember) members.push(await startLinkwire({ ...options, store: postgres.url }));
  } catch (error) {
    await stop();
    throw error;
  }
  const [first] = members as [Broker];
  return {
    ...first,
    members,
    get process() {
      return first.process;
    },
    get processes() {
      return [...members, postgres].map(({ process }) => process);
    },
    stop,
    [Symbol.asyncDispose]: stop,
  };
}
