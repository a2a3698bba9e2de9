// What a 1.0 client asks of a broker's nodes: termini, filters and management requests.
import { amqp, type Encoded } from "../../../conformance/peer/values.js";
import type { Trial } from "../trial.js";
import { anyValue, composite, mapOf, payload, simpleValue } from "./amqp-1-0.js";
import { selector } from "./selector.js";
import { EXCHANGES, KEYS, QUEUES, queueArguments, text } from "./words.js";

const CAPABILITIES = ["queue", "topic", "shared", "global", "temporary-queue", "temporary-topic"];
const LIFETIMES = ["delete-on-close", "delete-on-no-links", "delete-on-no-messages", "delete-on-no-links-or-messages"];

export function address(trial: Trial): string {
  const [queue, exchange, key] = [QUEUES, EXCHANGES, KEYS].map((names) => trial.pick(names));
  return trial.pick([
    queue,
    queue,
    queue,
    exchange,
    `/queues/${queue}`,
    `/exchanges/${exchange}/${key}`,
    `${exchange}::${queue}`,
  ]);
}

function filter(trial: Trial): Encoded {
  const [descriptor, value] = trial.pick<[string, () => Encoded]>([
    ["apache.org:selector-filter:string", () => amqp.string(selector(trial))],
    ["amqp:sql-filter", () => amqp.string(selector(trial))],
    ["apache.org:legacy-amqp-direct-binding:string", () => amqp.string(trial.pick(KEYS))],
    ["apache.org:legacy-amqp-topic-binding:string", () => amqp.string(trial.pick(KEYS))],
    ["apache.org:legacy-amqp-headers-binding:map", () => mapOf(trial, amqp.string)],
    ["apache.org:no-local-filter:list", () => amqp.list([])],
    ["amqp:properties-filter", () => amqp.fields({ [trial.pick(["subject", "message-id"])]: simpleValue(trial) })],
    ["amqp:application-properties-filter", () => mapOf(trial, amqp.string)],
  ]);
  return amqp.described(amqp.symbol(descriptor), value());
}

/** The broker's end of a link. */
export function terminus(trial: Trial, kind: "source" | "target"): Encoded {
  const lifetime = () => amqp.fields({ "lifetime-policy": composite(trial, trial.pick(LIFETIMES)) });
  const node = trial.chance(0.1)
    ? { dynamic: true, address: undefined, dynamicNodeProperties: lifetime() }
    : { dynamic: false, address: kind === "target" && trial.chance(0.15) ? undefined : address(trial) };
  const capabilities = trial.chance(0.3) ? [trial.pick(CAPABILITIES), trial.pick(CAPABILITIES)] : undefined;
  const filters = trial.chance(0.3) ? mapOf(trial, amqp.symbol, () => filter(trial)) : undefined;
  return composite(trial, kind, { ...node, capabilities, filter: filters }, 0.2);
}

function encoded(trial: Trial, item): Encoded {
  if (trial.strays()) return anyValue(trial);
  if (typeof item === "string") return amqp.string(item);
  if (typeof item === "boolean") return amqp.boolean(item);
  if (typeof item === "number") return amqp.uint(item);
  return item.encoded
    ? item
    : amqp.map(
        Object.entries(item)
          .flat()
          .map((part) => encoded(trial, part)),
      );
}

export function managementRequest(trial: Trial): Buffer {
  const [queue, exchange, key] = [QUEUES, EXCHANGES, KEYS].map((names) =>
    trial.strays() ? text(trial) : trial.pick(names),
  );
  const [subject, to, body = {}] = trial.pick([
    [trial.pick(["GET", "DELETE"]), `/queues/${queue}`],
    ["PUT", `/queues/${queue}`, { exclusive: trial.chance(0.2), arguments: Object.fromEntries(queueArguments(trial)) }],
    ["DELETE", `/queues/${queue}/messages`],
    [trial.pick(["PUT", "DELETE"]), `/exchanges/${exchange}`, { type: trial.pick(["direct", "headers", text(trial)]) }],
    [
      "POST",
      "/bindings",
      { source: exchange, destination_queue: queue, binding_key: key, arguments: mapOf(trial, amqp.string) },
    ],
    ["GET", `/bindings?src=${exchange}&dstq=${queue}&key=${key}`],
    ["DELETE", `/bindings/src=${exchange};dstq=${queue};key=${key};args=`],
    ["GET", "/transactions"],
  ]);
  return payload(trial, { subject, to }, encoded(trial, body));
}
