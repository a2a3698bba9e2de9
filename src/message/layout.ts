import { malformed } from "../codec/faults.js";
import { wrongType } from "../codec/format-codes.js";
import { descriptor, unknownDescriptor } from "../codec/read-fields.js";
import { Reader } from "../codec/reader.js";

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
  { name: "header", type: "list" },
  { name: "delivery-annotations", type: "map" },
  { name: "message-annotations", type: "map" },
  { name: "properties", type: "list" },
  { name: "application-properties", type: "map" },
  { name: "data", type: "binary" },
  { name: "amqp-sequence", type: "list" },
  { name: "amqp-value", type: "*" },
  { name: "footer", type: "map" },
] as const;
const DESCRIPTORS = new Map(SECTIONS.map(({ name, type }, index) => [`amqp:${name}:${type}`, HEADER + index]));

export function sectionName(section: number): string {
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
  const { name, type } = SECTIONS[section - HEADER]!;
  if (type === "*" || code === 0x40) return;
  const narrow = code & ~0x10;
  const fits = type === "map" ? narrow === 0xc1 : type === "list" ? narrow === 0xc0 || code === 0x45 : narrow === 0xa0;
  if (!fits) throw wrongType(`the ${name} section`, type, code);
}

export function outOfOrder(section: number, previous: number): Error {
  return malformed(`the ${sectionName(section)} section cannot follow the ${sectionName(previous)} section`);
}

/**
 * Where the sections of an encoded message lie. Each of the first five starts where the one before it ends, and an
 * absent section is empty. Making a layout checks the order and framing of the sections, but not what is in them.
 */
export class Layout {
  headerEnd = 0;
  deliveryAnnotationsEnd = 0;
  messageAnnotationsEnd = 0;
  propertiesEnd = 0;
  applicationPropertiesEnd = 0;
  bodyStart = 0;
  bodyEnd = 0;
  /** The descriptor of the body's sections, or 0 if there are none. */
  bodySection = 0;
  bodySectionCount = 0;
  footerStart = 0;
  footerEnd = 0;

  constructor(readonly bytes: Uint8Array) {
    const reader = new Reader(bytes);
    let previous = 0;
    while (reader.position < reader.end) {
      const start = reader.position;
      const section = readSectionCode(reader);
      checkSectionType(section, reader.peek());
      reader.skip();
      if (!this.mayFollow(section, previous)) throw outOfOrder(section, previous);
      this.place(section, start, reader.position);
      previous = section;
    }
  }

  /** A reader over whole sections. What it reads is frozen, as befits a received message. */
  reader(start: number, end: number): Reader {
    const reader = new Reader(this.bytes, start, end);
    reader.freezes = true;
    return reader;
  }

  /** A reader at the value of the one section in this range, unless the section is absent or null. */
  open(start: number, end: number): Reader | undefined {
    if (start === end) return undefined;
    const reader = this.reader(start, end);
    readSectionCode(reader);
    return reader.peek() === 0x40 ? undefined : reader;
  }

  private mayFollow(section: number, previous: number): boolean {
    if (section === FOOTER) return this.footerEnd === 0;
    if (section < DATA) return section > previous;
    // rhea writes its footer just before the body, so the first body section may follow anything.
    return this.bodySection === 0 || (section === previous && section !== VALUE);
  }

  private place(section: number, start: number, end: number): void {
    if (section === FOOTER) {
      this.footerStart = start;
      this.footerEnd = end;
    } else if (section >= DATA) {
      if (this.bodySectionCount++ === 0) this.bodyStart = start;
      this.bodyEnd = end;
      this.bodySection = section;
    } else {
      if (section <= HEADER) this.headerEnd = end;
      if (section <= DELIVERY_ANNOTATIONS) this.deliveryAnnotationsEnd = end;
      if (section <= MESSAGE_ANNOTATIONS) this.messageAnnotationsEnd = end;
      if (section <= PROPERTIES) this.propertiesEnd = end;
      this.applicationPropertiesEnd = end;
    }
  }
}
