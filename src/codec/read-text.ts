import { ASCII_READERS } from "./ascii.generated.js";
import { malformed } from "./faults.js";
import type { Reader } from "./reader.js";

const utf8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
const SHORT_BYTES = ASCII_READERS.length - 1;
const KEY_SLOTS = 1024;
const keys = new Array<string>(KEY_SLOTS).fill("");
/** For each slot, the length of its key and then the key's bytes. */
const keyBytes = new Uint8Array(KEY_SLOTS * (SHORT_BYTES + 1));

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
  const bytes = reader.bytes;
  const ascii = count <= SHORT_BYTES ? ASCII_READERS[count]!(bytes, start) : undefined;
  return ascii ?? decodeUtf8(bytes.subarray(start, start + count));
}

/** Like {@link readText}, for map keys. They repeat, and a string that was a property name before is quick to be one again. */
export function readKey(reader: Reader, count: number): string {
  if (count > SHORT_BYTES || count === 0) return readText(reader, count);
  const start = reader.advance(count);
  const bytes = reader.bytes;
  const hash = 7 * count + 31 * bytes[start]! + 67 * bytes[start + (count >> 1)]! + bytes[start + count - 1]!;
  const slot = hash & (KEY_SLOTS - 1);
  const known = slot * (SHORT_BYTES + 1);
  if (keyBytes[known] === count) {
    let index = 0;
    while (index < count && keyBytes[known + 1 + index] === bytes[start + index]) index++;
    if (index === count) return keys[slot]!;
  }
  reader.position = start;
  keys[slot] = readText(reader, count);
  keyBytes[known] = count;
  for (let index = 0; index < count; index++) keyBytes[known + 1 + index] = bytes[start + index]!;
  return keys[slot];
}
