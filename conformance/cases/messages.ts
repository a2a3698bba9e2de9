// Section 3.2: the message format, and what an intermediary may do to it.
import type { Case } from "../case.js";
import { faultsOf, nameOf } from "../peer/composites.js";
import { entriesOf, lookUp } from "../peer/decode.js";
import {
  contentOf,
  fieldsOf,
  findSection,
  header,
  labelled,
  MARK,
  message,
  properties,
  section,
  sectionsOf,
} from "../peer/messages.js";
import { amqp, type Encoded } from "../peer/values.js";
import { check, checkEach, checkEqual, checkNone } from "../peer/verdicts.js";
import type { Scene } from "../scene/scene.js";
import type { ServerScene } from "../scene/server-scene.js";
import { expectPassage, expectRefusal } from "./steps.js";

const BARE = ["properties", "application-properties", "data", "amqp-sequence", "amqp-value"];
const ORDER =
  /^(header )?(delivery-annotations )?(message-annotations )?(properties )?(application-properties )?((data )+|(amqp-sequence )+|amqp-value )(footer )?$/;

const data = (text: string): Encoded => section("data", amqp.binary(Buffer.from(`${MARK} ${text}`)));
const annotated = (name: "delivery-annotations" | "message-annotations" | "footer", key: string): Encoded =>
  section(name, amqp.fields({ [key]: amqp.string("kept") }));

const ALL_PROPERTIES = properties({
  messageId: amqp.string("id"),
  subject: "subject",
  replyTo: "reply-to",
  correlationId: amqp.ulong(7),
  contentType: "text/plain",
  contentEncoding: "gzip",
  absoluteExpiryTime: Date.UTC(2100, 0),
  creationTime: Date.UTC(2012, 9, 29),
  groupSequence: 1,
  replyToGroupId: "replies",
});

const APPLICATION_PROPERTIES = section(
  "application-properties",
  amqp.map([amqp.string("z"), amqp.uint(1), amqp.string("a"), amqp.boolean(true)]),
);

const EVERY_SECTION = message(
  header({ priority: 4, ttl: 600_000 }),
  annotated("delivery-annotations", "x-opt-hop"),
  annotated("message-annotations", "x-opt-note"),
  ALL_PROPERTIES,
  APPLICATION_PROPERTIES,
  data("1"),
  annotated("footer", "x-opt-hash"),
);

const bareOf = (payload: Buffer): Buffer =>
  message(...sectionsOf(payload).filter((part) => BARE.includes(nameOf(part) ?? "")));

async function relayed(t: Scene, payload: Buffer): Promise<Buffer> {
  await (await t.sender()).deliver(payload);
  return (await t.arrivals(1))[0]!;
}

const keepsBare =
  (payload: Buffer) =>
  async (t: ServerScene): Promise<void> => {
    const bare = bareOf(await relayed(t, payload));
    check(bare.equals(bareOf(payload)), "the bare message, byte for byte as it was sent", sectionsOf(bare));
  };

const takes =
  (...payloads: Buffer[]) =>
  async (t: Scene): Promise<void> => {
    const sender = await t.sender();
    for (const payload of payloads) await sender.deliver(payload);
    if (await t.relays()) await t.arrivals(payloads.length);
  };

const IDS = [
  amqp.ulong(2n ** 64n - 1n),
  amqp.raw("98 f81d4fae7dec11d0a76500a0c91e6bf6"),
  amqp.binary(Buffer.of(0, 255)),
  amqp.string("id"),
];

export const MESSAGES: readonly Case[] = [
  {
    id: "message/every-section",
    section: "3.2",
    level: "MUST",
    covers: ["0.1#1", "0.2#7"],
    rule: "A message with all seven kinds of section is taken.",
    run: takes(EVERY_SECTION),
  },
  {
    id: "message/no-header",
    section: "3.2.1",
    level: "MUST",
    covers: ["3.2.1#1"],
    only: "server",
    rule: "A message without a header has the defaults: not durable, priority 4, no ttl.",
    async run(t) {
      const { durable = false, priority = 4, ttl } = fieldsOf(await relayed(t, labelled("1")), "header");
      checkEqual("durable, priority and ttl", [durable, priority, ttl], [false, 4, undefined]);
    },
  },
  {
    id: "message/several-data-sections",
    section: "3.2.6",
    level: "MUST",
    covers: ["0.1#1"],
    rule: "A body may be several data sections, and all of them count.",
    async run(t) {
      const back = await expectPassage(t, message(data("1"), data("2")));
      const bytes = sectionsOf(back ?? message(data("1"), data("2"))).flatMap((part) =>
        Buffer.isBuffer(part.items[1]?.scalar) ? [part.items[1].scalar] : [],
      );
      checkEqual("the data", Buffer.concat(bytes).toString(), `${MARK} 1${MARK} 2`);
    },
  },
  {
    id: "message/several-sequence-sections",
    section: "3.2.7",
    level: "MUST",
    covers: ["0.1#1"],
    rule: "A body may be several amqp-sequence sections.",
    run: takes(
      message(
        ...["1", "2"].map((label) => section("amqp-sequence", amqp.list([amqp.string(MARK), amqp.string(label)]))),
      ),
    ),
  },
  {
    id: "message/empty-sections",
    section: "3.2",
    level: "MUST",
    covers: ["0.1#1"],
    rule: "A header, annotations and properties may each be there and hold nothing.",
    run: takes(
      labelled(
        "1",
        header({}),
        section("message-annotations", amqp.map([])),
        properties({}),
        section("application-properties", amqp.map([])),
      ),
    ),
  },
  {
    id: "message/symbolic-descriptors",
    section: "3.2",
    level: "MUST",
    covers: ["0.1#1"],
    rule: "Sections are understood by their symbolic descriptors too.",
    run: takes(
      message(
        amqp.described(amqp.symbol("amqp:header:list"), amqp.list([])),
        amqp.described(amqp.symbol("amqp:properties:list"), amqp.list([amqp.string("id")])),
        amqp.described(amqp.symbol("amqp:amqp-value:*"), amqp.string(MARK)),
      ),
    ),
  },
  {
    id: "message/every-id-type",
    section: "3.2.4",
    level: "MUST",
    covers: ["0.1#1"],
    rule: "A message-id or correlation-id may be a ulong, a uuid, binary or a string.",
    run: takes(...IDS.map((id) => labelled("1", properties({ messageId: id, correlationId: id })))),
  },
  {
    id: "message/sends-sections-in-order",
    section: "3.2",
    level: "MUST",
    covers: ["0.1#1", "0.2#8"],
    rule: "A message that is sent has format 0, known sections in their order, one kind of body, and fields of the defined types.",
    async run(t) {
      const receiver = await t.receiver();
      await t.feed(EVERY_SECTION);
      const { payload, first } = await receiver.next();
      const sections = sectionsOf(payload);
      checkEqual("the message-format", first.messageFormat ?? 0, 0);
      check(
        ORDER.test(sections.map((part) => `${nameOf(part)} `).join("")),
        "sections in the standard's order",
        sections.map(nameOf),
      );
      checkNone(
        sections.flatMap((part) => faultsOf(part).mistyped),
        "fields of the defined types",
      );
    },
  },
  {
    id: "message/sends-sound-annotations",
    section: "3.2.10",
    level: "MUST",
    covers: ["3.2.2#1"],
    rule: "Annotations that are sent have symbols or ulongs for keys, and an error under the key rejected.",
    async run(t) {
      const back = await relayed(t, labelled("1"));
      const maps = (["delivery-annotations", "message-annotations", "footer"] as const).map((name) =>
        contentOf(back, name),
      );
      checkEach(
        maps.flatMap(entriesOf).map(([key]) => key),
        ({ type }) => type === "symbol" || type === "ulong",
        "a symbol or a ulong as the key",
      );
      const rejected = lookUp(maps[0], "rejected");
      check(!rejected || nameOf(rejected) === "error", "an error under rejected", rejected);
    },
  },
  {
    id: "message/sends-sound-content-encoding",
    section: "3.2.4",
    level: "MUST",
    covers: ["3.2.4#2", "3.2.4#3"],
    only: "client",
    rule: "A content-encoding is set only on a body of data, and is never identity.",
    async run(t) {
      await (await t.sender()).enqueue([labelled("1"), message(data("2"))]);
      for (const payload of await t.arrivals(2)) {
        const { contentEncoding } = fieldsOf(payload, "properties");
        const isSound =
          contentEncoding === undefined || (contentEncoding !== "identity" && findSection(payload, "data"));
        check(isSound, "no such content-encoding", findSection(payload, "properties"));
      }
    },
  },
  {
    id: "message/optional-annotation-is-ignored",
    section: "3.2.10",
    level: "MUST",
    covers: ["3.2.10#1"],
    rule: "An annotation whose key starts with x-opt- is ignored if it is not understood.",
    run: takes(
      labelled(
        "1",
        annotated("delivery-annotations", "x-opt-unheard-of"),
        annotated("message-annotations", "x-opt-unheard-of"),
      ),
    ),
  },
  {
    id: "message/unknown-annotation-detaches",
    section: "3.2.10",
    level: "MUST",
    covers: ["3.2.10#2"],
    rule: "Any other annotation that is not understood detaches the link with not-implemented.",
    async run(t) {
      const sender = await t.sender();
      const delivery = await sender.send(labelled("1", annotated("message-annotations", "x-unheard-of")));
      await sender.until("an answer", () => sender.remoteDetach ?? delivery.state);
      await t.quiet();
      const detach = sender.remoteDetach;
      check(
        detach?.error?.condition === "amqp:not-implemented",
        "a detach with amqp:not-implemented",
        detach ?? delivery.dispositions[0],
      );
    },
  },
  {
    id: "message/refuses-garbage",
    section: "3.2",
    level: "SHOULD",
    only: "client",
    rule: "A payload that is not a message is not accepted by the application that it reaches.",
    run: (t) => expectRefusal(t, (sender) => sender.send(Buffer.from(`\xff${MARK}`, "latin1"))),
  },
  {
    id: "relay/keeps-properties",
    section: "3.2.4",
    level: "MUST",
    covers: ["3.2#2", "3.2.4#1", "0.2#8"],
    only: "server",
    rule: "An intermediary passes on the properties, the application-properties and the body unaltered.",
    run: keepsBare(EVERY_SECTION),
  },
  {
    id: "relay/inserts-no-section",
    section: "3.2",
    level: "MUST",
    covers: ["3.2#1", "0.2#8"],
    only: "server",
    rule: "An intermediary adds no section to a bare message that is only a body.",
    run: keepsBare(labelled("1")),
  },
  {
    id: "relay/keeps-encoding",
    section: "3.2",
    level: "MUST",
    covers: ["3.2#2"],
    only: "server",
    rule: "An intermediary keeps the very bytes of the bare message, also where shorter ones would mean the same.",
    run: keepsBare(
      message(
        amqp.described(amqp.ulong(0x73), amqp.list([amqp.string("id", true), amqp.null, amqp.null], true)),
        section("application-properties", amqp.map([amqp.string("key", true), amqp.uint(0, true)], true)),
        section("amqp-value", amqp.list([amqp.string(MARK, true), amqp.boolean(true, true)], true)),
      ),
    ),
  },
  {
    id: "relay/keeps-body-sections",
    section: "3.2",
    level: "MUST",
    covers: ["3.2#2"],
    only: "server",
    rule: "An intermediary neither joins nor drops the sections of a body.",
    run: keepsBare(message(data("1"), section("data", amqp.binary(Buffer.alloc(0))), data("2"))),
  },
  {
    id: "relay/keeps-message-annotations",
    section: "3.2.3",
    level: "MUST",
    covers: ["3.2.3#1"],
    only: "server",
    rule: "An intermediary passes message-annotations on.",
    async run(t) {
      const annotations = contentOf(await relayed(t, EVERY_SECTION), "message-annotations");
      checkEqual("the annotation", lookUp(annotations, "x-opt-note")?.scalar, "kept");
    },
  },
  {
    id: "relay/drops-delivery-annotations",
    section: "3.2.2",
    level: "SHOULD",
    only: "server",
    rule: "Delivery-annotations are for one hop, and an intermediary does not pass on those that it does not know.",
    async run(t) {
      const annotations = contentOf(await relayed(t, EVERY_SECTION), "delivery-annotations");
      checkEqual("the annotation", lookUp(annotations, "x-opt-hop"), undefined);
    },
  },
  {
    id: "relay/keeps-footer",
    section: "3.2.9",
    level: "SHOULD",
    only: "server",
    rule: "An intermediary passes on the footer, which holds the bare message's hashes and signatures.",
    async run(t) {
      checkEqual(
        "the footer's entry",
        lookUp(contentOf(await relayed(t, EVERY_SECTION), "footer"), "x-opt-hash")?.scalar,
        "kept",
      );
    },
  },
  {
    id: "relay/durable-is-kept-or-refused",
    section: "3.2.1",
    level: "MUST",
    covers: ["3.2.1#3", "3.2.1#4"],
    only: "server",
    rule: "A durable message is passed on as durable, or else refused with precondition-failed.",
    async run(t) {
      const sender = await t.sender();
      const delivery = await sender.send(labelled("1", header({ durable: true })));
      const answer = await sender.until("an outcome or a detach", () => delivery.state ?? sender.remoteDetach);
      if (answer.kind !== "accepted")
        return check(answer.error?.condition === "amqp:precondition-failed", "amqp:precondition-failed", answer);
      checkEqual("durable", fieldsOf((await t.arrivals(1))[0]!, "header").durable, true);
    },
  },
];
