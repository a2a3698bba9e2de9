import { setTimeout as sleep } from "node:timers/promises";
import type { Broker } from "../peers/broker.js";
import { startLinkwire } from "../peers/linkwire.js";
import { measureBroker } from "./brokers.js";
import type { Run, Sample } from "./measure.js";
import type { BrokerWorkload } from "./workers/job.js";

const COLUMNS = "columns=name,vhost,node,state,stall,messages_ready,messages_unacknowledged,consumers,message_stats";

/** What the console's overview and its list of queues ask for, as if both were open, and a scrape of every queue. */
const EVERY_SECOND = [
  "/api/overview",
  `/api/queues?stalled=true&sort=stall,messages_ready&sort_reverse=true&page=1&page_size=6&${COLUMNS}`,
  `/api/queues?page=1&page_size=50&${COLUMNS}`,
  "/metrics/per-object",
];

/**
 * Measures on a new broker, after half a run of the same to warm it up. Two processes of one program can differ by more
 * than watching costs, and for as long as they live, so no round may share one with another.
 */
export async function measureAnew(run: Run, workload: BrokerWorkload, around: typeof whileWatched): Promise<Sample> {
  await using broker = await startLinkwire();
  return await around(broker, async () => {
    await measureBroker({ ...run, broker, durationMs: run.durationMs / 2 }, workload);
    return measureBroker({ ...run, broker }, workload);
  });
}

/** Looks at Linkwire's broker for as long as `measure` takes. */
export async function whileWatched<T>(broker: Broker, measure: () => Promise<T>): Promise<T> {
  const { httpUrl, username, password } = broker as Broker & { readonly httpUrl: string };
  const headers = { authorization: `Basic ${btoa(`${username}:${password}`)}` };
  const look = async (): Promise<void> => {
    for (const path of EVERY_SECOND) {
      const response = await fetch(httpUrl + path, { headers });
      const body = await response.text();
      if (!response.ok) throw new Error(`GET ${path} gave ${response.status}: ${body}`);
    }
  };
  // The first request loads the API, which happens once in a broker's life.
  await look();
  let measuring = true;
  const watch = async (): Promise<void> => {
    while (measuring) await Promise.all([look(), sleep(1000)]);
  };
  const [result] = await Promise.all([measure().finally(() => (measuring = false)), watch()]);
  return result;
}
