import { isDeepStrictEqual } from "node:util";
import { describe, printable } from "./describe.js";

/** The other side did not do what a script expected of it. */
export class Failure extends Error {
  readonly expected: string;
  readonly actual: string;

  constructor(expected: string, actual: string) {
    super(printable(`Expected ${expected}, but got ${actual}.`));
    this.expected = printable(expected);
    this.actual = printable(actual);
  }
}

/** The other side lacks an optional feature, which the message names. */
export class Skip extends Error {}

/** No case can run, or none can any more. */
export class Unusable extends Error {}

/** Ends a case as skipped, because the target lacks the optional feature that `reason` names. */
export function skip(reason: string): never {
  throw new Skip(reason);
}

/** Fails unless `holds`. `actual` is a phrase, or anything that was read from the wire. */
export function check(holds: unknown, expected: string, actual: unknown): asserts holds {
  if (!holds) throw new Failure(expected, typeof actual === "string" ? actual : describe(actual));
}

export function checkEqual(what: string, actual: unknown, expected: unknown): void {
  check(isDeepStrictEqual(actual, expected), `${what}: ${describe(expected)}`, describe(actual));
}

/** Fails with the first item of which `holds` is not true. */
export function checkEach<T>(items: readonly T[], holds: (item: T) => unknown, expected: string): void {
  for (const item of items) check(holds(item), expected, item);
}

export function checkNone(items: readonly unknown[], expected: string): void {
  checkEach(items, () => false, expected);
}

/** What `work` gives, or nothing if it fails. For finding out whether the other side does something optional. */
export async function attempt<T>(work: Promise<T>): Promise<T | undefined> {
  try {
    return await work;
  } catch (error) {
    if (error instanceof Failure) return undefined;
    throw error;
  }
}
