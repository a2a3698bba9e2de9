import type { Decimal } from "./decimal.js";
import type { TypeName } from "./format-codes.js";

const BRAND = Symbol.for("linkwire.value");

/** The JavaScript value that a {@link Typed} of each AMQP type holds. */
export interface ScalarValues {
  byte: number;
  short: number;
  int: number;
  long: bigint;
  ubyte: number;
  ushort: number;
  uint: number;
  ulong: bigint;
  float: number;
  double: number;
  symbol: string;
  char: string;
  /** Milliseconds since the Unix epoch. */
  timestamp: bigint;
}

export type ScalarType = keyof ScalarValues;

/** Marks the values that carry their AMQP type, for every copy of the library that a program has loaded. */
export abstract class Branded {
  abstract readonly type: string;

  get [BRAND](): true {
    return true;
  }
}

/** A number, text or time together with its AMQP type, as made by `uint(5)` or read by the exact view. */
export class Typed<T extends ScalarType = ScalarType> extends Branded {
  constructor(
    readonly type: T,
    readonly value: ScalarValues[T],
  ) {
    super();
  }

  override toString(): string {
    return String(this.value);
  }
}

/** An AMQP uuid. Two are the same when their `value` is. */
export class Uuid extends Branded {
  readonly type = "uuid";

  /** @param value The 36-character form, in lower case. */
  constructor(readonly value: string) {
    super();
  }

  /** The 16 bytes, in network order. */
  toBytes(): Uint8Array {
    const digits = this.value.replaceAll("-", "");
    return Uint8Array.from({ length: 16 }, (_, index) => parseInt(digits.slice(2 * index, 2 * index + 2), 16));
  }

  override toString(): string {
    return this.value;
  }

  toJSON(): string {
    return this.value;
  }
}

/** A value with a descriptor that says what it stands for (section 1.1.2). */
export class Described<V = unknown> extends Branded {
  readonly type = "described";

  constructor(
    readonly descriptor: unknown,
    readonly value: V,
  ) {
    super();
  }
}

/** An AMQP array: elements of one type, which share their descriptors. */
export class AmqpArray extends Branded {
  readonly type = "array";

  /**
   * @param value The elements, as the exact view reads values of their type.
   * @param descriptors The descriptors of every element, outermost first.
   */
  constructor(
    readonly elementType: TypeName,
    readonly value: readonly unknown[],
    readonly descriptors: readonly unknown[],
  ) {
    super();
  }
}

export type AnyTyped = { [T in ScalarType]: Typed<T> }[ScalarType];

/** Every value that names its AMQP type in `type`. */
export type ExactValue = AnyTyped | Uuid | Decimal | Described | AmqpArray;

export function isExact(value: unknown): value is ExactValue {
  return typeof value === "object" && value !== null && BRAND in value;
}
