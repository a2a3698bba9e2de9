import type { VNode } from "preact";
import { type Connection, type Link, type Page, type Scope, get, path, request } from "../api.js";
import { counted, protocolTitle, time } from "../format.js";
import { useLive } from "../live.js";
import { Action } from "../parts/action.js";
import { LiveAlarms } from "../parts/alarms.js";
import { Card, Empty, Facts, Heading, Trouble } from "../parts/layout.js";
import { Credit } from "../parts/status.js";
import { type Column, Count, PagedRows, QueriedRows, Search, pageQuery } from "../parts/table.js";
import { toConnection, toQueue } from "../place.js";

export function ConnectionsPage({ query, scope }: { query: URLSearchParams; scope: Scope }): VNode {
  const { vhosts, isCluster } = scope;
  const where = `connections?${pageQuery(query, "name,node,vhost,user,protocol,connected_at,link_count")}`;
  const { data, error } = useLive(where, () => get<Page<Connection>>(where));
  const columns: (Column<Connection> | false)[] = [
    { title: "Connection", sort: "name", cell: ({ name }) => <a href={toConnection(name)}>{name}</a> },
    { title: "User", sort: "user", cell: ({ user }) => user ?? <span class="quiet">anonymous</span> },
    vhosts.length > 1 && { title: "Virtual host", sort: "vhost", minor: true, cell: ({ vhost }) => vhost },
    isCluster && { title: "Member", sort: "node", minor: true, cell: ({ node }) => node },
    { title: "Protocol", sort: "protocol", minor: true, cell: ({ protocol }) => protocolTitle(protocol) },
    { title: "Since", sort: "connected_at", minor: true, cell: ({ connected_at: at }) => time(at) },
    { title: "Links", sort: "link_count", number: true, cell: ({ link_count: count }) => <Count value={count} /> },
  ];
  return (
    <>
      <Heading title="Connections" />
      <Trouble error={error} />
      {isCluster && <LiveAlarms />}
      <section class="card" aria-label="Connections">
        <div class="card-head tools">
          <Search label="Find an address" query={query} />
          {data && <span class="quiet tally">{counted(data.filtered_count, "connection")}</span>}
        </div>
        {data?.filtered_count === 0 ? (
          <Empty>{data.total_count > 0 ? "No connection matches." : "No client is connected."}</Empty>
        ) : (
          data && <QueriedRows page={data} query={query} columns={columns} keyOf={({ name }) => name} />
        )}
      </section>
    </>
  );
}

export function ConnectionPage({ name, scope }: { name: string; scope: Scope }): VNode {
  const where = path`connections/${name}`;
  const { data, error } = useLive(where, () => get<Connection>(where));
  const close = async (): Promise<string> => {
    await request("DELETE", where);
    location.hash = "#/connections";
    return "The connection has been closed.";
  };
  return (
    <>
      <Heading title={name} back={["Connections", "#/connections"]}>
        {data && (
          <Action label="Close connection" title={`Close ${name}?`} kind="danger" act={close}>
            <p>
              The messages that it has not settled go back to their queues, and its exclusive queues are deleted. The
              client may reconnect.
            </p>
          </Action>
        )}
      </Heading>
      <Trouble error={error} />
      {data && <Details connection={data} scope={scope} />}
    </>
  );
}

function Details({ connection, scope }: { connection: Connection; scope: Scope }): VNode {
  const { vhost, links, client_properties: properties } = connection;
  const columns: Column<Link>[] = [
    {
      title: "Link",
      cell: ({ queue, address }) =>
        queue === undefined ? (
          <>
            Sends to <b>{address ?? "any address"}</b>
          </>
        ) : (
          <>
            Receives from <a href={toQueue(vhost, queue)}>{queue}</a>
          </>
        ),
    },
    { title: "Name", minor: true, cell: ({ name }) => name },
    { title: "Credit", number: true, cell: ({ credit }) => <Credit credit={credit} /> },
    { title: "Unsettled", number: true, cell: ({ unsettled }) => <Count value={unsettled} /> },
  ];
  const facts = {
    User: connection.user ?? "anonymous",
    "Virtual host": vhost,
    Member: scope.isCluster ? connection.node : undefined,
    Protocol: protocolTitle(connection.protocol),
    Container: connection.container_id,
    Since: time(connection.connected_at),
  };
  return (
    <>
      <Card title="Links">
        {links.length > 0 ? (
          <PagedRows rows={links} columns={columns} />
        ) : (
          <Empty>It has no links. Over 0-9-1, only consumers are links.</Empty>
        )}
      </Card>
      <div class="pair">
        <Card title="Connection">
          <Facts facts={facts} />
        </Card>
        <Card title="What the client says of itself">
          {Object.keys(properties).length > 0 ? <Facts theirs={properties} /> : <Empty>Nothing.</Empty>}
        </Card>
      </div>
    </>
  );
}
