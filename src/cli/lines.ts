/** Room for a message of the default limit, 128 MiB, in base64. */
const MAX_LINE_BYTES = 256 * 1024 * 1024;

const LF = 0x0a;
const CR = 0x0d;

/** It also drops the byte order mark with which Windows starts a file. */
const utf8 = new TextDecoder("utf-8", { fatal: true });

/** The lines of UTF-8 text, ended by LF or CRLF or the end of the input. It throws in place of a line it cannot read. */
export async function* readLines(input: AsyncIterable<Buffer>, maxBytes = MAX_LINE_BYTES): AsyncGenerator<string> {
  let parts: Buffer[] = [];
  let length = 0;
  let sawLineFeed = false;

  function takeLine(): string {
    const line = parts.length === 1 ? parts[0]! : Buffer.concat(parts);
    parts = [];
    length = 0;
    try {
      return utf8.decode(line.at(-1) === CR ? line.subarray(0, -1) : line);
    } catch (cause) {
      throw new Error("It is not UTF-8 text. Save the input as UTF-8; --json can carry binary bodies.", { cause });
    }
  }

  for await (const chunk of input) {
    for (let start = 0; start < chunk.length;) {
      const lineFeed = chunk.indexOf(LF, start);
      const end = lineFeed === -1 ? chunk.length : lineFeed;
      parts.push(chunk.subarray(start, end));
      length += end - start;
      if (length > maxBytes) throw new Error(`It is longer than the limit of ${maxBytes} bytes.`);
      if (lineFeed === -1) break;
      sawLineFeed = true;
      start = end + 1;
      yield takeLine();
    }
  }

  const last = takeLine();
  if (!sawLineFeed && last.includes("\r"))
    throw new Error("The input's lines end in CR alone. Save it with LF or CRLF.");
  if (last !== "") yield last;
}
