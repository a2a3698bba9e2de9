import { encodeMessage } from "linkwire/codec";

export const OVER_LIMIT = { condition: "amqp:resource-limit-exceeded" };

/** An encoded message of exactly this size, which must be over 263 bytes. Its body has 8 fewer. */
export const messageOfSize = (bytes) => encodeMessage({ body: new Uint8Array(bytes - 8) });

/** Text of this many bytes in UTF-8, and half as many characters. */
export const textOfSize = (bytes) => "é".repeat(bytes >> 1) + "e".repeat(bytes % 2);
