import { AMQP_091_FORMATS } from "../amqp091/server.js";
import { randomId } from "../client/random-id.js";
import type { Runtime } from "../client/runtime.js";
import { Hosts } from "../nodes/host/hosts.js";
import type { Store } from "../nodes/store.js";
import { createMemoryStore } from "../store/memory.js";
import { mistake } from "./configuration/mistake.js";
import type { BrokerOptions } from "./configuration/options.js";
import type { Policies } from "./policies.js";

/** Opens the store, and the virtual hosts that it holds. */
export async function openHosts(
  { scheduler, logger }: Runtime,
  options: BrokerOptions,
  policies: Policies,
): Promise<Hosts> {
  const store = await openStore(options.store ?? "memory");
  try {
    return await Hosts.open({
      scheduler,
      store,
      formats: AMQP_091_FORMATS,
      policies,
      newId: randomId,
      limits: options.limits,
      log: (level, details, message) => logger?.[level](details, message),
    });
  } catch (error) {
    await store.close();
    throw error;
  }
}

async function openStore(place: string): Promise<Store> {
  if (place === "memory") return createMemoryStore();
  if (/^\w+:\/\//.test(place)) throw mistake(["store"], 'must be a folder or "memory", not a URL');
  const { openLmdbStore } = await import("../store/lmdb/open.js");
  return openLmdbStore(place);
}
