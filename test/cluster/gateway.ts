// A cluster whose clients all come to the member that owns no queue.
import { decode } from "../../src/codec/standalone.js";
import { openPostgresStore } from "../../src/store/postgres/open.js";
import { startMembers } from "./members.js";

export async function startGateway(t, postgres, options = {}) {
  const members = await startMembers(
    t,
    postgres,
    { ...options, cluster: { name: "owner" } },
    { ...options, cluster: { name: "gateway", ownsQueues: false } },
  );
  const { url, port } = members[1];
  return { url, port, owners: () => ownersIn(members.store) };
}

/** The name of each queue's owner, by the name of the queue, as the database has it. */
async function ownersIn(url) {
  const store = await openPostgresStore(url, { log: () => {} });
  const { members, revisions } = await store.look(0).finally(() => store.close());
  const names = new Map(members.map(({ epoch, profile }) => [epoch, decode(profile).name]));
  const queues = revisions.filter(({ queue, value }) => queue && value);
  return Object.fromEntries(queues.map(({ key, queue }) => [JSON.parse(key)[1], names.get(queue.owner)]));
}
