// A selector's numbers: an integer is a bigint, a float or double is a number, and a decimal is a BigNumber.
import { BigNumber } from "bignumber.js";

type Decimal = InstanceType<typeof BigNumber>;

/** A literal with more digits than a double holds. It keeps them for when it meets a decimal. */
export class LongLiteral {
  constructor(
    readonly nearest: number,
    readonly exact: Decimal,
  ) {}
}

export type Numeric = bigint | number | Decimal | LongLiteral;
export type Operator = "+" | "-" | "*" | "/" | "%";

// Results are held to these sizes so that the cost of an operation does not grow along a chain of them.
const INTEGER_LIMIT = 2n ** 128n;
const DECIMAL_DIGITS = 34;
/** Our own constructor, which an application's `BigNumber.config()` does not reach. The range is decimal128's. */
const Big = BigNumber.clone({
  RANGE: [-6176, 6144],
  DECIMAL_PLACES: 2 * DECIMAL_DIGITS + 2,
  ROUNDING_MODE: BigNumber.ROUND_HALF_EVEN,
});

export function isNumeric(value: unknown): value is Numeric {
  return typeof value === "bigint" || typeof value === "number" || typeof value === "object";
}

/** The value of a literal in Java's syntax, or undefined if it has none. */
export function parseNumber(text: string): Numeric | undefined {
  if (/^(?:0x.*|\d+l?)$/i.test(text)) {
    const digits = text.replace(/l$/i, "");
    if (/^0\d*[89]/.test(digits) || !Number.isFinite(Number(digits))) return undefined;
    return bounded(BigInt(/^0\d/.test(digits) ? `0o${digits}` : digits));
  }
  const numeral = text.replace(/[fd]$/i, "");
  const nearest = /f$/i.test(text) ? Math.fround(Number(numeral)) : Number(numeral);
  if (numeral !== text) return Number.isFinite(nearest) ? nearest : undefined;
  const exact = new Big(numeral).precision(DECIMAL_DIGITS);
  if (!exact.isFinite()) return undefined;
  return exact.isEqualTo(nearest) ? nearest : new LongLiteral(nearest, exact);
}

function bounded(integer: bigint): bigint | number {
  return -INTEGER_LIMIT < integer && integer < INTEGER_LIMIT ? integer : Number(integer);
}

function isDecimal(value: Numeric): value is Decimal {
  return typeof value === "object" && !(value instanceof LongLiteral);
}

function toDouble(value: Exclude<Numeric, Decimal>): number {
  return typeof value === "object" ? value.nearest : Number(value);
}

/** A double becomes the shortest numeral that reads as it, so that the literal 0.1 equals the decimal 0.1. */
export function toDecimal(value: Numeric): Decimal {
  return value instanceof LongLiteral ? value.exact : new Big(value);
}

/** Negative, zero or positive as `left` is below, at or above `right`. NaN if either is. */
export function compareNumbers(left: Numeric, right: Numeric): number {
  if (typeof left === "bigint" && typeof right === "bigint") return left < right ? -1 : left > right ? 1 : 0;
  if (isDecimal(left) || isDecimal(right)) return toDecimal(left).comparedTo(toDecimal(right)) ?? NaN;
  const a = toDouble(left);
  const b = toDouble(right);
  return a === b ? 0 : a - b;
}

export function negate(value: Numeric): Numeric {
  if (typeof value !== "object") return -value;
  return isDecimal(value) ? value.negated() : new LongLiteral(-value.nearest, value.exact.negated());
}

/** Undefined when an integer or a decimal is divided by zero. */
export function calculate(operator: Operator, left: Numeric, right: Numeric): Numeric | undefined {
  if (typeof left === "bigint" && typeof right === "bigint") return onIntegers(operator, left, right);
  if (!isDecimal(left) && !isDecimal(right)) return onDoubles(operator, toDouble(left), toDouble(right));
  return onDecimals(operator, toDecimal(left), toDecimal(right))?.precision(DECIMAL_DIGITS);
}

// prettier-ignore
function onIntegers(operator: Operator, a: bigint, b: bigint): Numeric | undefined {
  switch (operator) {
    case "+": return bounded(a + b);
    case "-": return bounded(a - b);
    case "*": return bounded(a * b);
    case "/": return b === 0n ? undefined : a / b;
    case "%": return b === 0n ? undefined : a % b;
  }
}

// prettier-ignore
function onDoubles(operator: Operator, a: number, b: number): number {
  switch (operator) {
    case "+": return a + b;
    case "-": return a - b;
    case "*": return a * b;
    case "/": return a / b;
    case "%": return a % b;
  }
}

// prettier-ignore
function onDecimals(operator: Operator, a: Decimal, b: Decimal): Decimal | undefined {
  switch (operator) {
    case "+": return add(a, b);
    case "-": return add(a, b.negated());
    case "*": return a.times(b);
    case "/": return b.isZero() ? undefined : divide(a, b);
    // As in the General Decimal Arithmetic, there is no remainder when the quotient has too many digits.
    case "%": return b.isZero() || (a.e ?? 0) - (b.e ?? 0) > DECIMAL_DIGITS ? undefined : a.modulo(b);
  }
}

/** A far smaller term can only sway the rounding. Moved nearer it does the same, with no long run of zeros to add. */
function add(a: Decimal, b: Decimal): Decimal {
  if (a.isZero() || b.isZero()) return a.plus(b);
  const gap = (a.e ?? 0) - (b.e ?? 0);
  const excess = Math.abs(gap) - 2 * DECIMAL_DIGITS;
  return excess <= 0 ? a.plus(b) : gap > 0 ? a.plus(shift(b, excess)) : b.plus(shift(a, excess));
}

/** BigNumber divides to a number of places, not of digits, so both are first brought to between 1 and 10. */
function divide(a: Decimal, b: Decimal): Decimal {
  const quotient = shift(a, -(a.e ?? 0)).dividedBy(shift(b, -(b.e ?? 0)));
  return shift(quotient, (a.e ?? 0) - (b.e ?? 0));
}

/** In two steps, because the whole power of ten may itself be out of range. */
function shift(value: Decimal, places: number): Decimal {
  const half = Math.trunc(places / 2);
  return value.shiftedBy(half).shiftedBy(places - half);
}
