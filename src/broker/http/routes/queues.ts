import * as v from "valibot";
import type { QueueDefinition } from "../../../nodes/host/definitions.js";
import type { QueueNode } from "../../../nodes/queue/queue-node.js";
import type { Call, Routes } from "../call.js";
import { flag, table, toJson } from "../json.js";
import { type Fields, columnsOf, describe, listing } from "../listing.js";
import { found } from "../problem.js";
import { messageStats } from "../rates.js";
import { consumerFields } from "./connections.js";

export const QUEUE = v.object({ durable: flag(true), auto_delete: flag(false), arguments: table });

export function queueDefinition(
  name: string,
  given: v.InferOutput<typeof QUEUE>,
  honoursPriorities: boolean,
): QueueDefinition {
  const { durable, auto_delete: autoDelete } = given;
  return { name, durable, autoDelete, exclusive: false, arguments: given.arguments, honoursPriorities };
}

export const DEFINING_FIELDS: Fields<QueueNode> = {
  name: ({ name }) => name,
  vhost: ({ home }) => home.name,
  durable: ({ definition }) => definition.durable,
  auto_delete: ({ definition }) => definition.autoDelete,
  arguments: ({ definition }) => toJson(definition.arguments),
};

function fieldsFor({ broker: { rates, policies } }: Call): Fields<QueueNode> {
  rates.watch();
  return {
    ...DEFINING_FIELDS,
    exclusive: ({ definition }) => definition.exclusive,
    type: ({ settings }) => settings.type,
    state: () => "running",
    policy: ({ policy }) => policy?.name ?? null,
    effective_policy_definition: ({ policy, home }) =>
      toJson((policy && policies.of(home.name).find(({ name }) => name === policy.name)?.definition) ?? {}),
    messages: (queue) => queue.messageCount + queue.unsettledCount,
    messages_ready: (queue) => queue.messageCount,
    messages_unacknowledged: (queue) => queue.unsettledCount,
    messages_scheduled: (queue) => queue.scheduledCount,
    message_bytes_ready: (queue) => queue.messageBytes,
    consumers: (queue) => queue.consumerCount,
    message_stats: (queue) => messageStats(queue.counts, rates.of(queue)),
    stall: (queue) => rates.stallOf(queue) ?? null,
  };
}

/** The path's queue, to look at. */
export function queueIn(call: Call): QueueNode {
  const name = call.param("name");
  call.demandSight("queue", name);
  return found(call.host.queues.get(name), "queue", name);
}

function list(call: Call): unknown {
  const fields = fieldsFor(call);
  const onlyStalled = call.query("stalled") === "true";
  const queues = call.hosts.flatMap((host) => {
    const sees = call.sight(host);
    return [...host.queues.values()].filter(
      (queue) => sees(queue.name) && (!onlyStalled || call.broker.rates.stallOf(queue)),
    );
  });
  return listing(call, queues, fields);
}

export const QUEUES: Routes = {
  "GET /api/queues": list,
  "GET /api/queues/:vhost": list,
  "GET /api/queues/:vhost/:name": (call) => {
    const fields: Fields<QueueNode> = {
      ...fieldsFor(call),
      consumer_details: ({ kept }) => {
        const ofConsumers = consumerFields(call);
        return [...(kept?.members.consumers ?? [])].map((consumer) => describe(consumer, ofConsumers));
      },
    };
    return describe(queueIn(call), fields, columnsOf(call, fields));
  },
  "PUT /api/queues/:vhost/:name": async (call) => {
    const { host, caller } = call;
    const name = call.param("name");
    const isNew = !host.queues.has(name);
    await host.agreeOnQueue(caller, queueDefinition(name, call.body(QUEUE), true));
    return call.made(isNew);
  },
  "DELETE /api/queues/:vhost/:name": async (call) => {
    const conditions = { ifEmpty: call.query("if-empty") === "true", ifUnused: call.query("if-unused") === "true" };
    await call.host.deleteQueue(call.caller, queueIn(call).name, conditions);
  },
  "DELETE /api/queues/:vhost/:name/contents": async (call) => {
    await call.host.purgeQueue(call.caller, call.param("name"));
  },
};
