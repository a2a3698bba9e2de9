import type { Command } from "commander";
import { path, type Row } from "./api.js";
import { asJson, type Columns, defineCall, show } from "./verb.js";

/** RabbitMQ's nodes have neither `reachable` nor `alarms`. */
function stateOf({ running, reachable, alarms }: Row): string {
  if (reachable === false) return "no answer";
  if (Array.isArray(alarms) && alarms.length > 0) return `alarm: ${alarms.join(", ")}`;
  return running ? "running" : "down";
}

const COLUMNS: Columns = {
  NAME: "name",
  STATE: stateOf,
  QUEUES: "queues",
  CONNECTIONS: "connections",
  VERSION: "product_version",
  URL: ({ urls }) => (Array.isArray(urls) ? urls[0] : undefined) as unknown,
};

export function defineMembers(program: Command): void {
  const command = program.command("members").description("list the brokers of a cluster, and how each is doing");
  defineCall(command, "  linkwire members --url http://127.0.0.1:15673", [asJson()], async ({ api, flags }) =>
    show(await api.json("GET", path`nodes`), COLUMNS, flags),
  );
}
