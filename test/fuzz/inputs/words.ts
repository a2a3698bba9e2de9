// Few names, so that what one step makes another finds.
import type { Trial } from "../trial.js";

export const QUEUES = ["q1", "q2", "q3"];
export const EXCHANGES = ["e1", "e2", "amq.topic", "amq.fanout", "amq.headers"];
export const KEYS = [...QUEUES, "", "a", "a.b", "#", "*.b", "a.#.b"];

/** What the broker looks for in tables and maps, and what means something to a JavaScript object. */
export const NAMES = [
  ...["i", "s", "b", "0", "7", "__proto__", "constructor", "toString", "length", "type", "value", "then"],
  ...["x-match", "x-death", "x-delivery-count", "x-priority", "x-subject", "x-group-id", "x-message-id", "CC", "BCC"],
  ...["x-opt-delivery-time", "x-opt-delivery-delay", "x-opt-deaths", "x-routing-key", "x-cc", "alternate-exchange"],
  ...["priority", "linkwire:exclusive", "lifetime-policy", "supported-dist-modes", "paired"],
];

const TEXTS = [...KEYS, ...NAMES, "all", "any", "é", "\u{1f600}", "\0", "%", "&p:a", "\ufeffa", "a".repeat(255)];

export function text(trial: Trial): string {
  return trial.chance(0.02) ? trial.pick(TEXTS).repeat(trial.pick([30, 300])) : trial.pick(TEXTS);
}

export function distinctNames(trial: Trial, most: number): string[] {
  return [...new Set(trial.some(most, () => trial.pick(NAMES)))];
}

const QUEUE_ARGUMENTS = {
  "x-queue-type": ["classic", "quorum"],
  "x-message-ttl": [0, 1, 60_000],
  "x-expires": [1, 60_000],
  "x-max-length": [0, 1, 3],
  "x-max-length-bytes": [0, 100],
  "x-overflow": ["drop-head", "reject-publish", "reject-publish-dlx"],
  "x-max-priority": [0, 3, 255],
  "x-dead-letter-exchange": ["", ...EXCHANGES],
  "x-dead-letter-routing-key": KEYS,
  "x-delivery-limit": [-1, 0, 1],
  "x-single-active-consumer": [true],
  "x-deduplication-window-ms": [1, 60_000],
};

export function queueArguments(trial: Trial): [string, string | number | boolean][] {
  return Object.entries(QUEUE_ARGUMENTS)
    .filter(() => trial.chance(0.15))
    .map(([name, choices]) => [name, trial.pick<string | number | boolean>(choices)]);
}
