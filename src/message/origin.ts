import { Reader } from "../codec/reader.js";
import type { StreamBody } from "./body.js";
import {
  DATA,
  DELIVERY_ANNOTATIONS,
  FOOTER,
  HEADER,
  MESSAGE_ANNOTATIONS,
  PROPERTIES,
  VALUE,
  checkSectionType,
  outOfOrder,
  readSectionCode,
  smallSectionEnd,
} from "./section-codes.js";

/** The key under which a received message shows its {@link Origin}, to every copy of the library. */
export const ORIGIN = Symbol.for("linkwire.message");

/** A body that is not in the message's bytes, because it is still arriving or has yet to be produced. */
export interface Streaming {
  readonly body: StreamBody;
  /** Where the footer is. One that follows the body is known only once the body has ended. */
  trailer(): Origin;
}

/**
 * The bytes behind a received message, and where its sections lie. Each of the first five starts where the one before
 * it ends, and an absent section is empty. Making one checks the order and framing of the sections, not their content.
 */
export class Origin {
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
  streaming: Streaming | undefined = undefined;
  /** Delivery annotations end at each hop, unless `with()` put them there for the next one. */
  sendsDeliveryAnnotations = false;

  private readonly cursor: Reader;

  constructor(readonly bytes: Uint8Array) {
    this.cursor = new Reader(bytes);
    for (let start = 0, previous = 0; start < bytes.length;) {
      let end = smallSectionEnd(bytes, start);
      const section = end > 0 ? bytes[start + 2]! : this.skipSection(start);
      if (end === 0) end = this.cursor.position;
      if (!this.mayFollow(section, previous)) throw outOfOrder(section, previous);
      this.place(section, start, end);
      previous = section;
      start = end;
    }
  }

  /** The bytes that hold the footer. */
  get trailer(): Origin {
    return this.streaming?.trailer() ?? this;
  }

  /** The one reader, set to a range of whole sections. What it reads is frozen, like the message. */
  reader(start: number, end: number): Reader {
    const reader = this.cursor;
    reader.reset(this.bytes, start, end);
    reader.freezes = true;
    return reader;
  }

  /** A reader at the value of the one section in this range, unless the section is absent or null. */
  open(start: number, end: number): Reader | undefined {
    if (start === end) return undefined;
    const reader = this.reader(start, end);
    if (this.bytes[start + 1] === 0x53) reader.position = start + 3;
    else readSectionCode(reader);
    return this.bytes[reader.position] === 0x40 ? undefined : reader;
  }

  private skipSection(start: number): number {
    const reader = this.cursor;
    reader.position = start;
    const section = readSectionCode(reader);
    checkSectionType(section, reader.peek());
    reader.skip();
    return section;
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

export function originOf(message: unknown): Origin | undefined {
  return (message as { readonly [ORIGIN]?: Origin } | null | undefined)?.[ORIGIN];
}
