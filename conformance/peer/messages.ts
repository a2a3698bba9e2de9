import { type Composite, encodeComposite, type Fields, nameOf, readComposite } from "./composites.js";
import { decodeAll, Malformed, type Value } from "./decode.js";
import { SECTIONS } from "./schema.js";
import { amqp, type Encoded } from "./values.js";
import { Failure } from "./verdicts.js";

/** In the runner's messages, so that it can tell what an interrupted run left behind from somebody's real data. */
export const MARK = "linkwire-conformance";

export function section(name: keyof typeof SECTIONS, content: Encoded): Encoded {
  return amqp.described(amqp.ulong(SECTIONS[name][0]), content);
}

export const header = (fields: Fields): Encoded => encodeComposite({ kind: "header", ...fields });
export const properties = (fields: Fields): Encoded => encodeComposite({ kind: "properties", ...fields });

export function message(...sections: readonly Encoded[]): Buffer {
  return Buffer.concat(sections.map(({ encoded }) => encoded));
}

/** A message that `labelOf` knows again, with any sections that go before the body. */
export function labelled(label: string, ...before: readonly Encoded[]): Buffer {
  return message(...before, section("amqp-value", amqp.string(`${MARK} ${label}`)));
}

/** A labelled message of a little over this size, in which a misplaced byte shows. */
export function large(label: string, bytes: number): Buffer {
  return labelled(`${label} ${"0123456789abcdefghijklm".repeat(Math.ceil(bytes / 23))}`);
}

/** Messages labelled 1, 2 and so on. */
export function numbered(count: number): Buffer[] {
  return Array.from({ length: count }, (_, index) => labelled(String(index + 1)));
}

export function sectionsOf(payload: Buffer): Value[] {
  try {
    return decodeAll(payload);
  } catch (error) {
    throw error instanceof Malformed ? new Failure("a message that can be decoded", error.message) : error;
  }
}

export function findSection(payload: Buffer, name: keyof typeof SECTIONS | "header" | "properties"): Value | undefined {
  return sectionsOf(payload).find((candidate) => nameOf(candidate) === name);
}

export function contentOf(payload: Buffer, name: keyof typeof SECTIONS): Value | undefined {
  return findSection(payload, name)?.items[1];
}

export function fieldsOf(payload: Buffer, name: "header" | "properties"): Composite {
  const found = findSection(payload, name);
  return found ? readComposite(found) : { kind: name };
}

export function textOf(payload: Buffer): string | undefined {
  const text = contentOf(payload, "amqp-value")?.scalar;
  return typeof text === "string" ? text : undefined;
}

export function labelOf(payload: Buffer): string | undefined {
  return textOf(payload)?.split(" ")[1];
}
