// Section 1.6: every encoding of every primitive type.
import type { Case } from "../case.js";
import { decode, type Value } from "../peer/decode.js";
import { contentOf, MARK, message, section } from "../peer/messages.js";
import { amqp, type Encoded } from "../peer/values.js";
import { check } from "../peer/verdicts.js";

/** In the standard's order, which numbers their sections. */
// prettier-ignore
const SAMPLES: Record<string, readonly string[]> = {
  null: ["40"],
  boolean: ["41", "42", "56 01", "56 00"],
  ubyte: ["50 00", "50 ff"],
  ushort: ["60 0000", "60 ffff"],
  uint: ["43", "52 ff", "70 00000001", "70 ffffffff"],
  ulong: ["44", "53 ff", "80 0000000000000001", "80 ffffffffffffffff"],
  byte: ["51 80", "51 7f"],
  short: ["61 8000", "61 7fff"],
  int: ["54 80", "71 80000000", "71 7fffffff"],
  long: ["55 80", "81 8000000000000000", "81 7fffffffffffffff"],
  float: ["72 3fc00000", "72 c2f6e979"],
  double: ["82 3ff8000000000000", "82 400921fb54442d18"],
  decimal32: ["74 3092d687"],
  decimal64: ["84 b10462d53d216ef4"],
  decimal128: ["94 30400000ffffffffffffffffffffffff"],
  char: ["73 00000041", "73 0001f600"],
  timestamp: ["83 0000013167adb8a1", "83 fffffffffffffc18"],
  uuid: ["98 f81d4fae7dec11d0a76500a0c91e6bf6"],
  binary: ["a0 00", "a0 02 00ff", "b0 00000002 00ff"],
  string: ["a1 00", "a1 06 c3a9 f09f9880", "b1 00000001 61"],
  symbol: ["a3 01 61", "b3 00000001 61"],
  list: ["45", "c0 01 00", "c0 03 02 41 40", "d0 00000006 00000002 41 40"],
  map: ["c1 01 00", "c1 05 02 a10161 41", "d1 00000008 00000002 a10161 41"],
  array: ["e0 0a 02 71 00000001 00000002", "f0 00000009 00000002 a1 0161 0162", "e0 02 00 71"],
};

const isNumber = ({ type }: Value): boolean => /^(u?(byte|short|int|long)|float|double)$/.test(type);

/** A client hands a value to its application, whose language may lack the type, so only what has a like is compared. */
function meansTheSame(sent: Value, back: Value | undefined): boolean {
  if (back === undefined) return false;
  if (isNumber(sent) && isNumber(back)) return Number(sent.scalar) === Number(back.scalar);
  if (sent.type !== back.type) return true;
  if (Buffer.isBuffer(sent.scalar)) return sent.scalar.equals(back.scalar as Buffer);
  const itemsAgree =
    sent.items.length === back.items.length && sent.items.every((item, at) => meansTheSame(item, back.items[at]));
  return sent.scalar === back.scalar && itemsAgree;
}

/** Brokers pass bodies on unread, so the values also go where they must be parsed: in the open's properties. */
function readsValues(values: readonly Encoded[]): NonNullable<Case & { only?: undefined }>["run"] {
  return async (t) => {
    const list = amqp.list([...values, amqp.string(MARK)]);
    const sender = await t.sender({ open: { properties: amqp.fields({ "conformance-values": list }) } });
    await sender.deliver(message(section("amqp-value", list)));
    if (!(await t.relays())) return;
    const back = contentOf((await t.arrivals(1))[0]!, "amqp-value");
    check(back?.type === "list" && meansTheSame(decode(list.encoded), back), "the same values to come out", back);
  };
}

export const TYPES: readonly Case[] = [
  ...Object.entries(SAMPLES).map(([type, samples], index): Case => ({
    id: `type/${type}`,
    section: `1.6.${index + 1}`,
    level: "MUST",
    covers: ["0.2#3"],
    rule: `Every encoding of ${type} is read.`,
    run: readsValues(samples.map(amqp.raw)),
  })),
  {
    id: "type/described",
    section: "1.1.2",
    level: "MUST",
    covers: ["0.2#3"],
    rule: "A value with a descriptor that the reader does not know, symbolic or numeric, is still read.",
    run: readsValues(
      [amqp.symbol("example:url"), amqp.ulong(0x7fff_0000_0001n)].map((label) =>
        amqp.described(label, amqp.string("x")),
      ),
    ),
  },
  {
    id: "type/described-array",
    section: "1.2.4",
    level: "MUST",
    covers: ["0.2#3"],
    rule: "An array whose one constructor has a descriptor is read.",
    run: readsValues([amqp.raw("e0 0c 02 00 a303783a79 a1 0161 0162")]),
  },
  {
    id: "type/nested",
    section: "1.2.3",
    level: "MUST",
    covers: ["0.2#3"],
    rule: "Lists, maps and arrays inside each other are read.",
    run: readsValues([
      amqp.list([amqp.map([amqp.string("k"), amqp.array([amqp.list([amqp.uint(1)]), amqp.list([amqp.uint(2)])])])]),
    ]),
  },
];
