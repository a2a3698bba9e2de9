import type { FieldName } from "./filterable.js";

/** The header's fields, by the standard's names. */
export const HEADER_FIELDS: ReadonlyMap<string, FieldName> = new Map([
  ["durable", "durable"],
  ["priority", "priority"],
  ["ttl", "ttl"],
  ["first-acquirer", "firstAcquirer"],
  ["delivery-count", "deliveryCount"],
]);

/** The fields of the properties section, by the standard's names. */
export const PROPERTIES_FIELDS: ReadonlyMap<string, FieldName> = new Map([
  ["message-id", "messageId"],
  ["user-id", "userId"],
  ["to", "to"],
  ["subject", "subject"],
  ["reply-to", "replyTo"],
  ["correlation-id", "correlationId"],
  ["content-type", "contentType"],
  ["content-encoding", "contentEncoding"],
  ["absolute-expiry-time", "absoluteExpiryTime"],
  ["creation-time", "creationTime"],
  ["group-id", "groupId"],
  ["group-sequence", "groupSequence"],
  ["reply-to-group-id", "replyToGroupId"],
]);
