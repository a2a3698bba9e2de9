import layouts from "buffer-layout";
import { type Composite, type CompositeInit, encodeComposite, readComposite, type Style } from "./composites.js";
import { decode, Malformed, type Value } from "./decode.js";
import { type Encoded, isEncoded } from "./values.js";

interface FrameHeader {
  /** Of the whole frame, in bytes. */
  readonly size: number;
  /** Where the body starts, in words of four bytes. */
  readonly doff: number;
  /** 0 for AMQP, and 1 for SASL. */
  readonly type: number;
  /** The session's channel, as the frame's sender numbers it. */
  readonly channel: number;
}

interface ProtocolHeader {
  readonly magic: number;
  readonly id: number;
  readonly major: number;
  readonly minor: number;
  readonly revision: number;
}

const { u8, u16be, u32be } = layouts;
const FRAME_HEADER = layouts.struct<FrameHeader>([u32be("size"), u8("doff"), u8("type"), u16be("channel")]);
const PROTOCOL_HEADER = layouts.struct<ProtocolHeader>([
  u32be("magic"),
  u8("id"),
  u8("major"),
  u8("minor"),
  u8("revision"),
]);

const MAGIC = Buffer.from("AMQP").readUInt32BE();
const NOTHING = Buffer.alloc(0);
/** More than any case lets a peer send. Other protocols' first bytes read as far more. */
const MAX_FRAME_BYTES = 16 * 1024 * 1024;

export const [AMQP_FRAME, SASL_FRAME] = [0, 1];
export const [AMQP_ID, TLS_ID, SASL_ID] = [0, 2, 3];

/** What a peer sent: a frame, with the fields of its performative, or a protocol header, whose bytes are the payload. */
export interface Frame extends Omit<Composite, "kind">, FrameHeader {
  /** The name of its performative, or what it is if it has none. */
  readonly kind: Composite["kind"] | "empty" | "protocol-header";
  /** The performative as it was encoded. */
  readonly performative?: Value;
  /** What follows the performative. */
  readonly payload: Buffer;
}

/** What is not given is worked out, and what is given is written even if it is wrong. */
export interface FrameOptions extends Partial<FrameHeader> {
  /** What follows the performative. */
  readonly payload?: Uint8Array | undefined;
  /** Bytes between the header and the body, in a multiple of four. */
  readonly extendedHeader?: Uint8Array;
  /** How to encode the performative. */
  readonly style?: Style | undefined;
}

/** The eight bytes that start a conversation. `id` is 0 for AMQP, 2 for TLS and 3 for SASL. */
export function protocolHeader(id = AMQP_ID, major = 1, minor = 0, revision = 0): Buffer {
  const bytes = Buffer.alloc(PROTOCOL_HEADER.span);
  PROTOCOL_HEADER.encode({ magic: MAGIC, id, major, minor, revision }, bytes);
  return bytes;
}

export function readProtocolHeader({ payload }: Frame): ProtocolHeader {
  return PROTOCOL_HEADER.decode(payload);
}

/** The bytes of one frame. With no body, it is an empty frame. */
export function encodeFrame(body?: CompositeInit | Encoded, options: FrameOptions = {}): Buffer {
  const { payload = NOTHING, extendedHeader = NOTHING, style, ...given } = options;
  const isSasl = body !== undefined && !isEncoded(body) && body.kind.startsWith("sasl-");
  const performative = body === undefined ? NOTHING : (isEncoded(body) ? body : encodeComposite(body, style)).encoded;
  const bytes = Buffer.concat([Buffer.alloc(FRAME_HEADER.span), extendedHeader, performative, payload]);
  const doff = (FRAME_HEADER.span + extendedHeader.length) / 4;
  FRAME_HEADER.encode(
    { size: bytes.length, doff, type: isSasl ? SASL_FRAME : AMQP_FRAME, channel: 0, ...given },
    bytes,
  );
  return bytes;
}

/** The frame or protocol header that `bytes` start with, once it is all there. Throws `Malformed`. */
export function readFrame(bytes: Buffer): Frame | undefined {
  if (bytes.length < FRAME_HEADER.span) return undefined;
  if (PROTOCOL_HEADER.decode(bytes).magic === MAGIC) {
    const size = PROTOCOL_HEADER.span;
    return { kind: "protocol-header", size, doff: 0, type: 0, channel: 0, payload: bytes.subarray(0, size) };
  }
  const header = FRAME_HEADER.decode(bytes);
  const { size, doff } = header;
  if (size > MAX_FRAME_BYTES) throw new Malformed("bytes that are neither a protocol header nor a frame");
  if (doff < 2 || doff * 4 > size) throw new Malformed(`a frame of ${size} bytes whose body starts at ${doff * 4}`);
  if (bytes.length < size) return undefined;
  const body = bytes.subarray(doff * 4, size);
  if (body.length === 0) return { ...header, kind: "empty", payload: NOTHING };
  const performative = decode(body);
  const payload = body.subarray(performative.encoded.length);
  return { ...readComposite(performative), ...header, performative, payload };
}
