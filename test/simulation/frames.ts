// Reads frames from the standard alone, sharing no code with the engine, so that a mistake cannot hide itself.

export type Value = null | boolean | number | string | Value[] | Map<Value, Value> | Composite;

/** A described list, with its fields under the standard's names. Null fields are left out. */
export interface Composite {
  readonly kind: string;
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- The shape is whatever was on the wire.
  readonly [field: string]: any;
}

export interface Frame {
  readonly size: number;
  readonly channel: number;
  /** Of kind `empty` for a heartbeat, and `header` for a protocol header. */
  readonly body: Composite;
  readonly payload: Buffer;
}

const EXTENSIONS = "offeredCapabilities desiredCapabilities properties";
const COMPOSITES: Record<number, string> = {
  0x10: `open containerId hostname maxFrameSize channelMax idleTimeOut outgoingLocales incomingLocales ${EXTENSIONS}`,
  0x11: `begin remoteChannel nextOutgoingId incomingWindow outgoingWindow handleMax ${EXTENSIONS}`,
  0x12: `attach name handle role sndSettleMode rcvSettleMode source target unsettled incompleteUnsettled initialDeliveryCount maxMessageSize ${EXTENSIONS}`,
  0x13: "flow nextIncomingId incomingWindow nextOutgoingId outgoingWindow handle deliveryCount linkCredit available drain echo properties",
  0x14: "transfer handle deliveryId deliveryTag messageFormat settled more rcvSettleMode state resume aborted batchable",
  0x15: "disposition role first last settled state batchable",
  0x16: "detach handle closed error",
  0x17: "end error",
  0x18: "close error",
  0x1d: "error condition description info",
  0x23: "received sectionNumber sectionOffset",
  0x24: "accepted",
  0x25: "rejected error",
  0x26: "released",
  0x27: "modified deliveryFailed undeliverableHere messageAnnotations",
  0x28: "source address durable expiryPolicy timeout dynamic nodeProperties mode filter defaultOutcome outcomes capabilities",
  0x29: "target address durable expiryPolicy timeout dynamic nodeProperties capabilities",
  0x34: "transactional-state txnId outcome",
  0x40: "sasl-mechanisms saslServerMechanisms",
  0x41: "sasl-init mechanism initialResponse hostname",
  0x42: "sasl-challenge challenge",
  0x43: "sasl-response response",
  0x44: "sasl-outcome code additionalData",
};
const NAMES = new Map(Object.entries(COMPOSITES).map(([code, names]) => [Number(code), names.split(" ")]));
const CONSTANTS: Record<number, Value> = { 0x40: null, 0x41: true, 0x42: false, 0x43: 0, 0x44: 0, 0x45: [] };

/** Decodes the types that performatives use. A binary becomes hexadecimal text. */
class Decoder {
  constructor(
    readonly bytes: Buffer,
    public at: number,
  ) {}

  value(code = this.#unsigned(1)): Value {
    if (code === 0x00) return this.#composite();
    if (code in CONSTANTS) return CONSTANTS[code];
    if (code === 0x56) return this.#unsigned(1) === 1;
    if (code < 0x90) return this.#unsigned(2 ** ((code >> 4) - 5));
    const width = code & 0x10 ? 4 : 1;
    const size = this.#unsigned(width);
    if (code < 0xc0) return this.bytes.toString(code & 0x0f ? "utf8" : "hex", this.at, (this.at += size));
    const length = this.#unsigned(width);
    const shared = code >= 0xe0 ? this.#unsigned(1) : undefined;
    const items: Value[] = [];
    while (items.length < length) items.push(this.value(shared));
    if ((code & 0x0f) === 0) return items;
    return new Map(items.flatMap((key, index) => (index % 2 === 0 ? [[key, items[index + 1]] as const] : [])));
  }

  #composite(): Composite {
    const names = NAMES.get(this.value() as number)!;
    const composite: Record<string, Value> = { kind: names[0] };
    (this.value() as Value[]).forEach((field, index) => {
      if (field !== null) composite[names[index + 1]] = field;
    });
    return composite as Composite;
  }

  #unsigned(width: number): number {
    let value = 0;
    for (let left = width; left > 0; left--) value = value * 256 + this.bytes[this.at++];
    return value;
  }
}

/** Cuts one direction of a connection into frames. */
export class FrameParser {
  #rest = Buffer.alloc(0);

  feed(chunks: readonly Uint8Array[]): Frame[] {
    let bytes = Buffer.concat([this.#rest, ...chunks]);
    const frames: Frame[] = [];
    while (bytes.length >= 8) {
      const isHeader = bytes[0] === 0x41;
      const size = isHeader ? 8 : bytes.readUInt32BE(0);
      if (size < 8) throw new Error(`A frame claims to have ${size} bytes`);
      if (size > bytes.length) break;
      const decoder = new Decoder(bytes, isHeader ? 8 : bytes[4] * 4);
      const bare = isHeader ? { kind: "header", protocol: bytes.subarray(4, 8).join(".") } : { kind: "empty" };
      const body = decoder.at === size ? bare : (decoder.value() as Composite);
      if (decoder.at > size) throw new Error(`A ${body.kind} runs past the end of its frame`);
      const channel = isHeader ? 0 : bytes.readUInt16BE(6);
      frames.push({ size, channel, body, payload: bytes.subarray(decoder.at, size) });
      bytes = bytes.subarray(size);
    }
    this.#rest = bytes;
    return frames;
  }
}

export function show(value: Value): string {
  if (typeof value === "string") return value.length > 40 ? `${value.slice(0, 37)}...` : value;
  if (typeof value !== "object" || value === null) return String(value);
  if (Array.isArray(value)) return `[${value.map(show).join(" ")}]`;
  if (value instanceof Map) return `{${[...value].map(([key, item]) => `${show(key)}:${show(item)}`).join(" ")}}`;
  const { kind, role, ...fields } = value;
  const parts = Object.entries(fields).flatMap(([name, field]) =>
    field === false ? [] : [field === true ? name : `${name}=${show(field)}`],
  );
  if (role !== undefined) parts.unshift(role ? "receiver" : "sender");
  return parts.length === 0 ? kind : `${kind}(${parts.join(" ")})`;
}

export function describeFrame({ channel, body, payload }: Frame): string {
  return `[${channel}] ${show(body)}${payload.length > 0 ? ` +${payload.length} bytes` : ""}`;
}
