import type { VNode } from "preact";
import { type Binding, type Consumer, type Queue, get, path, request } from "../api.js";
import { counted, exchangeTitle, size } from "../format.js";
import { useLive } from "../live.js";
import { Action } from "../parts/action.js";
import { Charts } from "../parts/charts.js";
import { Card, Empty, Facts, Figures, Heading, Trouble } from "../parts/layout.js";
import { Messages } from "../parts/messages.js";
import { Publish } from "../parts/publish.js";
import { Credit, STALLS } from "../parts/status.js";
import { type Column, Count, PagedRows } from "../parts/table.js";
import { toConnection, toExchange } from "../place.js";

const CONSUMER_COLUMNS: Column<Consumer>[] = [
  {
    title: "Connection",
    cell: ({ channel_details: { connection_name: name }, active, filtered }) => (
      <>
        {name ? <a href={toConnection(name)}>{name}</a> : <span class="quiet">Not shown</span>}{" "}
        {!active && <span class="badge">Standing by</span>} {filtered && <span class="badge">Has a filter</span>}
      </>
    ),
  },
  { title: "Name", minor: true, cell: ({ consumer_tag: tag }) => tag },
  { title: "User", minor: true, cell: ({ channel_details: { user } }) => user },
  { title: "Credit", number: true, cell: ({ credit }) => <Credit credit={credit} /> },
  { title: "Unsettled", number: true, cell: ({ unsettled }) => <Count value={unsettled} /> },
];

export function QueuePage({ vhost, name }: { vhost: string; name: string }): VNode {
  const base = path`queues/${vhost}/${name}`;
  const { data: queue, error } = useLive(base, () => get<Queue>(base));
  const purge = async (): Promise<string> => {
    await request("DELETE", `${base}/contents`);
    return "Purged.";
  };
  const remove = async (): Promise<string> => {
    await request("DELETE", base);
    location.hash = "#/queues";
    return "The queue has been deleted.";
  };
  return (
    <>
      <Heading title={name} back={["Queues", "#/queues"]}>
        {queue && (
          <>
            <Publish vhost={vhost} queue={name} />
            <Action label="Purge" title={`Purge ${name}?`} kind="danger" act={purge}>
              <p>
                This discards {counted(queue.messages_ready, "ready message")} for good. Those that consumers hold, or
                that are scheduled, stay.
              </p>
            </Action>
            <Action label="Delete" title={`Delete ${name}?`} kind="danger" act={remove}>
              <p>
                This discards the queue and{" "}
                {counted(queue.messages_ready + queue.messages_unacknowledged + queue.messages_scheduled, "message")}{" "}
                for good, and detaches {counted(queue.consumers, "consumer")}.
              </p>
            </Action>
          </>
        )}
      </Heading>
      <Trouble error={error} />
      {queue && <Details queue={queue} />}
    </>
  );
}

function Details({ queue }: { queue: Queue }): VNode {
  const stall = queue.stall && STALLS[queue.stall];
  const byPolicy = Object.entries(queue.effective_policy_definition).map(
    ([key, value]) => [`policy: ${key}`, value] as const,
  );
  const kinds = [
    queue.durable ? "Durable" : "Transient",
    queue.exclusive && "exclusive",
    queue.auto_delete && "auto-delete",
  ];
  return (
    <>
      {stall && (
        <p class={`notice ${stall.tone}`}>
          <b>{stall.label}.</b> {stall.advice}
        </p>
      )}
      <Figures
        figures={{
          Ready: queue.messages_ready,
          Unsettled: queue.messages_unacknowledged,
          Scheduled: queue.messages_scheduled,
          Consumers: queue.consumers,
        }}
      />
      <Charts depths={queue} stats={queue.message_stats} />
      <Card title="Consumers">
        {queue.consumers > 0 ? (
          <PagedRows rows={queue.consumer_details} columns={CONSUMER_COLUMNS} />
        ) : (
          <Empty>Nobody is receiving from this queue.</Empty>
        )}
      </Card>
      <Messages queue={queue} />
      <div class="pair">
        <Bindings vhost={queue.vhost} name={queue.name} />
        <Card title="Settings">
          <Facts
            facts={{
              "Virtual host": queue.vhost,
              Kind: kinds.filter(Boolean).join(", "),
              "Ready bodies": size(queue.message_bytes_ready),
              ...queue.arguments,
              Policy: queue.policy ?? undefined,
              ...Object.fromEntries(byPolicy),
            }}
          />
        </Card>
      </div>
    </>
  );
}

function Bindings({ vhost, name }: { vhost: string; name: string }): VNode {
  const { data = [] } = useLive("", () => get<Binding[]>(path`queues/${vhost}/${name}/bindings`), 5000);
  const columns: Column<Binding>[] = [
    { title: "Exchange", cell: ({ source }) => <a href={toExchange(vhost, source)}>{exchangeTitle(source)}</a> },
    {
      title: "Matches",
      cell: (binding) => (
        <code>
          {binding.routing_key} {Object.keys(binding.arguments).length > 0 && JSON.stringify(binding.arguments)}
        </code>
      ),
    },
  ];
  return (
    <Card title="Bindings">
      <PagedRows rows={data} columns={columns} />
    </Card>
  );
}
