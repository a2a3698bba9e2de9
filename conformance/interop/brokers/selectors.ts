// A differential test: the same selectors over the same messages, in Artemis and in our own filters.
import fc from "fast-check";
import { decodeExact, double, encode, int, uuid } from "../../../src/codec.js";
import { compileSelector } from "../../../src/nodes/filters/selector/parser.js";
import { filterable, rows, selectors } from "../../../test/support/selectors.js";
import type { Scenario } from "./description.js";
import { END, untilEnd } from "./steps.js";

const SEED = 20261226;

const FIELDS = [
  { durable: false },
  { durable: true, priority: 7, subject: "a", messageId: "ID:a", correlationId: "a", creationTime: new Date(5) },
  { durable: false, messageId: "a", correlationId: 42n, groupId: "g", groupSequence: 3 },
  { durable: false, messageId: uuid("123e4567-e89b-12d3-a456-426614174000"), correlationId: Uint8Array.of(1, 0xab) },
];

/** What the random selectors leave out. */
const WRITTEN = [
  "JMSDeliveryMode = 'PERSISTENT'",
  "JMSDeliveryMode = 'NON_PERSISTENT'",
  "JMSPriority = 4",
  "JMSPriority > 4",
  "JMSType = 'a'",
  "JMSTimestamp = 5",
  "JMSTimestamp = 0",
  "JMSExpiration = 0",
  "JMSCorrelationID = 'a'",
  "JMSCorrelationID = 'ID:AMQP_ULONG:42'",
  "JMSXGroupID = 'g' AND JMSXGroupSeq = 3",
  "i = 0x7 OR i = 010 OR j = 3L",
  "d > .5 AND d < 7E0",
  `"s" = 'it''s'`,
  "i % 2 = 1",
  "NOT (i = 'a')",
  "i NOT LIKE 'a'",
];

/** The differences that docs/filters.md lists. */
const DISPUTED = [
  "t = t",
  "s <> t",
  "i <> 'a'",
  "i NOT IN ('a')",
  "7 / 2 = 3",
  "i / 0 > 1",
  "d * 0 = 0",
  "NOT i = 1",
  "s > t",
  "JMSMessageID = 'ID:a'",
  "JMSCorrelationID = 'ID:AMQP_BINARY:01AB'",
];

export const sameSelections: Scenario = {
  name: "Linkwire's own selectors choose the same messages",
  async run(t, { connection, queue }) {
    const samples = fc.sample(rows, { seed: SEED, numRuns: 24 }).map((row, index) => ({
      fields: FIELDS[index % FIELDS.length],
      properties: { ...row, ...("d" in row && { d: double(row.d) }), ...("i" in row && { i: int(row.i) }) },
    }));
    const random = fc.sample(selectors({ loose: false }), { seed: SEED, numRuns: 400 }).map(({ text }) => text);
    const all = [...new Set([...WRITTEN, ...DISPUTED, ...random])];

    const address = await queue();
    const sender = await connection.openSender(address);
    await sender.sendAll(
      samples.map(({ fields, properties }, body) => ({ ...fields, applicationProperties: properties, body })),
    );
    await sender.send({ applicationProperties: { marker: true }, priority: 0, body: END });
    const theirs = await Promise.all(
      all.map(async (text) => {
        const selector = `marker IS NOT NULL OR (${text})`;
        await using browser = await connection.openReceiver(address, { selector, browse: true });
        return (await untilEnd(browser)).sort((a, b) => a - b);
      }),
    );

    const held = samples.map(({ fields, properties }) => filterable(decodeExact(encode(properties)), fields));
    const differing = all.filter((text, index) => {
      const matches = compileSelector(text);
      return String(held.flatMap((message, body) => (matches(message) ? [body] : []))) !== String(theirs[index]);
    });
    t.strictSame(differing, DISPUTED, `of ${all.length} selectors, only the known ones differ`);
    const telling = theirs.filter((chosen) => chosen.length > 0 && chosen.length < samples.length);
    t.ok(telling.length > 250, `${telling.length} choose some messages and not others`);
  },
};
