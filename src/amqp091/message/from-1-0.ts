// What a 0-9-1 consumer gets of a message that was sent over AMQP 1.0. docs/amqp-0-9-1.md has the table.
import { isBytes } from "../../codec/native.js";
import { Uuid } from "../../codec/typed.js";
import type { MessageId } from "../../message/message-id.js";
import { Origin } from "../../message/origin.js";
import { plainBody } from "../../message/read-body.js";
import { exactMessage } from "../../message/read-sections.js";
import { SEQUENCE } from "../../message/section-codes.js";
import type { Envelope } from "../../nodes/held/envelope.js";
import { MAX_SHORT_BYTES } from "../wire/primitives.js";
import { type Table, encodeTable, fromTimestamp } from "../wire/table.js";
import { APP_ID_ANNOTATION, QUEUE_PREFIX, TYPE_ANNOTATION, UUID_PREFIX } from "./conventions.js";
import { PERSISTENT, type Properties } from "./properties.js";

/** The type of a message whose body is AMQP 1.0 sections. */
const ENCODED_BODY = "amqp-1.0";

export function fromAmqp10(payload: Uint8Array, envelope: Envelope): [Properties, Uint8Array] {
  const origin = new Origin(payload);
  const message = exactMessage(origin);
  const { [TYPE_ANNOTATION]: type, [APP_ID_ANNOTATION]: appId, ...annotations } = message.messageAnnotations ?? {};
  const [routingKey, ...copies] = envelope.routingKeys;
  const headers = encodeTable({
    ...extensionsIn(annotations),
    ...message.applicationProperties,
    ...defined({
      "x-message-id": idForHeader(message.messageId),
      "x-correlation-id": idForHeader(message.correlationId),
      "x-subject": message.subject === routingKey ? undefined : message.subject,
      "x-group-id": message.groupId,
      CC: copies.length > 0 ? copies : undefined,
    }),
  });
  const body = plainBytes(origin);
  const properties: Properties = {
    contentType: short(message.contentType),
    contentEncoding: short(message.contentEncoding),
    headers: headers.length > 0 ? headers : undefined,
    deliveryMode: Uint8Array.of(message.durable ? PERSISTENT : 1),
    priority: Uint8Array.of(message.priority),
    correlationId: short(idForProperty(message.correlationId)),
    replyTo: short(message.replyTo && queueAt(message.replyTo)),
    expiration: short(message.ttlMs?.toString()),
    messageId: short(idForProperty(message.messageId)),
    timestamp: message.creationTime && fromTimestamp(message.creationTime),
    type: short(body === undefined ? ENCODED_BODY : type),
    userId: short(message.userId),
    appId: short(appId),
  };
  return [properties, body ?? payload.subarray(origin.bodyStart, origin.bodyEnd)];
}

/** The annotations that travel as headers. */
export function extensionsIn(annotations: Table | undefined): Table {
  return Object.fromEntries(Object.entries(annotations ?? {}).filter(([name]) => name.startsWith("x-")));
}

function defined(entries: Table): Table {
  return Object.fromEntries(Object.entries(entries).filter(([, value]) => value !== undefined));
}

/** The body, if it is bytes, text or nothing. */
function plainBytes(origin: Origin): Uint8Array | undefined {
  if (origin.bodySection === SEQUENCE) return undefined;
  const body = plainBody(origin) ?? "";
  return typeof body === "string" ? Buffer.from(body) : isBytes(body) ? body : undefined;
}

/** Text or bytes as a short string, if they fit one. */
function short(value: unknown): Uint8Array | undefined {
  const bytes = typeof value === "string" ? Buffer.from(value) : value;
  return isBytes(bytes) && bytes.length <= MAX_SHORT_BYTES ? bytes : undefined;
}

function idForProperty(id: MessageId | undefined): string | Uint8Array | undefined {
  if (id instanceof Uuid) return UUID_PREFIX + id.value;
  return typeof id === "bigint" ? String(id) : id;
}

/** Most clients read a short string as text, which would spoil a binary id. */
function idForHeader(id: MessageId | undefined): MessageId | undefined {
  return isBytes(id) || short(idForProperty(id)) === undefined ? id : undefined;
}

function queueAt(address: string): string {
  try {
    return address.startsWith(QUEUE_PREFIX) ? decodeURIComponent(address.slice(QUEUE_PREFIX.length)) : address;
  } catch {
    return address;
  }
}
