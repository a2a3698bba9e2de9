/** How one type of field appears in TypeScript, and the code that reads and writes it. */
export interface FieldCode {
  readonly type: string;
  /** The type that writers accept, where it is wider. */
  readonly initType?: string;
  /** An expression for the field's value, or undefined if it is null. `name` is a quoted string for errors. */
  readonly read: (name: string) => string;
  readonly write: (value: string, name: string) => string;
  /** A declaration that the module needs. */
  readonly constant?: string;
}

function simple(type: string, reader: string, writer = reader): FieldCode {
  return {
    type,
    read: (name) => `read.${reader}(reader, ${name})`,
    write: (value, name) => `write.${writer}(writer, ${value}, ${name})`,
  };
}

function record(view: "plain" | "exact"): FieldCode {
  return {
    ...simple("Readonly<Record<string, unknown>>", "fields"),
    read: (name) => `readRecord(reader, ${name}, "symbol", "${view}")`,
  };
}

function composite(type: string, suffix = type): FieldCode {
  return {
    type,
    read: (name) => `(read.skipNull(reader) ? undefined : read${suffix}(reader, ${name}))`,
    write: (value) => `write${suffix}(writer, ${value})`,
  };
}

/** A restricted type. Its choices are numbered from 0, or are symbols. */
function choices(constant: string, source: "ubyte" | "uint" | "symbol", values: (string | number)[]): FieldCode {
  const literals = values.map((value) => JSON.stringify(value));
  return {
    type: typeof values[0] === "number" ? "number" : literals.join(" | "),
    constant: `const ${constant} = [${literals.join(", ")}] as const;`,
    read: (name) => `read.choice(read.${source}(reader, ${name}), ${name}, ${constant})`,
    write: (value, name) => {
      const index = `write.choice(${value}, ${name}, ${constant})`;
      return `write.${source}(writer, ${source === "symbol" ? `${constant}[${index}]` : index}, ${name})`;
    },
  };
}

export const FIELD_TYPES = {
  boolean: simple("boolean", "boolean"),
  ubyte: simple("number", "ubyte"),
  ushort: simple("number", "ushort"),
  uint: simple("number", "uint"),
  ulong: simple("number", "ulong"),
  seconds: simple("number", "seconds"),
  timestamp: { ...simple('Typed<"timestamp">', "timestamp"), initType: 'Date | Typed<"timestamp">' },
  binary: simple("Uint8Array", "binary"),
  deliveryTag: simple("Uint8Array", "deliveryTag"),
  // Section 4.5.4 allows 32 bytes, and Artemis uses 36. A limit keeps every transfer and disposition within a frame.
  transactionId: {
    ...simple("Uint8Array", "binary"),
    constant: `function checkedTxnId(id: Uint8Array | undefined, name: string): Uint8Array | undefined {
  if (id !== undefined && id.length > 128) throw invalidField(\`\${name} has \${id.length} bytes, and may have 128\`);
  return id;
}`,
    read: (name) => `checkedTxnId(read.binary(reader, ${name}), ${name})`,
  },
  string: simple("string", "string"),
  symbol: simple("string", "symbol"),
  symbols: simple("readonly string[]", "symbols"),
  // These two are read from either a string or a symbol.
  text: simple("string", "text", "string"),
  symbolText: simple("string", "text", "symbol"),
  any: { ...simple("unknown", "any"), read: () => "(readPlain(reader) ?? undefined)" },
  fields: record("plain"),
  exactFields: record("exact"),
  role: simple('"sender" | "receiver"', "role"),
  senderSettleMode: choices("SENDER_SETTLE_MODES", "ubyte", ["unsettled", "settled", "mixed"]),
  receiverSettleMode: choices("RECEIVER_SETTLE_MODES", "ubyte", ["first", "second"]),
  terminusDurability: choices("DURABILITIES", "uint", ["none", "configuration", "unsettled-state"]),
  expiryPolicy: choices("EXPIRY_POLICIES", "symbol", ["link-detach", "session-end", "connection-close", "never"]),
  saslCode: choices("SASL_CODES", "ubyte", [0, 1, 2, 3, 4]),
  error: composite("ErrorCondition", "Error"),
  outcome: composite("Outcome"),
  deliveryState: composite("DeliveryState"),
  source: composite("Source"),
  target: composite("AnyTarget"),
  unsettled: {
    type: "readonly (readonly [Uint8Array, DeliveryState | undefined])[]",
    read: (name) => `read.byDeliveryTag(reader, ${name}, readDeliveryState)`,
    write: (value, name) => `write.byDeliveryTag(writer, ${value}, ${name}, writeDeliveryState)`,
  },
  messageId: {
    type: "MessageId",
    initType: "MessageIdInit",
    read: (name) => `readMessageId(reader, ${name})`,
    write: (value, name) => `writeMessageId(writer, ${value}, ${name})`,
  },
} satisfies Record<string, FieldCode>;

export type FieldType = keyof typeof FIELD_TYPES;
