import type { Script } from "../script.js";

const passive = { passive: true };
const exclusive = { exclusive: true, durable: false };

export const topology: Record<string, Script> = {
  "a queue can be declared again": (a) => a.queue("q").send("q", 2).look("q").queue("q"),
  "a queue's flags cannot change": (a) =>
    a
      .queue("q")
      .queue("q", {}, { durable: false })
      .queue("q", {}, { autoDelete: true })
      .queue("q", {}, { exclusive: true }),
  "a queue's arguments cannot change": (a) => {
    a.queue("q", { "x-message-ttl": 5000 }).queue("q").queue("q", { "x-message-ttl": 6000 });
    a.queue("q", { "x-message-ttl": 5000, "x-max-length": 1 });
  },
  "an argument may come as another integer type": (a) =>
    a.queue("q", { "x-max-length": 5 }).queue("q", { "x-max-length": { "!": "long", value: 5 } }),
  "unknown arguments are ignored": (a) => a.queue("q", { mine: 1, "x-mine": "a" }).queue("q", { mine: 2 }),
  "a classic queue need not name its type": (a) => {
    a.queue("q", { "x-queue-type": "classic" }).queue("q").queue("r").queue("r", { "x-queue-type": "classic" });
  },
  "a queue's type cannot change": (a) => a.queue("q").queue("q", { "x-queue-type": "quorum" }),
  "an unknown queue type is refused": (a) => a.queue("q", { "x-queue-type": "nonsense" }),
  "a quorum queue must be durable and shared": (a) => {
    for (const flags of [{ durable: false }, { exclusive: true }, { autoDelete: true }])
      a.queue("q", { "x-queue-type": "quorum" }, flags);
  },
  "a lazy queue is accepted": (a) => a.queue("q", { "x-queue-mode": "lazy" }).send("q").drain("q"),
  "arguments out of range are refused": (a) => {
    for (const name of ["x-message-ttl", "x-max-length", "x-max-length-bytes", "x-max-priority"])
      a.queue("q", { [name]: -1 });
    a.queue("q", { "x-expires": 0 }).queue("q", { "x-max-priority": 256 }).queue("q", { "x-overflow": "spill" });
  },
  "arguments of the wrong type are refused": (a) => {
    a.queue("q", { "x-message-ttl": "5" })
      .queue("q", { "x-message-ttl": 1.5 })
      .queue("q", { "x-dead-letter-exchange": 1 });
    a.queue("q", { "x-single-active-consumer": "yes" });
  },
  "a dead-letter key needs its exchange": (a) => a.queue("q", { "x-dead-letter-routing-key": "k" }),
  "a passive declare needs the queue": (a) =>
    a.queue("q", {}, passive).queue("q").queue("q", { "x-max-length": 1 }, { passive: true, durable: false }),
  "queue names in amq. are reserved": (a) => a.queue("amq.mine").queue("amq.mine", {}, passive),
  "a name may be any text": (a) => {
    for (const name of ["köln/東京 #*%20", "n".repeat(255), "/queues/q", "a::b", "__proto__"])
      a.queue(name).send(name).drain(name);
  },
  "line ends are dropped from a name": (a) =>
    a.queue("q\r\n").exchange("x\n", "fanout").bind("q\n", "x\r").publish("x", "").drain("q"),
  "a queue and an exchange may share a name": (a) =>
    a.queue("n").exchange("n", "fanout").bind("n", "n").publish("n", "").send("n").drain("n"),
  "the server names a queue": (a) =>
    a.queue("", {}, exclusive).send("$named").drain("$named").queue("$named", {}, passive),
  "a server's name cannot be declared": (a) =>
    a.queue("", {}, exclusive).call("QueueDeclare", { queue: "$named", exclusive: true }),
  "an empty name is the last queue declared": (a) => {
    a.queue("q").bind("", "amq.direct").publish("amq.direct", "q").send("q", 2).get("").call("QueuePurge");
    a.call("QueueUnbind", { exchange: "amq.direct" }).publish("amq.direct", "q").look("q").call("QueueDelete");
  },
  "an empty name needs a queue declared": (a) =>
    a.get("").call("QueuePurge").bind("", "amq.direct").consume("").call("QueueDelete").queue("", {}, passive),
  "an exclusive queue is locked to others": (a, b) => {
    a.queue("q", {}, exclusive);
    b.queue("q", {}, exclusive).queue("q").queue("q", {}, passive).get("q").consume("q").bind("q", "amq.direct");
    b.call("QueuePurge", { queue: "q" }).call("QueueDelete", { queue: "q" }).send("q").sync();
    a.sibling().drain("q");
  },
  "an exclusive queue cannot be declared shared": (a) => a.queue("q", {}, exclusive).queue("q", {}, { durable: false }),
  "an exclusive queue outlives its channel": (a) => a.queue("q", {}, exclusive).closeChannel().look("q"),
  "an exclusive queue goes with its connection": (a, b) => (a.queue("q", {}, exclusive).disconnect(), b.look("q")),
  "an exclusive queue goes with a lost connection": (a, b) => (a.queue("q", {}, exclusive).vanish(), b.await("q")),
  "an auto-delete queue goes with its last consumer": (a, b) => {
    a.queue("q", {}, { autoDelete: true }).send("q").get("q", true).look("q").consume("q");
    b.consume("q").closeChannel().look("q");
    a.call("BasicCancel", { consumerTag: "q" }).await("q");
  },
  "an unused queue expires": (a) => a.queue("q", { "x-expires": 5 }).pause(50).await("q").look("q"),
  "a consumer keeps a queue from expiring": (a) =>
    a
      .cast("QueueDeclare", { queue: "q", autoDelete: true, nowait: true, arguments: { "x-expires": 400 } })
      .consume("q")
      .pause(500)
      .look("q")
      .closeChannel()
      .await("q"),
  "deleting a queue counts its messages": (a) =>
    a.queue("q").send("q", 3).get("q").look("q").call("QueueDelete", { queue: "q" }).ack(1).look("q"),
  "deleting what is missing succeeds": (a) =>
    a.call("QueueDelete", { queue: "q" }).call("ExchangeDelete", { exchange: "x" }),
  "if-empty and if-unused guard a queue": (a, b) => {
    a.queue("q").send("q").look("q").call("QueueDelete", { queue: "q", ifEmpty: true });
    b.consume("q").look("q");
    a.call("QueueDelete", { queue: "q", ifUnused: true })
      .call("QueueDelete", { queue: "q", ifEmpty: true })
      .pause(50)
      .look("q");
  },
  "deleting a queue removes its bindings": (a) => {
    a.queue("q")
      .bind("q", "amq.fanout")
      .call("QueueDelete", { queue: "q" })
      .queue("q")
      .publish("amq.fanout", "")
      .look("q");
  },
  "a purge leaves what is unacknowledged": (a) =>
    a.queue("q").send("q", 3).get("q").call("QueuePurge", { queue: "q" }).nack(1, true).drain("q"),
  "a purge needs the queue": (a) => a.call("QueuePurge", { queue: "q" }),
  "the built-in exchanges are there": (a) => {
    for (const name of ["direct", "fanout", "topic", "headers", "match"])
      a.call("ExchangeDeclare", { exchange: `amq.${name}`, passive: true });
  },
  "a built-in exchange can be declared only as it is": (a) => {
    for (const durable of [true, false]) a.call("ExchangeDeclare", { exchange: "amq.topic", type: "topic", durable });
  },
  "exchange names in amq. are reserved": (a) => {
    a.call("ExchangeDeclare", { exchange: "amq.mine" });
    for (const exchange of ["amq.direct", "amq.mine"]) a.call("ExchangeDelete", { exchange });
  },
  "the default exchange cannot be touched": (a) => {
    a.queue("q").call("ExchangeDeclare", { exchange: "" }).call("ExchangeDeclare", { exchange: "", passive: true });
    a.call("ExchangeDelete", { exchange: "" }).bind("q", "", "k").call("QueueUnbind", { queue: "q", exchange: "" });
    a.call("ExchangeBind", { source: "", destination: "amq.direct" }).call("ExchangeBind", {
      source: "amq.direct",
      destination: "",
    });
  },
  "an exchange cannot change": (a) => {
    a.exchange("x", "direct").exchange("x", "direct").exchange("x", "topic");
    for (const flag of ["durable", "autoDelete", "internal"]) a.exchange("x", "direct", { [flag]: true });
    a.exchange("x", "direct", { arguments: { "alternate-exchange": "y" } }).exchange("x", "direct", {
      arguments: { mine: 1 },
    });
  },
  "an unknown exchange type is refused": (a) => a.exchange("x", "nonsense"),
  "an alternate exchange must be a name": (a) => a.exchange("x", "direct", { arguments: { "alternate-exchange": 5 } }),
  "a passive declare needs the exchange": (a) =>
    a.exchange("x", "direct", passive).exchange("x", "direct").exchange("x", "nonsense", passive),
  "if-unused guards an exchange": (a) => {
    a.queue("q").exchange("x", "direct").bind("q", "x").call("ExchangeDelete", { exchange: "x", ifUnused: true });
    a.call("QueueUnbind", { queue: "q", exchange: "x" }).call("ExchangeDelete", { exchange: "x", ifUnused: true });
  },
  "an auto-delete exchange goes with its last binding": (a) => {
    a.queue("q").exchange("x", "direct", { autoDelete: true }).bind("q", "x", "1").bind("q", "x", "2");
    for (const routingKey of ["1", "2"])
      a.call("QueueUnbind", { queue: "q", exchange: "x", routingKey }).exchange("x", "", passive);
  },
  "auto-delete exchanges go in a chain": (a) => {
    a.queue("q").exchange("x", "fanout", { autoDelete: true }).exchange("y", "fanout", { autoDelete: true });
    a.call("ExchangeBind", { source: "x", destination: "y" }).bind("q", "y").call("QueueDelete", { queue: "q" });
    a.exchange("y", "", passive).exchange("x", "", passive);
  },
  "deleting an exchange removes its bindings": (a) => {
    a.queue("q").exchange("x", "fanout").bind("q", "x").call("ExchangeDelete", { exchange: "x" });
    a.exchange("x", "fanout").publish("x", "").look("q");
  },
  "a binding needs both ends": (a) => {
    a.queue("q").bind("q", "missing").bind("missing", "amq.direct");
    a.call("ExchangeBind", { source: "missing", destination: "amq.direct" }).call("ExchangeBind", {
      source: "amq.direct",
      destination: "missing",
    });
  },
  "unbinding what is missing succeeds": (a) => {
    a.queue("q")
      .call("QueueUnbind", { queue: "q", exchange: "amq.direct" })
      .call("QueueUnbind", { queue: "q", exchange: "missing" });
    a.call("QueueUnbind", { queue: "missing", exchange: "amq.direct" }).call("ExchangeUnbind", {
      source: "x",
      destination: "y",
    });
  },
};
