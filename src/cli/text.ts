import { isUtf8 } from "node:buffer";

/** What a terminal would act on instead of showing: controls other than tab, and marks that break or reorder a line. */
const UNPRINTABLE = /(?!\t)[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu;

/** Controls that text files do not hold. Escape is let through, for coloured logs. */
// eslint-disable-next-line no-control-regex
const NOT_TEXT = /[\0-\x08\x0e-\x1a\x1c-\x1f]/;

export function isPrintable(text: string): boolean {
  return text.search(UNPRINTABLE) === -1;
}

/** Writes what is unprintable as JSON's `\u` escapes. */
export function escapeUnprintable(text: string): string {
  return text.replace(UNPRINTABLE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** A usage error quotes a misplaced argument, which may be a URL, a connection string or a guess at a password option. */
export function withoutSecrets(text: string): string {
  return text
    .replace(/:\/\/.*@/g, "://…@")
    .replace(/(:\/\/[^\s?]*\?)[^\s']+/g, "$1…")
    .replace(/(SharedAccess(?:Key|Signature)\s*=)[^;']+/gi, "$1…")
    .replace(/(unknown option '(?:--[\w-]+=|-\w)).+'/, "$1…'");
}

export function toBuffer(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** The text that these bytes spell in UTF-8, unless they are binary data. */
export function asText(bytes: Uint8Array): string | undefined {
  const text = isUtf8(bytes) ? toBuffer(bytes).toString() : undefined;
  return text === undefined || NOT_TEXT.test(text) ? undefined : text;
}
