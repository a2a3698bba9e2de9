import type { VNode } from "preact";
import type { QueueRow, Stall } from "../api.js";

export const STALLS: Readonly<Record<Stall, { label: string; tone: string; advice: string }>> = {
  "no-consumers": {
    label: "No consumer",
    tone: "warn",
    advice: "Messages are waiting, and nobody is receiving from this queue.",
  },
  "no-credit": {
    label: "Stuck: no credit",
    tone: "bad",
    advice: "No consumer has credit for another message. Each must settle what it holds, or ask for more.",
  },
  "not-taken": {
    label: "Stuck: not taken",
    tone: "bad",
    advice:
      "Consumers have credit, but nothing leaves. Their filters may not match, a group's owner may be busy, or a client may have stopped reading.",
  },
  "no-owner": {
    label: "Owner away",
    tone: "bad",
    advice: "The member that keeps this queue does not answer. If it has died, another takes the queue over.",
  },
};

export const STARTING = { label: "Starting", tone: "warn", advice: "Its owner is reading it from the database." };

export function Status({ queue }: { queue: QueueRow }): VNode {
  const { stall, state, message_stats: stats, messages_ready: ready } = queue;
  if (stall !== null) return <span class={`badge ${STALLS[stall].tone}`}>{STALLS[stall].label}</span>;
  if (state !== "running") return <span class="badge warn">{STARTING.label}</span>;
  if (stats.deliver_get_details.rate > 0) return <span class="badge good">Flowing</span>;
  return <span class="badge">{ready > 0 ? "Waiting" : "Idle"}</span>;
}

export function Credit({ credit }: { credit: number | null }): VNode {
  if (credit === 0) return <span class="badge bad">No credit</span>;
  return <>{credit?.toLocaleString("en") ?? "No limit"}</>;
}
