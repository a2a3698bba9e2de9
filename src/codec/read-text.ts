import { ASCII_READERS } from "./ascii.generated.js";
import { malformed } from "./faults.js";
import type { Reader } from "./reader.js";

const utf8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
const asciiReaders = ASCII_READERS;
const SHORT_BYTES = ASCII_READERS.length - 1;
const SLOT_BITS = 10;
const KEY_SLOTS = 1 << SLOT_BITS;
const SLOT_WORDS = 1 + SHORT_BYTES / 4;
const keys = new Array<string>(KEY_SLOTS).fill("");
const isName = new Uint8Array(KEY_SLOTS);
/** For each slot: the length of its key, its last four bytes, and the bytes before those in fours. */
const keyWords = new Int32Array(KEY_SLOTS * SLOT_WORDS);

export function decodeUtf8(bytes: Uint8Array): string {
  try {
    return utf8.decode(bytes);
  } catch {
    throw malformed("text is not valid UTF-8");
  }
}

/** Reads `count` bytes of UTF-8. */
export function readText(reader: Reader, count: number): string {
  return textAt(reader.bytes, reader.advance(count), count);
}

export function textAt(bytes: Uint8Array, start: number, count: number): string {
  const ascii = count <= SHORT_BYTES ? asciiReaders[count]!(bytes, start) : undefined;
  return ascii ?? decodeUtf8(bytes.subarray(start, start + count));
}

/** Like {@link textAt}, for map keys. They repeat, and a string that was a property name before is quick to be one again. */
export function keyAt(bytes: Uint8Array, start: number, count: number): string {
  if (count > SHORT_BYTES || count === 0) return textAt(bytes, start, count);
  const tailAt = start + count - 4;
  const tail =
    count >= 4
      ? wordAt(bytes, tailAt)
      : bytes[start]! | (bytes[start + (count >> 1)]! << 8) | (bytes[start + count - 1]! << 16);
  const slot = Math.imul(tail ^ (count << 5) ^ (bytes[start]! << 13), 0x9e3779b1 | 0) >>> (32 - SLOT_BITS);
  let word = slot * SLOT_WORDS;
  if (keyWords[word] === count && keyWords[word + 1] === tail) {
    let at = start;
    for (word += 2; at < tailAt && keyWords[word] === wordAt(bytes, at); at += 4) word++;
    if (at >= tailAt) return isName[slot] === 1 ? keys[slot]! : makeName(slot);
  }
  return learnKey(bytes, start, count, slot, tail);
}

function learnKey(bytes: Uint8Array, start: number, count: number, slot: number, tail: number): string {
  const key = (keys[slot] = textAt(bytes, start, count));
  isName[slot] = 0;
  let word = slot * SLOT_WORDS;
  keyWords[word++] = count;
  keyWords[word++] = tail;
  for (let at = start; at < start + count - 4; at += 4) keyWords[word++] = wordAt(bytes, at);
  return key;
}

/** Swaps a key that has come twice for the engine's own copy of that property name, which it knows by its address. */
function makeName(slot: number): string {
  isName[slot] = 1;
  return (keys[slot] = Object.keys({ [keys[slot]!]: 0 })[0]!);
}

function wordAt(bytes: Uint8Array, at: number): number {
  return bytes[at]! | (bytes[at + 1]! << 8) | (bytes[at + 2]! << 16) | (bytes[at + 3]! << 24);
}
