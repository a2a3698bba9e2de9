// The scripted peer's writer. It checks nothing, because many cases need what is not legal.

/** The bytes of one AMQP value. Wherever a field is expected, they are written as they are. */
export interface Encoded {
  /** The format code, and what follows it. */
  readonly encoded: Buffer;
}

export function isEncoded(value: unknown): value is Encoded {
  return typeof value === "object" && value !== null && "encoded" in value;
}

/** Bytes from hexadecimal digits, which spaces may group. */
export function hex(digits: string): Buffer {
  const packed = digits.replaceAll(" ", "");
  if (!/^([\da-f]{2})*$/i.test(packed)) throw new TypeError(`"${digits}" is not whole bytes in hexadecimal.`);
  return Buffer.from(packed, "hex");
}

function unsigned(value: number | bigint, width: number): Buffer {
  const bytes = Buffer.allocUnsafe(8);
  bytes.writeBigUInt64BE(BigInt.asUintN(64, BigInt(value)));
  return bytes.subarray(8 - width);
}

function coded(code: number, ...parts: readonly Uint8Array[]): Encoded {
  return { encoded: Buffer.concat([Buffer.of(code), ...parts]) };
}

/** The wide form of each variable, compound and array encoding has the code of the short one, plus 0x10. */
function variable(shortCode: number, bytes: Uint8Array, wide: boolean): Encoded {
  const width = wide || bytes.length > 255 ? 4 : 1;
  return coded(width === 4 ? shortCode + 0x10 : shortCode, unsigned(bytes.length, width), bytes);
}

function compound(shortCode: number, count: number, parts: readonly Uint8Array[], wide: boolean): Encoded {
  const bytes = Buffer.concat(parts);
  const isWide = wide || bytes.length > 254 || count > 255;
  return variable(shortCode, Buffer.concat([unsigned(count, isWide ? 4 : 1), bytes]), isWide);
}

const bytesOf = (items: readonly Encoded[]): Buffer[] => items.map(({ encoded }) => encoded);

/** Constructors of values. Each picks the shortest encoding, or the longest with `wide`. `raw` makes anything else. */
export const amqp = {
  raw: (bytes: string | Uint8Array): Encoded => ({
    encoded: typeof bytes === "string" ? hex(bytes) : Buffer.from(bytes),
  }),
  null: coded(0x40),
  boolean: (value: boolean, wide = false): Encoded =>
    wide ? coded(0x56, Buffer.of(Number(value))) : coded(value ? 0x41 : 0x42),
  ubyte: (value: number): Encoded => coded(0x50, unsigned(value, 1)),
  ushort: (value: number): Encoded => coded(0x60, unsigned(value, 2)),
  uint(value: number, wide = false): Encoded {
    if (wide || value >>> 0 > 255) return coded(0x70, unsigned(value, 4));
    return value === 0 ? coded(0x43) : coded(0x52, unsigned(value, 1));
  },
  ulong(value: number | bigint, wide = false): Encoded {
    if (wide || value > 255) return coded(0x80, unsigned(value, 8));
    return Number(value) === 0 ? coded(0x44) : coded(0x53, unsigned(value, 1));
  },
  timestamp: (value: number): Encoded => coded(0x83, unsigned(value, 8)),
  binary: (value: Uint8Array, wide = false): Encoded => variable(0xa0, value, wide),
  string: (value: string, wide = false): Encoded => variable(0xa1, Buffer.from(value), wide),
  symbol: (value: string, wide = false): Encoded => variable(0xa3, Buffer.from(value), wide),
  list: (items: readonly Encoded[], wide = false): Encoded =>
    items.length === 0 && !wide ? coded(0x45) : compound(0xc0, items.length, bytesOf(items), wide),
  /** Keys and values alternate. */
  map: (items: readonly Encoded[], wide = false): Encoded => compound(0xc1, items.length, bytesOf(items), wide),
  /** The items must have one format code. With none, it is an array of symbols. */
  array(items: readonly Encoded[], wide = false): Encoded {
    const code = Buffer.of(items[0]?.encoded[0] ?? 0xa3);
    return compound(0xe0, items.length, [code, ...bytesOf(items).map((bytes) => bytes.subarray(1))], wide);
  },
  described: (descriptor: Encoded, value: Encoded): Encoded => coded(0x00, descriptor.encoded, value.encoded),
  /** A map with symbols for keys. */
  fields: (entries: Readonly<Record<string, Encoded>>): Encoded =>
    amqp.map(Object.entries(entries).flatMap(([key, value]) => [amqp.symbol(key), value])),
} as const;
