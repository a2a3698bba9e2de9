/** Work that waits for the current call to finish. However often it is deferred meanwhile, it runs once. */
export interface Task {
  scheduled: boolean;
  run(): void;
}

/** A task that calls a function. */
export function task(run: () => void): Task {
  return { scheduled: false, run };
}

/**
 * Runs deferred work in order. It is what keeps a call from re-entering its caller, and what gathers many small
 * changes into one frame and many frames into one write.
 */
export class Scheduler {
  readonly #wake: () => void;
  readonly #onFault: (fault: unknown) => void;
  #tasks: Task[] = [];
  #awake = false;

  /** `wake` must lead to a later call of `run`. A task that throws is a bug, which goes to `onFault`. */
  constructor(wake: () => void, onFault: (fault: unknown) => void) {
    this.#wake = wake;
    this.#onFault = onFault;
  }

  defer(work: Task): void {
    if (work.scheduled) return;
    work.scheduled = true;
    this.#tasks.push(work);
    if (this.#awake) return;
    this.#awake = true;
    this.#wake();
  }

  /** Runs tasks, and the tasks that they defer, until none is left. */
  run(): void {
    while (this.#tasks.length > 0) {
      const batch = this.#tasks;
      this.#tasks = [];
      for (const work of batch) {
        work.scheduled = false;
        try {
          work.run();
        } catch (fault) {
          this.#onFault(fault);
        }
      }
    }
    this.#awake = false;
  }
}
