import type { VNode } from "preact";
import { type Overview, type Page, type QueueRow, type Scope, get } from "../api.js";
import { whole } from "../format.js";
import { useLive } from "../live.js";
import { Alarms } from "../parts/alarms.js";
import { Charts } from "../parts/charts.js";
import { Card, Empty, Figures, Heading, Trouble } from "../parts/layout.js";
import { Rows } from "../parts/table.js";
import { BY_STATUS, QUEUE_FIELDS, keyOfQueue, queueColumns } from "./queues.js";

const STALLED = `stalled=true&sort=${BY_STATUS}&sort_reverse=true`;

export function OverviewPage({ scope }: { scope: Scope }): VNode {
  const { data, error } = useLive("", () =>
    Promise.all([
      get<Overview>("overview"),
      get<Page<QueueRow>>(`queues?${STALLED}&page=1&page_size=6&columns=${QUEUE_FIELDS}`),
    ]),
  );
  return (
    <>
      <Heading title="Overview" />
      <Trouble error={error} />
      {data && <Summary overview={data[0]} stalled={data[1]} scope={scope} />}
    </>
  );
}

function Summary({ overview, stalled, scope }: { overview: Overview; stalled: Page<QueueRow>; scope: Scope }): VNode {
  const { object_totals: totals, queue_totals: depths } = overview;
  const more = stalled.total_count > stalled.items.length && (
    <a href={`#/queues?${STALLED}`}>All {whole(stalled.total_count)}</a>
  );
  return (
    <>
      <Alarms overview={overview} />
      <Figures
        figures={{
          Ready: depths.messages_ready,
          Unsettled: depths.messages_unacknowledged,
          Queues: totals.queues,
          Consumers: totals.consumers,
          Connections: totals.connections,
        }}
      />
      <Charts depths={depths} stats={overview.message_stats} />
      <Card title="Not moving" actions={more}>
        {stalled.items.length > 0 ? (
          <Rows rows={stalled.items} columns={queueColumns(scope)} keyOf={keyOfQueue} />
        ) : totals.queues > 0 ? (
          <Empty>Every queue is empty or being consumed.</Empty>
        ) : (
          <Empty>
            There are no queues yet. Send a message to one, or <a href="#/queues">add one</a>.
          </Empty>
        )}
      </Card>
    </>
  );
}
