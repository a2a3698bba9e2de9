// Frames and values as one line of text each, which is safe to print whatever a peer has sent.
import { type Composite, nameOf, readComposite } from "./composites.js";
import { decodeAll, type Value } from "./decode.js";
import { type Frame, readProtocolHeader } from "./frames.js";

const MAX_LINE = 600;
const MAX_TEXT = 160;
const MAX_BYTES = 40;
const MAX_ITEMS = 20;

/** These hold a password, or enough to guess one from. */
const SECRET = new Set(["initialResponse", "response", "challenge", "additionalData"]);
const FRAMING = new Set(["kind", "size", "doff", "type", "channel", "performative", "payload"]);

/** Controls, marks that break or reorder a line, and what XML cannot hold. */
const UNPRINTABLE = /[\p{Cc}\p{Cs}\u2028-\u202e\u2066-\u2069\ufffe\uffff]/gu;

export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

function shorten(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length)}…` : text;
}

export function describeBytes(bytes: Buffer): string {
  const start = `0x${bytes.toString("hex", 0, MAX_BYTES)}`;
  return bytes.length > MAX_BYTES ? `${start}… (${bytes.length} bytes)` : start;
}

function describeValue(value: Value): string {
  const { type, scalar, items } = value;
  if (type === "null") return "null";
  if (scalar !== undefined) return describe(scalar);
  if (type === "described") {
    const composite = readComposite(value);
    if (composite.kind !== "unknown") return describeComposite(composite);
    return `${nameOf(value) ?? `@${describeValue(items[0]!)}`}(${describeValue(items[1]!)})`;
  }
  const shown = items.slice(0, MAX_ITEMS).map(describeValue);
  if (items.length > MAX_ITEMS) shown.push("…");
  if (type !== "map") return `[${shown.join(", ")}]`;
  return `{${shown.map((item, at) => (at === 0 ? "" : at % 2 === 1 ? ": " : ", ") + item).join("")}}`;
}

function describeComposite(composite: Composite | Frame): string {
  const fields = Object.entries(composite)
    .filter(([name]) => !FRAMING.has(name))
    .map(([name, value]) => {
      const spelt = name.replace(/[A-Z]/g, (capital) => `-${capital.toLowerCase()}`);
      if (name === "role") return `role=${value ? "receiver" : "sender"}`;
      return `${spelt}=${SECRET.has(name) ? "(hidden)" : describe(value)}`;
    });
  return fields.length === 0 ? composite.kind : `${composite.kind}(${fields.join(", ")})`;
}

function describePayload({ kind, payload, more }: Frame): string {
  try {
    if (kind === "transfer" && !more) return decodeAll(payload).map(describeValue).join(" ");
  } catch {
    // It is the last part of a message, or no message.
  }
  return `${payload.length} bytes`;
}

function describeFrame(frame: Frame): string {
  if (frame.kind === "protocol-header") {
    const { id, major, minor, revision } = readProtocolHeader(frame);
    return `header AMQP ${id} ${major}.${minor}.${revision}`;
  }
  if (frame.kind === "empty") return "empty frame";
  const body = frame.kind === "unknown" ? describeValue(frame.performative!) : describeComposite(frame);
  return frame.payload.length === 0 ? body : `${body} + ${describePayload(frame)}`;
}

/** A frame, a composite, a value, or any field of one. */
export function describe(thing: unknown): string {
  return printable(shorten(describeAny(thing), MAX_LINE));
}

function describeAny(thing: unknown): string {
  if (thing === undefined) return "none";
  if (typeof thing === "string") return JSON.stringify(shorten(thing, MAX_TEXT));
  if (Buffer.isBuffer(thing)) return describeBytes(thing);
  if (Array.isArray(thing)) return `[${thing.map(describe).join(", ")}]`;
  if (typeof thing !== "object" || thing === null) return `${thing as number}`;
  if ("doff" in thing) return describeFrame(thing as Frame);
  return "items" in thing ? describeValue(thing as Value) : describeComposite(thing as Composite);
}
