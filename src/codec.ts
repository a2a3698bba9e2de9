// The `linkwire/codec` entry point: AMQP 1.0 values and messages, with no connection. It runs in browsers too.
export { array } from "./codec/array.js";
export { type Decimal, type DecimalInput, decimal32, decimal64, decimal128 } from "./codec/decimal.js";
export type { TypeName } from "./codec/format-codes.js";
export { decode, decodeExact, encode } from "./codec/standalone.js";
export type { AmqpArray, Described, Typed, Uuid } from "./codec/typed.js";
export {
  byte,
  char,
  described,
  double,
  float,
  int,
  long,
  short,
  symbol,
  timestamp,
  ubyte,
  uint,
  ulong,
  ushort,
  uuid,
} from "./codec/values.js";
export { AmqpError, type ErrorCode } from "./errors/amqp-error.js";
export { type Body, data, json, sequence, value } from "./message/body.js";
export { decodeMessage } from "./message/decode.js";
export { encodeMessage } from "./message/encode.js";
export type { ExactMessage, Message, MessageId, MessageInit } from "./message/message.js";
export { type StreamSource, stream } from "./message/streamed.js";
