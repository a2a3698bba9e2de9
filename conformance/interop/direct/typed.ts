import {
  array,
  byte,
  char,
  decimal64,
  double,
  float,
  int,
  listen,
  long,
  short,
  symbol,
  timestamp,
  ubyte,
  uint,
  ulong,
  ushort,
  uuid,
  value,
} from "linkwire";
import type { Test } from "tap";
import type { Program } from "../../../tools/peers/program.js";

const ID = uuid("f81d4fae-7dec-11d0-a765-00a0c91e6bf6");

/** The same values as the typed peers hold in their own languages. */
export const VALUES = {
  boolean: true,
  ubyte: ubyte(255),
  ushort: ushort(65535),
  uint: uint(2 ** 32 - 1),
  ulong: ulong(2n ** 64n - 1n),
  byte: byte(-128),
  short: short(-32768),
  int: int(-(2 ** 31)),
  long: long(-(2n ** 63n)),
  float: float(1.5),
  double: double(10),
  decimal64: decimal64("1.10"),
  char: char("é"),
  timestamp: timestamp(1311704463521),
  uuid: ID,
  binary: Uint8Array.of(0, 255),
  string: "héllo 😀",
  symbol: symbol("a:b"),
  list: [int(1), "two"],
  map: { n: short(1) },
  array: array("int", [1, 2]),
};

/** Lets a client send to "in" and take `outgoing` from "out". Gives the exact view of its messages, and its output. */
export async function serve(program: Program, outgoing) {
  const peer = await listen({ port: 0 });
  try {
    const received = [];
    void (await peer.openReceiver("in")).consume(({ message }) => received.push(message.exact));
    const sent = (await peer.openSender("out")).sendAll(outgoing);
    const [output] = await Promise.all([program.run([peer.url]), sent]);
    return { received, lines: output.split("\n") };
  } finally {
    await peer.close({ timeoutMs: 0 });
  }
}

/** Exchanges a message for each type in `theirView`, which says how the client prints that value. */
export async function exchangeTyped(t: Test, program: Program, theirView: Record<string, string>) {
  const messages = Object.keys(theirView).map((subject) => ({
    subject,
    messageId: ID,
    applicationProperties: { n: short(7) },
    body: subject === "binary" ? value(VALUES.binary) : VALUES[subject],
  }));
  const { received, lines } = await serve(program, messages);

  t.equal(received.length, messages.length);
  for (const expected of messages) {
    const { subject, messageId, applicationProperties, body } = received.find((m) => m.subject === expected.subject);
    t.strictSame({ subject, messageId, applicationProperties, body }, expected, `we read their ${subject}`);
  }
  const short7 = theirView.short.replace("-32768", "7");
  t.strictSame(
    lines.map((line) => line.split("\t")),
    Object.entries(theirView).map(([subject, body]) => [subject, body, theirView.uuid, short7]),
    "they read ours",
  );
}
