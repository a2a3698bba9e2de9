// Sections 1.2 to 1.6: how frames are encoded, well and badly.
import type { Case } from "../case.js";
import { encodeComposite, faultsOf, type Fields, type Style } from "../peer/composites.js";
import { entriesOf, walk } from "../peer/decode.js";
import { contentOf, labelled, MARK, message, section } from "../peer/messages.js";
import { amqp, type Encoded } from "../peer/values.js";
import { checkEach, checkEqual, checkNone } from "../peer/verdicts.js";
import type { Scene } from "../scene/scene.js";
import { BEGIN, converse } from "./steps.js";

const readsStyle =
  (style: Style) =>
  async (t: Scene): Promise<void> => {
    const sender = await t.sender({ style });
    await sender.deliver(labelled("1"), { more: false });
    await sender.finish();
  };

const readsCapabilities =
  (capabilities: Fields["desiredCapabilities"]) =>
  async (t: Scene): Promise<void> => {
    const fields = { offeredCapabilities: capabilities, desiredCapabilities: capabilities };
    await (await t.link({ open: fields, begin: fields, attach: fields })).finish();
  };

/** The fault is in a begin, the first frame at which the target has a way to say what is wrong. */
const refusesBegin =
  (fields: Fields, spoil = (begin: Encoded) => begin) =>
  async (t: Scene): Promise<void> => {
    const connection = await t.open();
    const { remote } = await connection.nextSession();
    connection.send(spoil(encodeComposite({ ...BEGIN, remoteChannel: remote?.channel, ...fields })));
    await connection.complaint();
  };

const KEY = amqp.symbol("key");

export const ENCODINGS: readonly Case[] = [
  {
    id: "encoding/symbolic-descriptors",
    section: "1.3.3",
    level: "MUST",
    covers: ["0.2#3"],
    rule: "Performatives and their parts are understood by their symbolic descriptors too.",
    run: readsStyle({ descriptor: "symbol" }),
  },
  {
    id: "encoding/wide-descriptors",
    section: "1.5",
    level: "MUST",
    covers: ["0.2#3"],
    rule: "A numeric descriptor is understood in its eight-byte encoding.",
    run: readsStyle({ descriptor: "wide" }),
  },
  {
    id: "encoding/wide-fields",
    section: "1.2",
    level: "MUST",
    covers: ["0.2#3"],
    rule: "Performatives are understood with every field in its longest encoding.",
    run: readsStyle({ wide: true }),
  },
  {
    id: "encoding/trailing-nulls",
    section: "1.4",
    level: "MUST",
    rule: "Null fields at the end of a composite mean the same written out as left out.",
    run: readsStyle({ trailingNulls: true }),
  },
  {
    id: "encoding/multiple-as-single",
    section: "1.4",
    level: "MUST",
    rule: "A field that takes several values takes a single one that is not in an array.",
    run: readsCapabilities(amqp.symbol("example:one")),
  },
  {
    id: "encoding/multiple-as-array",
    section: "1.4",
    level: "MUST",
    rule: "A field that takes several values takes an array of them.",
    run: readsCapabilities(["example:one", "example:two"]),
  },
  {
    id: "encoding/multiple-as-empty-array",
    section: "1.4",
    level: "MUST",
    covers: ["1.4#1"],
    rule: "In a field that takes several values, an empty array is as good as null.",
    run: readsCapabilities([]),
  },
  {
    id: "encoding/sends-field-types",
    section: "1.3.4",
    level: "MUST",
    covers: ["0.2#1"],
    rule: "Each field that is sent has the type that its definition gives.",
    async run(t) {
      const performatives = (await converse(t)).flatMap(({ performative }) => performative ?? []);
      checkNone(
        performatives.flatMap((value) => faultsOf(value).mistyped),
        "fields of the defined types",
      );
    },
  },
  {
    id: "encoding/sends-mandatory-fields",
    section: "1.3.4",
    level: "MUST",
    covers: ["0.2#1"],
    rule: "No mandatory field is sent as null or left out.",
    async run(t) {
      const performatives = (await converse(t)).flatMap(({ performative }) => performative ?? []);
      checkNone(
        performatives.flatMap((value) => faultsOf(value).missing),
        "every mandatory field",
      );
    },
  },
  {
    id: "encoding/sends-sound-maps",
    section: "1.6.23",
    level: "MUST",
    covers: ["1.6.23#1"],
    rule: "A map that is sent has a value for each key, and no key twice.",
    async run(t) {
      const values = (await converse(t)).flatMap(({ performative }) => (performative ? walk(performative) : []));
      const keys = values.map((value) => entriesOf(value).map(([key]) => key.encoded.toString("hex")));
      checkEach(
        values,
        (value) => new Set(keys[values.indexOf(value)]).size === entriesOf(value).length,
        "no key twice in a map",
      );
    },
  },
  {
    id: "encoding/map-keeps-order",
    section: "1.6.23",
    level: "MUST",
    covers: ["1.6.23#2"],
    rule: "The order of a map's entries is part of its value, and is kept.",
    async run(t) {
      const keys = ["zebra", MARK, "apple", "mango"];
      const map = amqp.map(keys.flatMap((key) => [amqp.string(key), amqp.boolean(true)]));
      await (await t.sender()).deliver(message(section("amqp-value", map)));
      const back = contentOf((await t.arrivals(1))[0]!, "amqp-value");
      checkEqual(
        "the keys",
        entriesOf(back).map(([key]) => key.scalar),
        keys,
      );
    },
  },
  {
    id: "encoding/refuses-odd-map",
    section: "1.6.23",
    level: "SHOULD",
    covers: ["1.6.23#1"],
    rule: "A map with a key that has no value is refused.",
    run: refusesBegin({ properties: amqp.map([KEY, amqp.uint(1), amqp.symbol("alone")]) }),
  },
  {
    id: "encoding/refuses-duplicate-keys",
    section: "1.6.23",
    level: "SHOULD",
    rule: "A map with the same key twice is refused.",
    run: refusesBegin({ properties: amqp.map([KEY, amqp.uint(1), KEY, amqp.uint(2)]) }),
  },
  {
    id: "encoding/refuses-unknown-format-code",
    section: "1.2",
    level: "SHOULD",
    rule: "A value whose format code is not defined is refused.",
    run: refusesBegin({ incomingWindow: amqp.raw("21") }),
  },
  {
    id: "encoding/refuses-cut-value",
    section: "1.2.3",
    level: "SHOULD",
    rule: "A list that claims more bytes than its frame holds is refused.",
    run: refusesBegin({}, ({ encoded }) => amqp.raw(encoded.subarray(0, -1))),
  },
  {
    id: "encoding/refuses-wrong-type",
    section: "1.3.4",
    level: "SHOULD",
    rule: "A field of the wrong type is refused.",
    run: refusesBegin({ incomingWindow: amqp.string("many") }),
  },
  {
    id: "encoding/refuses-missing-field",
    section: "1.4",
    level: "SHOULD",
    rule: "A null in a mandatory field is refused.",
    run: refusesBegin({ nextOutgoingId: undefined }),
  },
];
