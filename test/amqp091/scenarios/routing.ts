import { publication } from "../raw-client.js";
import type { Actor, Script } from "../script.js";

const mandatory = { mandatory: true };
const chain = (a: Actor, source: string, destination: string, routingKey = "") =>
  a.call("ExchangeBind", { source, destination, routingKey });

function topics(patterns: string[], keys: string[]): Script {
  return (a) => {
    for (const pattern of patterns) a.queue(`on ${pattern}`).bind(`on ${pattern}`, "amq.topic", pattern);
    for (const key of keys) a.publish("amq.topic", key);
    a.drain(...patterns.map((pattern) => `on ${pattern}`));
  };
}

function headers(binding: object, ...messages: (object | undefined)[]): Script {
  return (a) => {
    a.queue("q").bind("q", "amq.headers", "", binding);
    for (const headers of messages) a.publish("amq.headers", "", { headers });
    a.drain("q");
  };
}

const SOME = [
  { a: 1, b: "x" },
  { a: 1 },
  { a: 2, b: "x" },
  { c: 1 },
  { a: 1, b: "x", "x-c": 1 },
  { "x-c": 1 },
  {},
  undefined,
];

export const routing: Record<string, Script> = {
  "direct matches the whole key": (a) => {
    a.queue("q").queue("r").bind("q", "amq.direct", "a").bind("r", "amq.direct", "a").bind("r", "amq.direct", "");
    for (const key of ["a", "A", "a.b", "", "*"]) a.publish("amq.direct", key);
    a.drain("q", "r");
  },
  "keys may be any text": (a) => {
    a.queue("q").bind("q", "amq.fanout");
    for (const key of ["é", "Ã©", "é", "e", "k".repeat(255), "東".repeat(85)]) a.publish("amq.fanout", key);
    a.drain("q");
  },
  "fanout ignores the key": (a) =>
    a
      .queue("q")
      .queue("r")
      .bind("q", "amq.fanout", "a")
      .bind("r", "amq.fanout")
      .publish("amq.fanout", "z")
      .drain("q", "r"),
  "a star is one word": topics(["*", "a.*", "*.b", "*.*"], ["", "a", "a.b", "a.", ".b", ".", "a.b.c"]),
  "a hash is any number of words": topics(
    ["#", "a.#", "#.c", "a.#.c", "#.#", "#.*"],
    ["", "a", "c", "a.c", "a.b.b.c", "b"],
  ),
  "wildcards are whole words, and only in patterns": topics(
    ["a*", "a.b", "", "a..b"],
    ["a*", "ab", "a.*", "#", "", "a..b"],
  ),
  "headers match all by default": headers({ a: 1, b: "x", "x-c": 1 }, ...SOME),
  "headers match any": headers({ "x-match": "any", a: 1, b: "x", "x-c": 1 }, ...SOME),
  "headers match all with x": headers({ "x-match": "all-with-x", a: 1, "x-c": 1 }, ...SOME),
  "headers match any with x": headers({ "x-match": "any-with-x", a: 2, "x-c": 1 }, ...SOME),
  "a void header asks only for presence": headers({ a: null }, ...SOME),
  "all of no headers match everything": headers({}, ...SOME),
  "any of no headers match nothing": headers({ "x-match": "any" }, ...SOME),
  "headers match across integer types": headers({ a: 1 }, { a: { "!": "long", value: 1 } }, { a: "1" }, { a: true }),
  "an unknown x-match is refused": (a) => a.queue("q").bind("q", "amq.headers", "", { "x-match": "most" }),
  "a queue gets one copy however many bindings match": (a) => {
    a.queue("q")
      .bind("q", "amq.topic", "#")
      .bind("q", "amq.topic", "a")
      .bind("q", "amq.topic", "a")
      .publish("amq.topic", "a")
      .drain("q");
  },
  "bindings differ by their arguments": (a) => {
    a.queue("q").bind("q", "amq.direct", "k", { n: 1 }).bind("q", "amq.direct", "k", { n: 2, m: 1 });
    for (const args of [{}, { n: 1 }, { m: 1, n: 2 }]) {
      a.call("QueueUnbind", { queue: "q", exchange: "amq.direct", routingKey: "k", arguments: args })
        .publish("amq.direct", "k")
        .look("q");
    }
  },
  "exchanges chain, and unchain": (a) => {
    a.queue("q").exchange("x", "topic").exchange("y", "direct").bind("q", "y", "a.b");
    chain(a, "x", "y", "a.*").publish("x", "a.b").publish("x", "a.c").drain("q");
    a.call("ExchangeUnbind", { source: "x", destination: "y", routingKey: "a.*" }).publish("x", "a.b").drain("q");
  },
  "a cycle of exchanges is cut": (a) => {
    a.queue("q").exchange("x", "fanout").exchange("y", "fanout").bind("q", "x").bind("q", "y");
    chain(chain(chain(a, "x", "y"), "y", "x"), "x", "x")
      .publish("x", "")
      .drain("q");
  },
  "an internal exchange is reached only through another": (a) => {
    a.queue("q").exchange("x", "fanout", { internal: true }).bind("q", "x").publish("x", "").sync();
    chain(a, "amq.fanout", "x").publish("amq.fanout", "").drain("q");
  },
  "an alternate exchange gets what nothing matches": (a) => {
    a.queue("q")
      .queue("rest")
      .exchange("x", "direct", { arguments: { "alternate-exchange": "y" } })
      .exchange("y", "fanout");
    a.bind("q", "x", "k").bind("rest", "y").publish("x", "k").publish("x", "other", mandatory).drain("q", "rest");
  },
  "a missing or circular alternate returns the message": (a) => {
    a.exchange("x", "direct", { arguments: { "alternate-exchange": "y" } }).publish("x", "", mandatory);
    a.exchange("y", "direct", { arguments: { "alternate-exchange": "x" } }).publish("x", "", mandatory);
  },
  "a match that leads nowhere is still a match": (a) => {
    a.queue("rest")
      .exchange("x", "direct", { arguments: { "alternate-exchange": "amq.fanout" } })
      .exchange("y", "direct");
    chain(a, "x", "y", "k").bind("rest", "amq.fanout").publish("x", "k", mandatory).drain("rest");
  },
  "an empty name is no alternate": (a) => {
    a.queue("q")
      .exchange("x", "direct", { arguments: { "alternate-exchange": "" } })
      .publish("x", "q", mandatory)
      .drain("q");
  },
  "publishing needs the exchange": (a) => a.publish("missing", "k").sync(),
  "only a mandatory message comes back": (a) =>
    a
      .send("missing")
      .send("missing", 1, { ...mandatory, messageId: "m", headers: { a: 1 } })
      .publish("amq.topic", "k", mandatory),
  "immediate is not implemented": (a) => {
    a.offend((channel) => publication(channel, { routingKey: "q", immediate: true }, "x"));
  },
  "CC and BCC add keys, and BCC is removed": (a) => {
    a.queue("q")
      .queue("r")
      .queue("s")
      .send("q", 1, { headers: { CC: ["r", "q"], BCC: ["s"], other: 1 } })
      .drain("q", "r", "s");
  },
  "CC works through a topic exchange": (a) => {
    a.queue("q")
      .bind("q", "amq.topic", "b.*")
      .publish("amq.topic", "a", { headers: { CC: [5, "b.c"] } });
    a.publish("amq.topic", "a", { headers: { BCC: ["b.c"] } }).drain("q");
  },
  "CC and BCC must be arrays": (a) =>
    a
      .send("q", 1, { headers: { CC: "r" } })
      .sync()
      .send("q", 1, { headers: { BCC: 1 } })
      .sync(),
};
