import { readRecord } from "../codec/read-value.js";
import { Reader } from "../codec/reader.js";
import type { Typed } from "../codec/typed.js";
import { type Header, type Properties, readHeaderFields, readPropertiesFields } from "./fixed-sections.generated.js";
import type { ExactMessage, MessageFields } from "./message.js";
import type { Origin } from "./origin.js";
import { exactBody } from "./read-body.js";

export type MapSection = "deliveryAnnotations" | "messageAnnotations" | "applicationProperties" | "footer";
export type Unfinished<Time> = {
  -readonly [K in keyof MessageFields<unknown, Time>]?: MessageFields<unknown, Time>[K];
};

export const MAP_SECTIONS: readonly MapSection[] = [
  "deliveryAnnotations",
  "messageAnnotations",
  "applicationProperties",
  "footer",
];
const DEFAULT_HEADER = readHeaderFields(new Reader(Uint8Array.of(0x45)));

/** A reader at the map of a section, unless the message has none. */
export function openMap(origin: Origin, section: MapSection): Reader | undefined {
  switch (section) {
    case "deliveryAnnotations":
      return origin.open(origin.headerEnd, origin.deliveryAnnotationsEnd);
    case "messageAnnotations":
      return origin.open(origin.deliveryAnnotationsEnd, origin.messageAnnotationsEnd);
    case "applicationProperties":
      return origin.open(origin.propertiesEnd, origin.applicationPropertiesEnd);
    case "footer":
      return origin.trailer.open(origin.trailer.footerStart, origin.trailer.footerEnd);
  }
}

export function readMap(
  origin: Origin,
  section: MapSection,
  view: "plain" | "exact",
): Readonly<Record<string, unknown>> | undefined {
  const reader = openMap(origin, section);
  return reader && readRecord(reader, section, section === "applicationProperties" ? "string" : "symbol", view);
}

export function copyHeader<Time>(origin: Origin, target: Unfinished<Time>): void {
  const reader = origin.open(0, origin.headerEnd);
  const header: Header = reader ? readHeaderFields(reader) : DEFAULT_HEADER;
  target.durable = header.durable;
  target.priority = header.priority;
  if (header.ttlMs !== undefined) target.ttlMs = header.ttlMs;
  target.firstAcquirer = header.firstAcquirer;
  target.deliveryCount = header.deliveryCount;
}

// Spelled out, because a store under a computed name costs several times as much.
export function copyProperties<Time>(
  origin: Origin,
  target: Unfinished<Time>,
  toTime: (timestamp: Typed<"timestamp">) => Time,
): void {
  const reader = origin.open(origin.messageAnnotationsEnd, origin.propertiesEnd);
  if (reader === undefined) return;
  const from: Properties = readPropertiesFields(reader);
  if (from.messageId !== undefined) target.messageId = from.messageId;
  if (from.userId !== undefined) target.userId = from.userId;
  if (from.to !== undefined) target.to = from.to;
  if (from.subject !== undefined) target.subject = from.subject;
  if (from.replyTo !== undefined) target.replyTo = from.replyTo;
  if (from.correlationId !== undefined) target.correlationId = from.correlationId;
  if (from.contentType !== undefined) target.contentType = from.contentType;
  if (from.contentEncoding !== undefined) target.contentEncoding = from.contentEncoding;
  if (from.absoluteExpiryTime !== undefined) target.absoluteExpiryTime = toTime(from.absoluteExpiryTime);
  if (from.creationTime !== undefined) target.creationTime = toTime(from.creationTime);
  if (from.groupId !== undefined) target.groupId = from.groupId;
  if (from.groupSequence !== undefined) target.groupSequence = from.groupSequence;
  if (from.replyToGroupId !== undefined) target.replyToGroupId = from.replyToGroupId;
}

export function exactMessage(origin: Origin): ExactMessage {
  const exact: Unfinished<Typed<"timestamp">> = {};
  copyHeader(origin, exact);
  copyProperties(origin, exact, (timestamp) => timestamp);
  for (const section of MAP_SECTIONS) {
    const entries = readMap(origin, section, "exact");
    if (entries !== undefined) exact[section] = entries;
  }
  exact.body = origin.streaming?.body ?? (origin.bodySection === 0 ? undefined : exactBody(origin));
  return Object.freeze(exact) as ExactMessage;
}
