import { Random } from "../../simulation/random.js";
import type { Script } from "../script.js";

const EXCHANGES = { d: "direct", f: "fanout", t: "topic", h: "headers" };
const KEYS = ["a", "b", "a.b", "a.b.c", "b.c"];
const PATTERNS = [...KEYS, "#", "*", "a.*", "#.c", "a.#"];

/**
 * Random operations whose results no race decides: each queue is read on a channel of its own, by one consumer at most,
 * only one queue dead-letters, and the queues come to rest after each step.
 */
export function randomScript(seed: number, steps: number): Script {
  return (a, b) => {
    const random = new Random(seed);
    const some = <T>(...choices: T[]): T => random.pick(choices);
    const exchange = () => (random.chance(0.03) ? "missing" : random.pick(Object.keys(EXCHANGES)));
    const headers = () => some({}, { k: 1 }, { k: 2 }, { k: 1, j: "x" });
    const limit = () =>
      some({}, { "x-max-length": random.between(1, 4), "x-overflow": some("drop-head", "reject-publish") });
    const shapes = {
      q: { ...limit(), "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead" },
      r: { "x-max-priority": 3 },
      s: limit(),
      dead: {},
    };
    const names = Object.keys(shapes);
    const readers = names.map((queue) => ({ queue, actor: b.sibling(), consuming: false }));
    const bindings: [string, object][] = [];
    const declare = (name: string) =>
      a.exchange(name, EXCHANGES[name], { arguments: name === "d" ? { "alternate-exchange": "f" } : {} });
    const bind = () => {
      const [kind, ends] = random.chance(0.8)
        ? ["Queue", { queue: some("q", "r", "s"), exchange: exchange() }]
        : ["Exchange", { source: exchange(), destination: exchange() }];
      bindings.push([
        kind,
        { ...ends, routingKey: random.pick(PATTERNS), arguments: { ...headers(), "x-match": some("all", "any") } },
      ]);
      a.call(`${kind}Bind`, bindings.at(-1)[1]);
    };
    const publish = () => {
      const properties = {
        headers: headers(),
        priority: some(undefined, 1, 5),
        deliveryMode: some(1, 1, 2),
        mandatory: some(true, false),
      };
      a.call("ConfirmSelect");
      if (random.chance(0.4)) a.send(some("q", "r", "s"), random.between(1, 3), properties);
      else a.publish(exchange(), random.pick(KEYS), properties);
    };

    for (const name of names) a.queue(name, shapes[name]);
    for (const name of Object.keys(EXCHANGES)) declare(name);
    for (let count = 0; count < 6; count++) bind();
    for (let step = 0; step < steps; step++) {
      const reader = random.pick(readers);
      const { queue, actor } = reader;
      // Here we differ on purpose: see "a full queue's consumer gives a message back" in differences.ts.
      const mayRequeue = !reader.consuming || shapes[queue]["x-overflow"] !== "drop-head";
      const settle = () => {
        const [multiple, requeue] = [random.chance(0.3), random.chance(0.5) && mayRequeue];
        const [name, fields] = some(
          ["BasicAck", { multiple }],
          ["BasicNack", { multiple, requeue }],
          ["BasicReject", { requeue }],
        );
        actor.settleSome(random.between(0, 100), name, fields);
      };
      const get = () => actor.get(queue, random.chance(0.2));
      const toggle = () => {
        const noAck = random.chance(0.15);
        if (reader.consuming) actor.call("BasicCancel", { consumerTag: reader.consuming });
        reader.consuming = !reader.consuming && `${noAck ? "auto" : "manual"}-${step}`;
        if (reader.consuming) actor.qos(random.between(0, 3)).consume(queue, { consumerTag: reader.consuming, noAck });
      };
      const rarely = some(
        () => a.call("QueuePurge", { queue }),
        () => ((reader.consuming = false), actor.closeChannel()),
        () => ((reader.consuming = false), actor.ack(9999).sync()),
        () => mayRequeue && actor.call("BasicRecover", { requeue: true }),
        (name = some("d", "f", "t", "h")) => (
          a.call("ExchangeDelete", { exchange: name, ifUnused: some(true, false) }),
          declare(name)
        ),
        ([kind, fields] = random.pick(bindings)) => a.call(`${kind}Unbind`, fields),
      );
      some(publish, publish, publish, publish, settle, settle, settle, get, get, toggle, bind, rarely)();
      a.look(...names);
    }
    b.disconnect();
  };
}
