import { malformed } from "./faults.js";
import type { Reader } from "./reader.js";

const utf8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
const chars = String.fromCharCode;
/** Up to this length, building an ASCII string here is faster than a call to the decoder. */
const SHORT_BYTES = 48;
const KEY_SLOTS = 1024;
const keys = new Array<string>(KEY_SLOTS).fill("");

export function decodeUtf8(bytes: Uint8Array): string {
  try {
    return utf8.decode(bytes);
  } catch {
    throw malformed("text is not valid UTF-8");
  }
}

/** Reads `count` bytes of UTF-8. */
export function readText(reader: Reader, count: number): string {
  const start = reader.advance(count);
  const end = start + count;
  const bytes = reader.bytes;
  return (count <= SHORT_BYTES ? ascii(bytes, start, end) : undefined) ?? decodeUtf8(bytes.subarray(start, end));
}

/** Like {@link readText}, for map keys. They repeat, and a string that was a property name before is quick to be one again. */
export function readKey(reader: Reader, count: number): string {
  if (count > SHORT_BYTES) return readText(reader, count);
  const start = reader.advance(count);
  const end = start + count;
  const bytes = reader.bytes;
  let hash = count;
  let bits = 0;
  for (let at = start; at < end; at++) {
    const octet = bytes[at]!;
    hash = (Math.imul(hash, 31) + octet) | 0;
    bits |= octet;
  }
  if (bits > 0x7f) return decodeUtf8(bytes.subarray(start, end));

  const slot = hash & (KEY_SLOTS - 1);
  const known = keys[slot]!;
  if (known.length === count) {
    let index = 0;
    while (index < count && known.charCodeAt(index) === bytes[start + index]) index++;
    if (index === count) return known;
  }
  return (keys[slot] = ascii(bytes, start, end)!);
}

function ascii(bytes: Uint8Array, start: number, end: number): string | undefined {
  let text = "";
  let bits = 0;
  let at = start;
  for (; at + 4 <= end; at += 4) {
    const a = bytes[at]!;
    const b = bytes[at + 1]!;
    const c = bytes[at + 2]!;
    const d = bytes[at + 3]!;
    bits |= a | b | c | d;
    text += chars(a, b, c, d);
  }
  for (; at < end; at++) {
    bits |= bytes[at]!;
    text += chars(bytes[at]!);
  }
  return bits > 0x7f ? undefined : text;
}
