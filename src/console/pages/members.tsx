import type { VNode } from "preact";
import { type Member, type Overview, type Scope, get } from "../api.js";
import { duration, size } from "../format.js";
import { useLive } from "../live.js";
import { ALARMS } from "../parts/alarms.js";
import { Heading, Trouble } from "../parts/layout.js";
import { type Column, Count, Rows, Unknown } from "../parts/table.js";

const REPLICATION_MS = 10_000;

function Health({ member: { reachable, running, alarms, partitions } }: { member: Member }): VNode {
  if (!reachable) return <span class="badge bad">{running ? "Does not answer" : "Down"}</span>;
  const troubles = [
    ...(alarms ?? []).map((alarm) => ALARMS[alarm]),
    ...(partitions ?? []).map((name) => `cannot reach ${name}`),
  ];
  if (troubles.length === 0) return <span class="badge good">Running</span>;
  return (
    <div class="badges">
      {troubles.map((trouble) => (
        <span key={trouble} class="badge bad">
          {trouble}
        </span>
      ))}
    </div>
  );
}

function columnsFor({ isCluster }: Scope): Column<Member>[] {
  return [
    {
      title: "Member",
      cell: ({ name, self, owns_queues: ownsQueues }) => (
        <div class="badges">
          <b>{name}</b>
          {isCluster && self && <span class="badge">This one</span>}
          {!ownsQueues && <span class="badge">Takes no queues</span>}
        </div>
      ),
    },
    { title: "Status", cell: (member) => <Health member={member} /> },
    { title: "Address", minor: true, cell: ({ urls }) => urls.map((url) => <div key={url}>{url}</div>) },
    { title: "Version", minor: true, cell: ({ product_version: version }) => version ?? <Unknown /> },
    { title: "Queues", number: true, cell: ({ queues }) => <Count value={queues} /> },
    { title: "Connections", number: true, minor: true, cell: ({ connections }) => <Count value={connections} /> },
    { title: "Memory", number: true, minor: true, cell: ({ mem_used: used }) => (used ? size(used) : <Unknown />) },
    { title: "Up for", number: true, minor: true, cell: ({ uptime }) => (uptime ? duration(uptime) : <Unknown />) },
  ];
}

export function MembersPage({ scope }: { scope: Scope }): VNode {
  const { data, error } = useLive("", () => get<Member[]>("nodes"));
  return (
    <>
      <Heading title="Members" />
      <Trouble error={error} />
      {data && (
        <>
          <section class="card" aria-label="Members">
            <Rows rows={data} columns={columnsFor(scope)} keyOf={({ epoch }) => String(epoch)} />
          </section>
          {scope.isCluster ? (
            <Database />
          ) : (
            <p class="quiet">
              This broker runs alone. Brokers that are started with the same <code>--store postgres://…</code> form a
              cluster.
            </p>
          )}
        </>
      )}
    </>
  );
}

function Database(): VNode | null {
  const { data } = useLive("", () => get<Overview>("overview"), REPLICATION_MS);
  const synchronous = data?.cluster?.synchronous_replication ?? undefined;
  if (synchronous === undefined) return null;
  if (synchronous) return <p class="quiet">The database replicates synchronously.</p>;
  return (
    <p class="notice warn">
      <b>The database has no synchronous standby.</b> If it is lost, so are confirmed messages.
    </p>
  );
}
