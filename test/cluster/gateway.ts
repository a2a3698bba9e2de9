// A cluster whose clients all come to the member that owns no queue.
import { ownersIn, startMembers } from "./members.js";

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
