// What a selector's operators do. Each takes its compiled operands, and gives the compiled whole.
import type { Filterable } from "../filterable.js";
import { type Numeric, type Operator, calculate, compareNumbers, isNumeric, negate } from "./numbers.js";

/** A value for which selectors have no type, such as a binary or a list. It is not NULL, and equals nothing. */
export const OPAQUE = Symbol("opaque");

/** Undefined is NULL, and also the third truth value, unknown. */
export type Value = undefined | boolean | string | Numeric | typeof OPAQUE;
export type Evaluate = (message: Filterable) => Value;

/** A JMS selector, or the SQL of OASIS AMQP Filter Expressions. */
export type Language = "jms" | "sql";

/** Each tests the sign of a difference, which is NaN for values that have no order. */
export const COMPARISONS = new Map<string, (difference: number) => boolean>([
  ["=", (difference) => difference === 0],
  ["<>", (difference) => difference !== 0],
  ["!=", (difference) => difference !== 0],
  ["<", (difference) => difference < 0],
  ["<=", (difference) => difference <= 0],
  [">", (difference) => difference > 0],
  [">=", (difference) => difference >= 0],
]);

export function isOrdering(operator: string): boolean {
  return operator !== "=" && operator !== "<>" && operator !== "!=";
}

/** What comparing values of unlike types gives. */
function mismatch(language: Language): false | undefined {
  return language === "jms" ? false : undefined;
}

/** OR is decided by a true operand, and AND by a false one. */
export function junction(decisive: boolean, operands: readonly Evaluate[]): Evaluate {
  return (message) => {
    let result: boolean | undefined = !decisive;
    for (const operand of operands) {
      const value = operand(message);
      if (value === decisive) return decisive;
      if (typeof value !== "boolean") result = undefined;
    }
    return result;
  };
}

export function not(operand: Evaluate): Evaluate {
  return (message) => {
    const value = operand(message);
    return typeof value === "boolean" ? !value : undefined;
  };
}

function comparator(operator: string, language: Language): (a: Value, b: Value) => boolean | undefined {
  const holds = COMPARISONS.get(operator)!;
  const orders = isOrdering(operator);
  const unlike = mismatch(language);
  return (a, b) => {
    if (a === undefined || b === undefined) return undefined;
    if (isNumeric(a)) return isNumeric(b) ? holds(compareNumbers(a, b)) : unlike;
    if (typeof a !== typeof b || a === OPAQUE) return unlike;
    if (!orders) return holds(a === b ? 0 : NaN);
    if (language === "jms" || typeof a !== "string") return unlike;
    return holds(a === b ? 0 : a < (b as string) ? -1 : 1);
  };
}

export function comparison(operator: string, left: Evaluate, right: Evaluate, language: Language): Evaluate {
  const compare = comparator(operator, language);
  return (message) => compare(left(message), right(message));
}

/** NOT BETWEEN is "below or above", which for unlike types is not the opposite of BETWEEN. */
export function between(
  negated: boolean,
  operand: Evaluate,
  low: Evaluate,
  high: Evaluate,
  language: Language,
): Evaluate {
  const withLow = comparator(negated ? "<" : ">=", language);
  const withHigh = comparator(negated ? ">" : "<=", language);
  return (message) => {
    // Evaluated once: twice would double the work at each level of nesting.
    const value = operand(message);
    const first = withLow(value, low(message));
    if (first === negated) return negated;
    const second = withHigh(value, high(message));
    return second === negated ? negated : first === undefined ? undefined : second;
  };
}

export function among(operand: Evaluate, choices: readonly Value[]): Evaluate {
  const numbers = choices.filter(isNumeric);
  const others = new Set(choices);
  return (message) => {
    const value = operand(message);
    if (value === undefined) return undefined;
    if (!isNumeric(value)) return others.has(value);
    for (const number of numbers) if (compareNumbers(value, number) === 0) return true;
    return false;
  };
}

export function like(operand: Evaluate, fits: (text: string) => boolean, language: Language): Evaluate {
  const unlike = mismatch(language);
  return (message) => {
    const value = operand(message);
    return typeof value === "string" ? fits(value) : value === undefined ? undefined : unlike;
  };
}

export function isNull(operand: Evaluate): Evaluate {
  return (message) => operand(message) === undefined;
}

export function signed(negative: boolean, operand: Evaluate): Evaluate {
  return (message) => {
    const value = operand(message);
    return !isNumeric(value) ? undefined : negative ? negate(value) : value;
  };
}

export interface Step {
  readonly operator: Operator;
  readonly operand: Evaluate;
}

/** A loop from left to right, so that a long sum needs no deep stack. */
export function arithmetic(first: Evaluate, steps: readonly Step[]): Evaluate {
  return (message) => {
    let result = first(message);
    for (const { operator, operand } of steps) {
      const value = operand(message);
      if (!isNumeric(result) || !isNumeric(value)) return undefined;
      result = calculate(operator, result, value);
    }
    return result;
  };
}
