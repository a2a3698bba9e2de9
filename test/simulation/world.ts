import { Random } from "./random.js";

/** The engine broke a rule. */
export class Violation extends Error {}

interface Event {
  readonly at: number;
  readonly action: () => void;
}

/** What the parts of one run share: chance, virtual time, the trace and the verdict. */
export class World {
  readonly random: Random;
  /** Latest first. */
  readonly #events: Event[] = [];
  readonly #trace: string[] | undefined;
  #failure: unknown = undefined;
  now = 0;
  /** No more faults are injected, and applications take whatever comes. */
  calm = false;
  /** How often each thing of interest happened, to show that the runs reach it. */
  readonly tally: Record<string, number> = {};

  constructor(seed: number, trace: string[] | undefined) {
    this.random = new Random(seed);
    this.#trace = trace;
  }

  after(delayMs: number, action: () => void): void {
    const at = this.now + delayMs;
    let index = this.#events.length;
    while (index > 0 && this.#events[index - 1].at <= at) index--;
    this.#events.splice(index, 0, { at, action });
  }

  within(maxDelayMs: number, action: () => void): void {
    this.after(this.random.between(0, maxDelayMs), action);
  }

  /** Repeats an action at random times until the calm. */
  meanwhile(meanMs: number, action: () => void): void {
    if (meanMs === Infinity) return;
    this.within(2 * meanMs, () => {
      if (this.calm) return;
      action();
      this.meanwhile(meanMs, action);
    });
  }

  runFor(durationMs: number): void {
    const until = this.now + durationMs;
    for (let budget = 500_000; (this.#events.at(-1)?.at ?? Infinity) <= until; budget--) {
      const { at, action } = this.#events.pop()!;
      this.now = at;
      action();
      this.check(budget > 0, "the engines are busy without end");
      if (this.#failure !== undefined) throw this.#failure;
    }
    this.now = until;
    if (this.#failure !== undefined) throw this.#failure;
  }

  /** Keeps the first failure for `runFor` to throw, since the engine would catch it here. */
  fail(failure: unknown): void {
    if (this.#failure !== undefined) return;
    this.#failure = failure;
    this.log("FAILED", () => String(failure));
  }

  check(holds: boolean, complaint: string): void {
    if (!holds) this.fail(new Violation(complaint));
  }

  count(what: string): void {
    this.tally[what] = (this.tally[what] ?? 0) + 1;
  }

  log(who: string, text: string | (() => string)): void {
    this.#trace?.push(`${String(this.now).padStart(6)} ${who.padEnd(10)} ${typeof text === "string" ? text : text()}`);
  }
}
