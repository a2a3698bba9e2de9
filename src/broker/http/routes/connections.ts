import type { Caller } from "../../../nodes/host/caller.js";
import type { Consumer } from "../../../nodes/queue/consumer.js";
import { Outlet } from "../../../nodes/queue/outlet.js";
import { withoutBrackets } from "../../../transport/url.js";
import type { Visit } from "../../access/connections.js";
import type { Call, Routes } from "../call.js";
import { toJson } from "../json.js";
import { type Fields, describe, listing } from "../listing.js";
import { Problem, found } from "../problem.js";

function nameOf({ client, id }: Visit): string {
  return `${client.remoteAddress} (${id})`;
}

function peerOf({ client }: Visit): { peer_host: string; peer_port: number } {
  const [, host = client.remoteAddress, port] = /^(.*):(\d+)$/.exec(client.remoteAddress) ?? [];
  return { peer_host: withoutBrackets(host), peer_port: Number(port) };
}

/** No limit is null. */
function creditOf({ link }: Outlet): number | null {
  return Number.isFinite(link.allowance) ? link.allowance : null;
}

const FIELDS: Fields<Visit> = {
  name: nameOf,
  vhost: ({ host }) => host.name,
  user: ({ client }) => client.user ?? null,
  protocol: ({ client }) => (client.protocol === "1.0" ? "AMQP 1-0" : "AMQP 0-9-1"),
  state: ({ host }) => (host.context.pressure.reason === undefined ? "running" : "blocking"),
  peer_host: (visit) => peerOf(visit).peer_host,
  peer_port: (visit) => peerOf(visit).peer_port,
  connected_at: ({ connectedAt }) => connectedAt,
  container_id: ({ client }) => client.containerId,
  client_properties: ({ client }) => toJson(client.properties),
  link_count: ({ caller }) => caller.links.size,
};

/** The role is the client's. */
function linksOf({ caller }: Visit): object[] {
  return [...caller.links].map((link) => {
    if (!(link instanceof Outlet)) return { role: "sender", ...link.status };
    const { options, queue, unsettled } = link;
    return { role: "receiver", name: options.name, queue: queue.name, credit: creditOf(link), unsettled };
  });
}

function maySee(call: Call, { client }: Visit): boolean {
  return client.user === call.user || call.is("monitoring");
}

export function visitsSeenBy(call: Call): Visit[] {
  return call.broker.connections.all().filter((visit) => maySee(call, visit));
}

/** The fields of a consumer. Only those who may see its connection are told where it is. */
export function consumerFields(call: Call): Fields<Consumer> {
  const visits = new Map<Caller, Visit>(visitsSeenBy(call).map((visit) => [visit.caller, visit]));
  return {
    consumer_tag: ({ options }) => options.name ?? "",
    queue: ({ queue }) => ({ name: queue.name, vhost: queue.home.name }),
    channel_details: ({ options }) => {
      const visit = visits.get(options.caller);
      return visit ? { connection_name: nameOf(visit), user: visit.client.user ?? null, ...peerOf(visit) } : {};
    },
    ack_required: ({ options }) => options.settled !== true,
    exclusive: ({ options }) => options.exclusive === true,
    active: ({ audience }) => audience !== undefined,
    filtered: ({ options }) => options.filter?.matches !== undefined,
    credit: creditOf,
    unsettled: ({ unsettled }) => unsettled,
  };
}

/** Another user's is as good as missing. */
function named(call: Call): Visit {
  const name = call.param("name");
  const visit = call.broker.connections.get(Number(/\((\d+)\)$/.exec(name)?.[1]));
  return found(visit && nameOf(visit) === name && maySee(call, visit) ? visit : undefined, "connection", name);
}

function listConsumers(call: Call): unknown {
  const consumers = call.hosts.flatMap((host) => {
    const sees = call.sight(host);
    return [...host.queues.values()].flatMap(({ name, kept }) =>
      kept && sees(name) ? [...kept.members.consumers] : [],
    );
  });
  return listing(call, consumers, consumerFields(call));
}

export const CONNECTIONS: Routes = {
  "GET /api/connections": (call) => listing(call, visitsSeenBy(call), FIELDS),
  "GET /api/vhosts/:vhost/connections": (call) => {
    const { host } = call;
    return listing(
      call,
      visitsSeenBy(call).filter((visit) => visit.host === host),
      FIELDS,
    );
  },
  "GET /api/connections/:name": (call) => describe(named(call), { ...FIELDS, links: linksOf }),
  "DELETE /api/connections/:name": (call) => {
    const visit = named(call);
    if (visit.client.user !== call.user && !call.is("administrator")) {
      throw new Problem(403, "only an administrator may close another user's connection");
    }
    call.broker.connections.putOut(
      (each) => each === visit,
      call.context.req.header("x-reason")?.slice(0, 100) ?? "closed through the management API",
    );
  },
  "GET /api/consumers": listConsumers,
  "GET /api/consumers/:vhost": listConsumers,
};
