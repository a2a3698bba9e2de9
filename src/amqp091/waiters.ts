import type { Link } from "../link/link.js";
import type { Scheduler, Task } from "../link/scheduler.js";

/** The links that wait for room that they share. The one that has waited longest is asked first. */
export class Waiters implements Task {
  readonly #scheduler: Scheduler;
  readonly #links = new Set<Link>();
  scheduled = false;

  constructor(scheduler: Scheduler) {
    this.#scheduler = scheduler;
  }

  add(link: Link): void {
    this.#links.add(link);
  }

  /** For a link that has had its turn, or has closed. */
  remove(link: Link): void {
    if (this.#links.size > 0) this.#links.delete(link);
  }

  wake(): void {
    if (this.#links.size > 0) this.#scheduler.defer(this);
  }

  run(): void {
    for (const link of this.#links) link.signal();
  }
}
