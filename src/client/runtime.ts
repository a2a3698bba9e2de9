import { afterIo, afterMicrotasks } from "#platform";
import { Writer } from "../codec/writer.js";
import { WriterPool } from "../engine/writer-pool.js";
import { Scheduler, task } from "../link/scheduler.js";

/** The part of a pino logger that Linkwire uses. */
export interface Logger {
  debug(details: object, message: string): void;
  info(details: object, message: string): void;
  warn(details: object, message: string): void;
  error(details: object, message: string): void;
}

const MESSAGE_SLAB_BYTES = 256 * 1024;
/** Promises and ticks can feed each other for ever, so after this many rounds timers and sockets get a turn. */
const ROUNDS_BETWEEN_IO = 64;

/** What the connections and links of one client, or one listener, share. */
export class Runtime {
  readonly logger: Logger | undefined;
  readonly scheduler: Scheduler;
  readonly frames = new WriterPool();
  readonly messages = new Writer(MESSAGE_SLAB_BYTES);
  readonly #runSoon = afterMicrotasks(() => this.scheduler.run());
  #rounds = 0;

  constructor(logger: Logger | undefined) {
    this.logger = logger;
    this.scheduler = new Scheduler(
      () => this.#wake(),
      (fault) => logger?.error({ err: fault }, "internal error"),
    );
  }

  /** Resolves once the work deferred so far has been done, and the frames that it made are with the transport. */
  flushed(): Promise<void> {
    return new Promise((resolve) => this.scheduler.defer(task(resolve)));
  }

  #wake(): void {
    if (++this.#rounds < ROUNDS_BETWEEN_IO) return this.#runSoon();
    this.#rounds = 0;
    afterIo(() => this.scheduler.run());
  }
}
