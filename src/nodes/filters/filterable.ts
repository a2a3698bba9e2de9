/** The fields of the header and properties sections (3.2.1 and 3.2.4). */
export type FieldName =
  | "durable"
  | "priority"
  | "ttl"
  | "firstAcquirer"
  | "deliveryCount"
  | "messageId"
  | "userId"
  | "to"
  | "subject"
  | "replyTo"
  | "correlationId"
  | "contentType"
  | "contentEncoding"
  | "absoluteExpiryTime"
  | "creationTime"
  | "groupId"
  | "groupSequence"
  | "replyToGroupId";

/** How filters read a held message of either protocol. What is absent is undefined. */
export interface Filterable {
  /** As `readHeaderFields` and `readPropertiesFields` give it. */
  field(name: FieldName): unknown;
  /** An application property or a 0-9-1 header, as an exact value. */
  property(name: string): unknown;
  propertyNames(): Iterable<string>;
  annotation(name: string): unknown;
  /** The identity of the connection that sent it. */
  readonly origin: object | string | undefined;
}

export type Predicate = (message: Filterable) => boolean;
