// The scripted peer's reader. It keeps each value's type and bytes, so that a case can look at either.
import { isUtf8 } from "node:buffer";
import type { Encoded } from "./values.js";

/** A value as it was read. An array's items have `encoded` without their shared constructor. */
export interface Value extends Encoded {
  /** The standard's name, or `described`. */
  readonly type: string;
  /** Of a scalar. Decimals and uuids stay bytes, and 64-bit integers are bigints. */
  readonly scalar?: boolean | number | bigint | string | Buffer;
  /** Of a list or an array; of a map, keys and values in turn; of a described value, its descriptor and itself. */
  readonly items: readonly Value[];
}

export class Malformed extends Error {}

/** Counted from the frame, so it is well above the 100 that Linkwire allows within one field, and may echo. */
const MAX_DEPTH = 200;
const MAX_ITEMS = 1_000_000;

type ReadScalar = (bytes: Buffer) => Value["scalar"];

const unsigned: ReadScalar = (bytes) => (bytes.length === 0 ? 0 : bytes.readUIntBE(0, bytes.length));
const signed: ReadScalar = (bytes) => bytes.readIntBE(0, bytes.length);
const unsignedLong: ReadScalar = (bytes) => BigInt(`0x0${bytes.toString("hex")}`);
const signedLong: ReadScalar = (bytes) => BigInt.asIntN(bytes.length * 8, BigInt(`0x${bytes.toString("hex")}`));
const opaque: ReadScalar = (bytes) => bytes;
const text: ReadScalar = (bytes) => {
  if (!isUtf8(bytes)) throw new Malformed("text that is not UTF-8");
  return bytes.toString();
};

/** Section 1.6. A type with no reader has items. */
const TYPES: readonly (readonly [name: string, codes: readonly number[], read?: ReadScalar])[] = [
  ["null", [0x40], () => undefined],
  ["boolean", [0x41], () => true],
  ["boolean", [0x42], () => false],
  ["boolean", [0x56], (bytes) => bytes[0] !== 0],
  ["ubyte", [0x50], unsigned],
  ["ushort", [0x60], unsigned],
  ["uint", [0x43, 0x52, 0x70], unsigned],
  ["ulong", [0x44, 0x53, 0x80], unsignedLong],
  ["byte", [0x51], signed],
  ["short", [0x61], signed],
  ["int", [0x54, 0x71], signed],
  ["long", [0x55, 0x81], signedLong],
  ["float", [0x72], (bytes) => bytes.readFloatBE()],
  ["double", [0x82], (bytes) => bytes.readDoubleBE()],
  ["decimal32", [0x74], opaque],
  ["decimal64", [0x84], opaque],
  ["decimal128", [0x94], opaque],
  ["char", [0x73], unsigned],
  ["timestamp", [0x83], signedLong],
  ["uuid", [0x98], opaque],
  ["binary", [0xa0, 0xb0], opaque],
  ["string", [0xa1, 0xb1], text],
  ["symbol", [0xa3, 0xb3], text],
  ["list", [0x45, 0xc0, 0xd0]],
  ["map", [0xc1, 0xd1]],
  ["array", [0xe0, 0xf0]],
];

const BY_CODE = new Map(TYPES.flatMap(([type, codes, read]) => codes.map((code) => [code, { type, read }] as const)));

/** By a format code's high four bits, from 4 to 9 (section 1.2). */
const FIXED_WIDTHS = [0, 1, 2, 4, 8, 16];

interface Constructor {
  readonly descriptors: readonly Value[];
  readonly code: number;
}

class Reader {
  position = 0;
  readonly #bytes: Buffer;
  readonly #depth: number;
  readonly #budget: { items: number };

  constructor(bytes: Buffer, depth = 0, budget = { items: MAX_ITEMS }) {
    if (depth > MAX_DEPTH) throw new Malformed(`values nested more than ${MAX_DEPTH} deep`);
    this.#bytes = bytes;
    this.#depth = depth;
    this.#budget = budget;
  }

  get done(): boolean {
    return this.position === this.#bytes.length;
  }

  value(shared?: Constructor): Value {
    if (--this.#budget.items < 0) throw new Malformed(`more than ${MAX_ITEMS} values`);
    const start = this.position;
    const { descriptors, code } = shared ?? this.#constructorOfValue();
    const bareStart = shared ? start : this.position - 1;
    const bare = { ...this.#content(code), encoded: this.#bytes.subarray(bareStart, this.position) };
    const encoded = this.#bytes.subarray(start, this.position);
    return descriptors.reduceRight((value, label) => ({ type: "described", items: [label, value], encoded }), bare);
  }

  #take(count: number): Buffer {
    if (count > this.#bytes.length - this.position) throw new Malformed("a value that runs past its end");
    return this.#bytes.subarray(this.position, (this.position += count));
  }

  #inner(bytes: Buffer): Reader {
    return new Reader(bytes, this.#depth + 1, this.#budget);
  }

  #constructorOfValue(): Constructor {
    const descriptors: Value[] = [];
    for (;;) {
      const code = this.#take(1)[0]!;
      if (code !== 0) return { descriptors, code };
      const reader = this.#inner(this.#bytes.subarray(this.position));
      if (descriptors.push(reader.value()) > MAX_DEPTH) throw new Malformed(`more than ${MAX_DEPTH} descriptors`);
      this.position += reader.position;
    }
  }

  #content(code: number): Omit<Value, "encoded"> {
    const { type, read } = BY_CODE.get(code) ?? {};
    if (type === undefined) throw new Malformed(`the unknown format code 0x${code.toString(16)}`);
    const width = code & 0x10 ? 4 : 1;
    const bytes = this.#take(FIXED_WIDTHS[(code >> 4) - 4] ?? this.#take(width).readUIntBE(0, width));
    if (read) return { type, scalar: read(bytes), items: [] };
    return { type, items: code === 0x45 ? [] : this.#inner(bytes).#items(type, width) };
  }

  #items(type: string, width: number): Value[] {
    const count = this.#take(width).readUIntBE(0, width);
    if (type === "map" && count % 2 === 1) throw new Malformed("a map with a key that has no value");
    const shared = type === "array" ? this.#constructorOfValue() : undefined;
    const items: Value[] = [];
    while (items.length < count) items.push(this.value(shared));
    if (!this.done) throw new Malformed(`a ${type} whose size and count disagree`);
    return items;
  }
}

/** Reads the first value. Throws `Malformed`. */
export function decode(bytes: Buffer): Value {
  return new Reader(bytes).value();
}

export function decodeAll(bytes: Buffer): Value[] {
  const reader = new Reader(bytes);
  const values: Value[] = [];
  while (!reader.done) values.push(reader.value());
  return values;
}

/** A map's keys and values. Anything else has none. */
export function entriesOf(map: Value | undefined): [Value, Value][] {
  const items = map?.type === "map" ? map.items : [];
  return items.flatMap((key, index) => (index % 2 === 0 ? [[key, items[index + 1]!] as [Value, Value]] : []));
}

/** What a map holds under a string, a symbol or bytes. */
export function lookUp(map: Value | undefined, key: string | Buffer): Value | undefined {
  const matches = ({ scalar }: Value): boolean =>
    Buffer.isBuffer(key) ? Buffer.isBuffer(scalar) && key.equals(scalar) : scalar === key;
  return entriesOf(map).find(([candidate]) => matches(candidate))?.[1];
}

/** The value and everything inside it. */
export function walk(value: Value): Value[] {
  return [value, ...value.items.flatMap(walk)];
}
