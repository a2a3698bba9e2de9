import { addCounts, noCounts } from "../../../nodes/queue/counts.js";
import type { Call, Routes } from "../call.js";
import { Problem } from "../problem.js";
import { messageStats } from "../rates.js";
import { respondJson } from "../respond.js";
import { Totals } from "../totals.js";
import { visitsSeenBy } from "./connections.js";

function overview(call: Call): object {
  const { rates, options, containerId, hosts } = call.broker;
  const totals = new Totals();
  const perSecond = noCounts();
  let exchanges = 0;
  let stalled = 0;
  rates.watch();
  for (const host of call.hosts) {
    const sees = call.sight(host);
    if (call.is("monitoring")) addCounts(totals.counts, host.pastCounts);
    exchanges += [...host.distributors.keys()].filter(sees).length;
    for (const queue of host.queues.values()) {
      if (!sees(queue.name)) continue;
      totals.add(queue);
      addCounts(perSecond, rates.of(queue));
      if (rates.stallOf(queue) !== undefined) stalled++;
    }
  }
  const { queues, consumers } = totals;
  return {
    product_name: "Linkwire",
    product_version: options.properties?.["version"],
    cluster_name: containerId,
    object_totals: { queues, exchanges, consumers, connections: visitsSeenBy(call).length, stalled_queues: stalled },
    queue_totals: totals.depths,
    message_stats: messageStats(totals.counts, perSecond),
    alarm: hosts.pressure.reason ?? null,
  };
}

export const OVERVIEW: Routes = {
  "GET /api/overview": overview,
  "GET /api/whoami": (call) => ({
    name: call.user ?? null,
    tags: (["administrator", "monitoring", "impersonator"] as const).filter((role) => call.is(role)),
  }),
  "GET /api/health/checks/alarms": ({ broker, context }) => {
    const { reason, complaint } = broker.hosts.pressure;
    return reason ? respondJson(context, { status: "failed", reason: complaint }, 503) : { status: "ok" };
  },
  "POST /api/session": ({ broker, user, context }) => {
    // A session that could beget another would never end.
    const hasPassword = /^basic /i.test(context.req.header("authorization") ?? "");
    if (user === undefined || !hasPassword) throw new Problem(400, "a session begins with a name and a password");
    return { token: broker.logins.beginSession(user) };
  },
  "DELETE /api/session": ({ broker, context }) => broker.logins.endSession(context.req.header("authorization")),
};
