import type { Target } from "./trial.js";

/** Each is loaded only by the process that runs it. */
export const TARGETS: Record<string, () => Promise<Target>> = {
  values: async () => (await import("./targets/codec.js")).values,
  messages: async () => (await import("./targets/codec.js")).messages,
  frames: async () => (await import("./targets/frames.js")).frames,
  sasl: async () => (await import("./targets/sasl.js")).sasl,
  "tables-0-9-1": async () => (await import("./targets/wire-0-9-1.js")).tables,
  "frames-0-9-1": async () => (await import("./targets/wire-0-9-1.js")).frames,
  selectors: async () => (await import("./targets/selectors.js")).selectors,
  listener: async () => (await import("./targets/listener.js")).listener,
  broker: async () => (await import("./targets/broker.js")).overAmqp10,
  "broker-0-9-1": async () => (await import("./targets/broker.js")).overAmqp091,
};
