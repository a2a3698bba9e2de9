import type { VNode } from "preact";
import { type Exchange, type Page, type Route, exchangeId, get, path, request } from "../api.js";
import { counted, exchangeTitle, objectIn, whole } from "../format.js";
import { useLive } from "../live.js";
import { Card, Empty, Field, Heading, Trouble } from "../parts/layout.js";
import { Publish } from "../parts/publish.js";
import { RouteTree, loadTree } from "../parts/route-tree.js";
import { Search } from "../parts/table.js";
import { setQuery } from "../place.js";

const REFRESH_MS = 5000;
const LISTED = 30;

export function RoutingPage({ query, vhosts }: { query: URLSearchParams; vhosts: readonly string[] }): VNode {
  const vhost = query.get("vhost") ?? vhosts[0] ?? "/";
  const where = path`exchanges/${vhost}?page=1&page_size=${LISTED}&sort=binding_count&sort_reverse=true&name=${query.get("name") ?? ""}`;
  const { data, error } = useLive(where, () => get<Page<Exchange>>(where), REFRESH_MS);
  const busiest = data?.items.find(({ name, binding_count: count }) => name !== "" && count > 0) ?? data?.items[0];
  const chosen = query.get("exchange") ?? (busiest && exchangeId(busiest.name));
  return (
    <>
      <Heading title="Routing">
        {vhosts.length > 1 && (
          <label class="tick">
            <span class="quiet">Virtual host</span>
            <select value={vhost} onChange={(event) => setQuery({ vhost: event.currentTarget.value, exchange: "" })}>
              {vhosts.map((name) => (
                <option key={name} value={name}>
                  {name}
                </option>
              ))}
            </select>
          </label>
        )}
      </Heading>
      <Trouble error={error} />
      <div class="beside">
        <section class="card" aria-label="Exchanges">
          <div class="card-head tools">
            <Search label="Find an exchange" query={query} />
          </div>
          <ul class="choices">
            {data?.items.map(({ name, type, binding_count: count }) => (
              <li key={name}>
                <button
                  type="button"
                  aria-pressed={exchangeId(name) === chosen}
                  onClick={() => setQuery({ exchange: exchangeId(name) })}
                >
                  <b>{exchangeTitle(name)}</b>
                  <small>
                    {type} · {counted(count, "binding")}
                  </small>
                </button>
              </li>
            ))}
          </ul>
          {data?.filtered_count === 0 && <Empty>No exchange matches.</Empty>}
          {data && data.filtered_count > LISTED && <Empty>and {whole(data.filtered_count - LISTED)} more</Empty>}
        </section>
        {chosen !== undefined && <Picture key={`${vhost} ${chosen}`} vhost={vhost} id={chosen} query={query} />}
      </div>
    </>
  );
}

function Picture({ vhost, id, query }: { vhost: string; id: string; query: URLSearchParams }): VNode {
  const exchange = id === exchangeId("") ? "" : id;
  const [key, headers] = [query.get("key") ?? "", query.get("headers") ?? ""];
  const load = async (): Promise<[Route | undefined, Awaited<ReturnType<typeof loadTree>>]> => {
    const asked = { routing_key: key, headers: objectIn("Headers", headers) };
    const route =
      key || headers ? await request<Route>("POST", path`exchanges/${vhost}/${id}/route`, asked) : undefined;
    return [route, await loadTree(vhost, exchange, route)];
  };
  const { data: [route, tree] = [], error } = useLive(JSON.stringify([key, headers]), load, REFRESH_MS);
  return (
    <Card
      title={`From ${exchangeTitle(exchange)}`}
      actions={<Publish vhost={vhost} exchange={exchange} routingKey={key} />}
    >
      <div class="trial">
        <Field label="Try a routing key">
          <input
            class="code"
            value={key}
            maxLength={255}
            placeholder="order.placed"
            onInput={(event) => setQuery({ key: event.currentTarget.value })}
          />
        </Field>
        <Field label="With headers">
          <input
            class="code"
            value={headers}
            placeholder='{"region": "north"}'
            onInput={(event) => setQuery({ headers: event.currentTarget.value })}
          />
        </Field>
        <p role="status" class={error || !route ? "quiet" : undefined}>
          {error?.message ?? verdictOf(route)}
        </p>
      </div>
      {tree && (
        <div class={route ? "picture tried" : "picture"}>
          <RouteTree vhost={vhost} node={tree} />
        </div>
      )}
      {tree?.branches.length === 0 && <Empty>Nothing is bound to this exchange.</Empty>}
    </Card>
  );
}

function verdictOf(route: Route | undefined): string {
  if (route === undefined) return "Type a key to see where a message would go. Nothing is sent.";
  const { queues } = route;
  if (queues.length === 0) return "No queue would get this message.";
  return `It would reach ${counted(queues.length, "queue")}: ${queues.slice(0, 5).join(", ")}${queues.length > 5 ? ", …" : "."}`;
}
