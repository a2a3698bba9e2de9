import { encodeWith } from "../../codec/standalone.js";
import {
  type Header,
  type Properties,
  readHeaderFields,
  readPropertiesFields,
  writeHeader,
} from "../../message/fixed-sections.generated.js";
import { Origin } from "../../message/origin.js";
import { type MapSection, readMap } from "../../message/read-sections.js";
import { writeMapSection } from "../../message/write-sections.js";
import type { FieldName } from "../filters/filterable.js";
import { numberIn } from "../plain.js";
import { annotationsOf } from "./annotations.js";
import type { Envelope } from "./envelope.js";
import { HeldMessage, type Standing } from "./held-message.js";

type Entries = Readonly<Record<string, unknown>>;

export const AMQP_10_FORMAT = 0;
const NO_HEADER: Header = { durable: false, priority: 4, ttlMs: undefined, firstAcquirer: false, deliveryCount: 0 };
const NO_ENTRIES: Entries = Object.freeze({});
const utf8 = new TextDecoder();

/** The sections that the broker reads of every message. Making one throws if they are malformed. */
export class Head {
  readonly origin: Origin;
  readonly header: Header;
  readonly properties: Properties | undefined;
  readonly annotations: Entries;
  #applicationProperties: Entries | undefined = undefined;

  constructor(bytes: Uint8Array) {
    const origin = (this.origin = new Origin(bytes));
    const header = origin.open(0, origin.headerEnd);
    this.header = header ? readHeaderFields(header) : NO_HEADER;
    const properties = origin.open(origin.messageAnnotationsEnd, origin.propertiesEnd);
    this.properties = properties && readPropertiesFields(properties);
    this.annotations = this.#map("messageAnnotations");
  }

  /** Read only for a filter, for which a section that cannot be read has nothing in it. */
  get applicationProperties(): Entries {
    try {
      return (this.#applicationProperties ??= this.#map("applicationProperties"));
    } catch {
      return (this.#applicationProperties = NO_ENTRIES);
    }
  }

  #map(section: MapSection): Entries {
    return readMap(this.origin, section, "exact") ?? NO_ENTRIES;
  }
}

/** A held message that came over AMQP 1.0. */
export class Amqp10Message extends HeldMessage {
  override readonly format = AMQP_10_FORMAT;
  /** It has something that must not be passed on as it is. */
  readonly #rewritten: boolean;
  readonly #claimsFirstAcquirer: boolean;
  #head: Head | undefined;

  constructor(bytes: Uint8Array, envelope: Envelope, head = new Head(bytes)) {
    super(bytes, envelope);
    const { origin, header, properties, annotations } = (this.#head = head);
    this.durable = header.durable;
    this.priority = header.priority;
    this.size = origin.bodyEnd - origin.bodyStart;
    this.groupId = properties?.groupId;
    // Some clients write an empty one for none.
    if (properties?.userId?.length) this.userId = utf8.decode(properties.userId);
    this.#claimsFirstAcquirer = header.firstAcquirer;
    this.#rewritten =
      header.ttlMs !== undefined ||
      origin.deliveryAnnotationsEnd > origin.headerEnd ||
      annotationsOf(envelope) !== undefined;
    if (envelope.deaths.length > 0) return;
    this.ttlMs = header.ttlMs;
    if (properties?.absoluteExpiryTime) this.expiresAt = timeIn(properties.absoluteExpiryTime);
    if (annotations !== NO_ENTRIES) this.dueAt = dueTime(annotations);
  }

  override field(name: FieldName): unknown {
    const { header, properties } = this.#read();
    if (name === "ttl") return this.ttlMs;
    return name in header ? header[name as keyof Header] : properties?.[name as keyof Properties];
  }

  override property(name: string): unknown {
    return own(this.#read().applicationProperties, name);
  }

  override propertyNames(): Iterable<string> {
    return Object.keys(this.#read().applicationProperties);
  }

  override annotation(name: string): unknown {
    return own(annotationsOf(this.envelope) ?? NO_ENTRIES, name) ?? own(this.#read().annotations, name);
  }

  override withEnvelope(envelope: Envelope): Amqp10Message {
    return new Amqp10Message(this.bytes, envelope, this.#head);
  }

  override ownBytes(): void {
    super.ownBytes();
    this.#head = undefined;
  }

  override toPayload({ deliveryCount, redelivered, expiresAt }: Standing): Uint8Array {
    if (!this.#rewritten && deliveryCount === 0 && !(redelivered && this.#claimsFirstAcquirer)) return this.bytes;
    const { origin, header, annotations } = this.#head ?? new Head(this.bytes);
    const added = annotationsOf(this.envelope);
    const fields = {
      durable: header.durable,
      priority: header.priority,
      // Section 3.2.1: what is left of it.
      ttlMs: this.ttlMs && Math.min(this.ttlMs, Math.max(1, expiresAt - Date.now())),
      firstAcquirer: header.firstAcquirer && !redelivered,
      deliveryCount: Math.min(
        deliveryCount + (this.envelope.deaths.length > 0 ? 0 : header.deliveryCount),
        2 ** 32 - 1,
      ),
    };
    return encodeWith((writer) => {
      writeHeader(writer, fields);
      if (added === undefined) writer.raw(origin.bytes, origin.deliveryAnnotationsEnd, origin.messageAnnotationsEnd);
      else writeMapSection(writer, "messageAnnotations", merged(annotations, added));
      writer.raw(origin.bytes, origin.messageAnnotationsEnd);
    }, undefined);
  }

  #read(): Head {
    return (this.#head ??= new Head(this.bytes));
  }
}

function own(entries: Entries, name: string): unknown {
  return Object.hasOwn(entries, name) ? entries[name] : undefined;
}

/** Keeps the note of which keys were numbers, which is a property that a spread would drop. */
function merged(annotations: Entries, added: Entries): Entries {
  if (annotations === NO_ENTRIES) return added;
  const copy = {};
  for (const from of [annotations, added]) {
    for (const key of Reflect.ownKeys(from)) {
      Object.defineProperty(copy, key, { ...Object.getOwnPropertyDescriptor(from, key), configurable: true });
    }
  }
  return copy;
}

/** By the conventions of the JMS mapping and of Artemis. */
function dueTime(annotations: Entries): number {
  const time = timeIn(annotations["x-opt-delivery-time"]);
  const delayMs = timeIn(annotations["x-opt-delivery-delay"]);
  return time > 0 || delayMs === 0 ? time : timeIn(Date.now() + delayMs);
}

/** Milliseconds that a store can hold, or 0 for anything that is not a positive number. */
function timeIn(value: unknown): number {
  const time = Math.ceil(numberIn(value) ?? 0);
  return time > 0 ? Math.min(time, Number.MAX_SAFE_INTEGER) : 0;
}
