import { malformed } from "../codec/faults.js";
import { wrongType } from "../codec/format-codes.js";
import { descriptor, unknownDescriptor } from "../codec/read-fields.js";
import type { Reader } from "../codec/reader.js";

// The descriptors of the sections, which rise in the order that the sections must have (section 3.2).
export const HEADER = 0x70;
export const DELIVERY_ANNOTATIONS = 0x71;
export const MESSAGE_ANNOTATIONS = 0x72;
export const PROPERTIES = 0x73;
export const APPLICATION_PROPERTIES = 0x74;
export const DATA = 0x75;
export const SEQUENCE = 0x76;
export const VALUE = 0x77;
export const FOOTER = 0x78;

const SECTIONS = [
  { name: "header", type: "list", narrowCode: 0xc0 },
  { name: "delivery-annotations", type: "map", narrowCode: 0xc1 },
  { name: "message-annotations", type: "map", narrowCode: 0xc1 },
  { name: "properties", type: "list", narrowCode: 0xc0 },
  { name: "application-properties", type: "map", narrowCode: 0xc1 },
  { name: "data", type: "binary", narrowCode: 0xa0 },
  { name: "amqp-sequence", type: "list", narrowCode: 0xc0 },
  { name: "amqp-value", type: "*", narrowCode: -1 },
  { name: "footer", type: "map", narrowCode: 0xc1 },
] as const;
const DESCRIPTORS = new Map(SECTIONS.map(({ name, type }, index) => [`amqp:${name}:${type}`, HEADER + index]));

const NARROW_CODES = Int16Array.from({ length: 256 }, (_, section) => SECTIONS[section - HEADER]?.narrowCode ?? -1);

/** The end of a whole, well-typed section in the commonest encoding: a small descriptor and a one-byte size. Else 0. */
export function smallSectionEnd(bytes: Uint8Array, start: number): number {
  if (start + 5 > bytes.length || bytes[start] !== 0x00 || bytes[start + 1] !== 0x53) return 0;
  const end = start + 5 + bytes[start + 4]!;
  return bytes[start + 3] === NARROW_CODES[bytes[start + 2]!] && end <= bytes.length ? end : 0;
}

function sectionName(section: number): string {
  return SECTIONS[section - HEADER]!.name;
}

export function isBodySection(section: number): boolean {
  return section >= DATA && section <= VALUE;
}

/** Reads a section's descriptor, and leaves the reader at its value. */
export function readSectionCode(reader: Reader): number {
  const section = descriptor(reader, "a message section", DESCRIPTORS);
  if (section < HEADER || section > FOOTER) throw unknownDescriptor("a message section", section);
  return section;
}

/** Checks the format code of a section's value. Some peers write a null for an empty section. */
export function checkSectionType(section: number, code: number): void {
  const { name, type, narrowCode } = SECTIONS[section - HEADER]!;
  if ((code & ~0x10) === narrowCode || type === "*" || code === 0x40 || (code === 0x45 && type === "list")) return;
  throw wrongType(`the ${name} section`, type, code);
}

export function outOfOrder(section: number, previous: number): Error {
  return malformed(`the ${sectionName(section)} section cannot follow the ${sectionName(previous)} section`);
}
