import type { WaitOptions } from "../waiting.js";

/** Options of `declareQueue`. */
export interface QueueOptions extends WaitOptions {
  /** Whether it outlives a restart of the broker. True by default, unless it is exclusive. */
  readonly durable?: boolean | undefined;
  /** Keeps it to this connection, and deletes it when the network connection ends. */
  readonly exclusive?: boolean | undefined;
  /** Deletes it when its last receiver has left. */
  readonly autoDelete?: boolean | undefined;
  /** The broker's own settings, such as `{ "x-queue-type": "quorum" }`. */
  readonly arguments?: Readonly<Record<string, unknown>> | undefined;
}
