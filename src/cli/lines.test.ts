import t from "tap";
import { decodeMessage, encodeMessage } from "../codec.js";
import { formatBody } from "./body-line.js";
import { readLines } from "./lines.js";

async function linesOf(input, chunkBytes = Infinity, maxBytes?) {
  const bytes = Buffer.from(input);
  const chunks = [];
  for (let at = 0; at < bytes.length; at += chunkBytes) chunks.push(bytes.subarray(at, at + chunkBytes));
  const lines = [];
  try {
    for await (const line of readLines(chunks, maxBytes)) lines.push(line);
  } catch (error) {
    lines.push(error);
  }
  return lines;
}

t.test("lines are the same however the file was saved, and wherever the input is split", async (t) => {
  for (const input of ["é 1\n\n 🙂\n", "é 1\n\n 🙂", "\ufeffé 1\r\n\r\n 🙂\r\n"]) {
    for (const size of [1, 2, 100]) t.strictSame(await linesOf(input, size), ["é 1", "", " 🙂"]);
  }
  t.strictSame(await linesOf(""), []);
  t.strictSame(await linesOf("\ufeff"), []);
  t.strictSame(await linesOf("10%\r20%\n"), ["10%\r20%"]);
});

t.test("a line that cannot be read fails in its own place", async (t) => {
  t.match(await linesOf(Buffer.from("ok\ncaf\xe9\n", "latin1")), ["ok", { message: /not UTF-8/ }]);
  t.match(await linesOf(Buffer.from("\ufeffok\n", "utf16le")), [{ message: /not UTF-8/ }]);
  t.match(await linesOf("a\rb\r"), [{ message: /CR alone/ }]);
  t.match(await linesOf("12345\n123456", 2, 5), ["12345", { message: /limit of 5 bytes/ }]);
});

t.test("a body is one line with one reading", async (t) => {
  const cases = [
    ['"a",\tb\\n', '"a",\tb\\n'],
    [Buffer.from('{"id":7}'), '{"id":7}'],
    [{ id: 7 }, '{"id":7}'],
    [null, ""],
    ["a\nb", '{"$string":"a\\nb"}'],
    [Buffer.from("a\r"), '{"$string":"a\\r"}'],
    [Uint8Array.of(0, 1), '{"$binary":"AAE="}'],
    [Uint8Array.of(255), '{"$binary":"/w=="}'],
    ['{"$binary":"AAE="}', '{"$string":"{\\"$binary\\":\\"AAE=\\"}"}'],
    ["\x1b[2J\x9b\u202e", "\x1b[2J\x9b\u202e", '{"$string":"\\u001b[2J\\u009b\\u202e"}'],
  ];
  for (const [body, piped, shown = piped] of cases) {
    const message = decodeMessage(encodeMessage({ body }));
    t.strictSame([formatBody(message, false), formatBody(message, true)], [piped, shown]);
  }
});
