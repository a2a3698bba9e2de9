import type { Script } from "../script.js";

const typed = (type: string, value: unknown) => ({ "!": type, value });
const commit = "TxCommit";

export const publishing: Record<string, Script> = {
  "every property is kept": (a) => {
    const ids = {
      correlationId: "c",
      messageId: "m",
      userId: "guest",
      appId: "app",
      clusterId: "cluster",
      replyTo: "r",
    };
    const rest = { contentType: "a/b", contentEncoding: "gzip", deliveryMode: 2, priority: 200, expiration: "60000" };
    a.queue("q")
      .send("q", 1, { ...ids, ...rest, timestamp: 1_700_000_000, type: "t", headers: {} })
      .drain("q");
  },
  "every type of header is kept": (a) => {
    const numbers = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "float", "double", "timestamp"];
    const headers = {
      ...Object.fromEntries(numbers.map((type) => [type, typed(type, 100)])),
      decimal: typed("decimal", { places: 2, digits: 110 }),
      nested: { list: [1, "two", null, [true], { bytes: Buffer.of(0, 255) }] },
    };
    a.queue("q").send("q", 1, { headers }).drain("q");
  },
  "a body may be empty or large": (a) => {
    a.queue("q");
    for (const size of [0, 1, 131_064, 131_065, 400_000])
      a.send("q", 1, { body: "abcdefg".repeat(60_000).slice(0, size) });
    a.drain("q");
  },
  "the user-id must be the login": (a) => a.queue("q").send("q", 1, { userId: "other" }).sync().look("q"),
  "an expiration must be a number": (a) => {
    a.queue("q");
    for (const expiration of ["soon", "", "-1", "1.5", "10 ", "315360000001", "60000"])
      a.send("q", 1, { expiration }).sync();
    a.drain("q");
  },
  "confirms count from the select": (a) =>
    a.queue("q").send("q").call("ConfirmSelect").send("q", 3).look("q").call("ConfirmSelect").send("q"),
  "persistent and transient messages keep their order": (a) => {
    a.queue("q").call("ConfirmSelect");
    for (const deliveryMode of [2, 1, 2, 2, 1, 1]) a.send("q", 1, { deliveryMode });
    a.drain("q");
  },
  "an unroutable message is confirmed": (a) =>
    a.call("ConfirmSelect").send("missing").send("missing", 1, { mandatory: true }),
  "a full queue that rejects is a nack": (a) => {
    a.queue("q", { "x-max-length": 2, "x-overflow": "reject-publish" }).call("ConfirmSelect").send("q", 4).look("q");
    a.get("q", true).send("q", 2).drain("q");
  },
  "one full queue is a nack, though the others take it": (a) => {
    a.queue("q", { "x-max-length": 1, "x-overflow": "reject-publish" })
      .queue("r")
      .bind("q", "amq.fanout")
      .bind("r", "amq.fanout");
    a.call("ConfirmSelect").publish("amq.fanout", "").publish("amq.fanout", "").drain("q", "r");
  },
  "without confirms a refusal is silent": (a) =>
    a.queue("q", { "x-max-length": 1, "x-overflow": "reject-publish" }).send("q", 2).drain("q"),
  "confirms and transactions exclude each other": (a) =>
    a.call("ConfirmSelect").call("TxSelect").call("TxSelect").call("ConfirmSelect"),
  "a commit needs a select": (a) => a.call(commit).call("TxRollback"),
  "an empty transaction commits": (a) => a.call("TxSelect").call("TxSelect").call(commit).call("TxRollback"),
  "publishes wait for the commit": (a) => {
    a.queue("q")
      .queue("r")
      .call("TxSelect")
      .send("q", 2, { deliveryMode: 2 })
      .send("r")
      .look("q", "r")
      .call(commit)
      .drain("q", "r");
  },
  "a rollback drops publishes": (a) =>
    a.queue("q").call("TxSelect").send("q").call("TxRollback").send("q").call(commit).drain("q"),
  "closing a channel rolls back": (a) =>
    a.queue("q").send("q").get("q").call("TxSelect").ack(1).send("q").closeChannel().drain("q"),
  "a rollback leaves deliveries unacknowledged": (a) => {
    a.queue("q").send("q", 3).consume("q").look("q").call("TxSelect").ack(2, true).call("TxRollback").look("q");
    a.ack(1).call(commit).closeChannel().drain("q");
  },
  "an acknowledgement frees prefetch at the commit": (a) => {
    a.queue("q").send("q", 2).qos(1).consume("q").look("q").call("TxSelect").ack(1).look("q").call(commit).look("q");
  },
  "rejections wait for the commit": (a) => {
    a.queue("dead")
      .queue("q", { "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead" })
      .send("q", 2)
      .get("q")
      .get("q");
    a.call("TxSelect").nack(1, true).nack(2, false).look("q", "dead").call(commit).drain("q", "dead");
  },
  "a transaction cannot acknowledge twice": (a) =>
    a.queue("q").send("q").get("q").call("TxSelect").ack(1).ack(1).drain("q"),
  "a transaction's returns come at the commit": (a) =>
    a.call("TxSelect").send("missing", 1, { mandatory: true }).look().call(commit),
  "a transaction routes when it publishes": (a) => {
    a.queue("q")
      .call("TxSelect")
      .publish("amq.fanout", "")
      .bind("q", "amq.fanout")
      .publish("amq.fanout", "")
      .call(commit)
      .drain("q");
  },
  "a full queue fails the commit": (a) => {
    a.queue("q", { "x-max-length": 1, "x-overflow": "reject-publish" })
      .send("q")
      .call("TxSelect")
      .send("q")
      .call(commit)
      .drain("q");
  },
};
