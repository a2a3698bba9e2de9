// Values, composites and messages, written by the conformance peer's codec so that they share no mistake with ours.
import { encodeComposite, type Kind } from "../../../conformance/peer/composites.js";
import { message, section } from "../../../conformance/peer/messages.js";
import { SCHEMA } from "../../../conformance/peer/schema.js";
import { amqp, type Encoded } from "../../../conformance/peer/values.js";
import type { Trial } from "../trial.js";
import { EDGES, unsigned } from "./mutate.js";
import { distinctNames, text } from "./words.js";

/** The codes after which any bytes will do. Their first digit gives the width. */
const FIXED = [...Buffer.from("404142434450515253545560617071727480818283849498", "hex")];
const WIDTHS = { 4: 0, 5: 1, 6: 2, 7: 4, 8: 8, 9: 16 };

const coded = (code, ...parts) => amqp.raw(Buffer.concat([Buffer.of(code), ...parts]));
const wide = (trial) => trial.chance(0.2);
const ascii = (trial) => text(trial).replace(/[^ -~]/gu, "?");
const number = (trial) => (trial.chance(0.6) ? trial.between(0, 3) : trial.pick(EDGES));

function fixed(trial: Trial, code = trial.pick(FIXED)): Encoded {
  const bytes = trial.chance(0.4) ? trial.bytes(16) : Buffer.allocUnsafe(16).fill(trial.pick([0, 0xff]));
  if (trial.chance(0.3)) bytes[0] = trial.pick([0x7f, 0x80, 0x78, 0x7c]);
  return coded(code, bytes.subarray(0, WIDTHS[code >> 4]));
}

const TYPED: Record<string, (trial: Trial) => Encoded> = {
  boolean: (trial) => amqp.boolean(trial.chance(0.5), wide(trial)),
  ubyte: (trial) => amqp.ubyte(trial.between(0, 1)),
  ushort: (trial) => amqp.ushort(number(trial)),
  uint: (trial) => amqp.uint(number(trial), wide(trial)),
  ulong: (trial) => amqp.ulong(number(trial), wide(trial)),
  timestamp: (trial) => fixed(trial, 0x83),
  char: (trial) => coded(0x73, unsigned(trial.pick([0, 0x41, 0xffff, 0x10ffff]), 4)),
  binary: (trial) => amqp.binary(trial.bytes(trial.pick([0, 1, 4, 32])), wide(trial)),
  string: (trial) => amqp.string(text(trial), wide(trial)),
  symbol: (trial) => amqp.symbol(ascii(trial), wide(trial)),
};

/** Few bytes that claim much, and much that a reader has to follow. */
const EXTREMES: ((trial: Trial) => Encoded)[] = [
  (trial) => coded(0xf0, unsigned(5, 4), unsigned(trial.pick(EDGES), 4), Buffer.of(trial.pick([0x40, 0x43, 0x45]))),
  (trial) => coded(trial.pick([0xb0, 0xb1, 0xd0, 0xd1, 0xf0]), unsigned(trial.pick(EDGES), 4), trial.bytes(4)),
  (trial) => coded(trial.pick([0xd0, 0xd1]), unsigned(4, 4), unsigned(trial.pick(EDGES), 4)),
  (trial) => amqp.raw(`${"0044".repeat(trial.pick([99, 101, 20_000]))}40`),
  (trial) => amqp.array(Array(200).fill(amqp.raw(`e002ff${trial.pick(["40", "45"])}`))),
  (trial) => amqp.map(Array(trial.between(1, 4)).fill(simpleValue(trial))),
  (trial) => coded(0xa1, Buffer.of(3), trial.bytes(3)),
  (trial) => {
    const wrap = trial.pick([
      (inner) => amqp.list([inner]),
      (inner) => amqp.map([inner, amqp.null]),
      (inner) => amqp.map([amqp.string("a"), inner, amqp.uint(1), amqp.null]),
      (inner) => amqp.array([inner]),
      (inner) => amqp.described(inner, amqp.null),
    ]);
    return Array.from({ length: trial.pick([trial.between(94, 102), 300]) }).reduce(wrap, amqp.list([]));
  },
];

export function simpleValue(trial: Trial): Encoded {
  return trial.chance(0.5) ? fixed(trial) : trial.pick(Object.values(TYPED))(trial);
}

export function anyValue(trial: Trial, depth = 3): Encoded {
  if (trial.strays()) return trial.pick(EXTREMES)(trial);
  if (depth === 0 || trial.chance(0.4)) return simpleValue(trial);
  const inner = () => anyValue(trial, depth - 1);
  const otherKeys = () => trial.some(3, (index) => [amqp.ulong(index + 100), inner()]).flat();
  return trial.pick([
    () => amqp.list(trial.some(5, inner), wide(trial)),
    () => mapOf(trial, trial.pick([amqp.string, amqp.symbol]), inner),
    () => amqp.map([inner(), inner()]),
    () => amqp.map(otherKeys(), wide(trial)),
    () => amqp.described(trial.pick([TYPED.ulong, TYPED.symbol])(trial), inner()),
    () => arrayOf(trial, inner),
  ])();
}

function arrayOf(trial: Trial, inner: () => Encoded): Encoded {
  const code = trial.pick(FIXED);
  const element = trial.pick([
    () => fixed(trial, code),
    () => amqp.string(text(trial), true),
    () => amqp.list(trial.some(2, inner), true),
  ]);
  const items = trial.some(4, element);
  // The first item supplies the constructor of them all.
  if (items.length > 0 && trial.chance(0.3)) items[0] = amqp.described(TYPED.ulong(trial), items[0]);
  return amqp.array(items, wide(trial));
}

export function mapOf(trial: Trial, key: (name: string) => Encoded, value = () => anyValue(trial, 1)): Encoded {
  const entry = (name) => [key(name), value()].map((item) => (trial.strays() ? anyValue(trial, 1) : item));
  return amqp.map(distinctNames(trial, 4).flatMap(entry), wide(trial));
}

export const OUTCOMES: Kind[] = ["accepted", "rejected", "released", "modified"];

/** The fields that do not take every value of their type. */
const RESTRICTED: Record<string, (trial: Trial) => Encoded> = {
  source: (trial) => composite(trial, "source"),
  target: (trial) => composite(trial, trial.pick(["target", "coordinator"])),
  error: (trial) => composite(trial, "error"),
  state: (trial) => composite(trial, trial.pick([...OUTCOMES, "received", "declared", "transactional-state"])),
  outcome: (trial) => composite(trial, trial.pick(OUTCOMES)),
  defaultOutcome: (trial) => composite(trial, trial.pick(OUTCOMES)),
  unsettled: (trial) => amqp.map(trial.some(3, (tag) => [amqp.binary(Buffer.of(tag)), RESTRICTED.state(trial)]).flat()),
  expiryPolicy: (trial) => amqp.symbol(trial.pick(["link-detach", "session-end", "connection-close", "never"])),
  distributionMode: (trial) => amqp.symbol(trial.pick(["move", "copy"])),
  "source.durable": (trial) => amqp.uint(trial.between(0, 2)),
  "target.durable": (trial) => amqp.uint(trial.between(0, 2)),
  "header.priority": (trial) => amqp.ubyte(number(trial)),
  messageId: (trial) => trial.pick([TYPED.ulong, TYPED.string, TYPED.binary, () => fixed(trial, 0x98)])(trial),
  correlationId: (trial) => RESTRICTED.messageId(trial),
  globalId: TYPED.string,
};

function field(trial: Trial, kind: Kind, name: string, type: string): Encoded {
  const make = RESTRICTED[`${kind}.${name}`] ?? RESTRICTED[name] ?? TYPED[type];
  if (make) return make(trial);
  if (type === "fields") return mapOf(trial, amqp.symbol);
  return amqp.array([0, ...trial.some(2, Number)].map(() => amqp.symbol(ascii(trial), true)));
}

/** With the fields `given`, the mandatory ones, and each other one at these odds. */
export function composite(trial: Trial, kind: Kind, given: object = {}, odds = 0.3): Encoded {
  const fields = Object.entries<string>(SCHEMA[kind][1]).map(([name, declared]) => {
    const fitting = () => field(trial, kind, name, declared.replace("!", ""));
    if (trial.strays()) return [name, trial.pick([fitting, fitting, () => anyValue(trial, 2), () => undefined])()];
    if (name in given) return [name, given[name]];
    return [name, declared.endsWith("!") || trial.chance(odds) ? fitting() : undefined];
  });
  const style = trial.chance(0.8)
    ? {}
    : { descriptor: trial.pick(["symbol", "wide"] as const), wide: wide(trial), trailingNulls: wide(trial) };
  return encodeComposite({ kind, ...Object.fromEntries(fields) }, style);
}

export function payload(trial: Trial, properties: object = {}, body?: Encoded): Buffer {
  const maybe = (make: () => Encoded) => (trial.chance(0.4) ? [make()] : []);
  const data = () => section("data", amqp.binary(Buffer.alloc(trial.pick([0, 5, 300, 2000]), "{}")));
  const sequence = () => section("amqp-sequence", amqp.list(trial.some(3, () => anyValue(trial, 1))));
  const value = () => [section("amqp-value", body ?? anyValue(trial))];
  const sections = [
    ...maybe(() => composite(trial, "header")),
    ...maybe(() => section("delivery-annotations", mapOf(trial, amqp.symbol))),
    ...maybe(() => section("message-annotations", mapOf(trial, amqp.symbol))),
    ...(Object.keys(properties).length > 0 || trial.chance(0.6) ? [composite(trial, "properties", properties)] : []),
    ...maybe(() =>
      section(
        "application-properties",
        mapOf(trial, amqp.string, () => simpleValue(trial)),
      ),
    ),
    ...(body ? value : trial.pick([value, () => [data(), ...maybe(data)], () => [sequence(), ...maybe(sequence)]]))(),
    ...maybe(() => section("footer", mapOf(trial, amqp.symbol))),
  ];
  if (trial.strays()) sections.splice(trial.between(0, sections.length), trial.between(0, 1), trial.pick(sections));
  if (trial.strays()) sections.splice(trial.between(0, sections.length), Infinity, section("footer", anyValue(trial)));
  return message(...sections);
}
