import type { Alarm } from "../timers.js";
import type { Backlog } from "./backlog.js";
import type { Queue } from "./queue.js";

/** Expires the messages at the front of a queue's lanes on time. Those behind expire when they are reached. */
export class Expiry {
  readonly #queue: Queue;
  readonly #backlog: Backlog;
  #alarm: Alarm | undefined = undefined;
  /** False once it is certain that no message in the queue has an expiry time. */
  possible = false;
  /** The front may have changed. Looking when it has not could read a page for nothing. */
  stale = true;

  constructor(queue: Queue, backlog: Backlog) {
    this.#queue = queue;
    this.#backlog = backlog;
  }

  check(now: number): void {
    const backlog = this.#backlog;
    if (backlog.ready + backlog.taken === 0) this.possible = false;
    if (!this.possible || !this.stale) return;
    const { head, lanes } = backlog;
    let found = true;
    for (const lane of lanes) {
      let entry = head.peekIn(lane);
      for (; entry?.hasExpired(now) === true; entry = head.peekIn(lane)) {
        backlog.take(entry);
        this.#queue.giveUp(entry, "expired");
      }
      if (entry === undefined) found &&= lane.ready === 0;
      else if (entry.expiresAt !== 0) this.#setAlarm(entry.expiresAt + 1);
    }
    this.stale = !found;
  }

  stop(): void {
    this.#alarm?.cancel();
  }

  #setAlarm(time: number): void {
    this.#alarm ??= this.#queue.context.timers.alarm(() => {
      this.stale = true;
      this.#queue.wake();
    });
    this.#alarm.setBy(time);
  }
}
