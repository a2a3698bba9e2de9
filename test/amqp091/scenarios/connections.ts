import { contentHeader, frame, method } from "../raw-client.js";
import type { Script } from "../script.js";

const plain = (text: string) => ({ startOk: { response: Buffer.from(text) } });
const entry = (name: string, text: string) =>
  `${String.fromCharCode(name.length)}${name}S\0\0\0${String.fromCharCode(text.length)}${text}`;
const amqplain = (password: string) => ({
  startOk: { mechanism: "AMQPLAIN", response: Buffer.from(entry("LOGIN", "guest") + entry("PASSWORD", password)) },
});
const publish = (channel: number) => method(channel, "BasicPublish", { routingKey: "q" });

export const connections: Record<string, Script> = {
  "PLAIN logs in": (a) => a.connect(plain("\0guest\0guest")),
  "a wrong password is refused": (a) => a.connect(plain("\0guest\0wrong")),
  "AMQPLAIN logs in, or is refused": (a) => a.connect(amqplain("guest")).connect(amqplain("wrong")),
  "an unknown virtual host is refused": (a) => a.connect({ virtualHost: "nowhere" }),
  "a small frame_max splits bodies": (a, b) => {
    a.queue("q")
      .send("q", 1, { body: "0123456789".repeat(3000) })
      .look("q");
    b.connect({ tuneOk: { frameMax: 8192 } }).get("q");
  },
  "a channel above channel_max is refused": (a) => {
    a.connect({ tuneOk: { channelMax: 1 } }).offend(() => method(2, "ChannelOpen"));
  },
  "a channel cannot be opened twice": (a) => a.call("ChannelOpen"),
  "a channel must be opened first": (a) => a.offend(() => method(7, "BasicQos")),
  "a channel's number can be used again": (a) => a.queue("q").send("q", 2).get("q").closeChannel().get("q").get("q"),
  "an error closes one channel only": (a) => {
    const other = a.sibling();
    a.queue("q").consume("q");
    other.get("missing").send("q").look("q");
  },
  "flow can be turned on but not off": (a) =>
    a.call("ChannelFlow", { active: true }).call("ChannelFlow", { active: false }),
  "access.request is granted": (a) => a.call("AccessRequest"),
  "a server's method is refused": (a) => a.call("BasicQosOk"),
  "a connection's method on a channel is refused": (a) => a.call("ConnectionOpen"),
  "content needs a method": (a) =>
    a.offend((channel) => contentHeader(channel, 1)).offend((channel) => frame(3, channel, [1])),
  "a publish needs its header": (a) =>
    a.offend((channel) => Buffer.concat([publish(channel), method(channel, "BasicQos")])),
  "a header needs its body": (a) => {
    a.offend((channel) => Buffer.concat([publish(channel), contentHeader(channel, 5), method(channel, "BasicQos")]));
  },
  "a frame of an unknown type is refused": (a) => a.offend((channel) => frame(9, channel, [])),
  "a frame must end with its octet": (a) => a.offend(() => Buffer.from([8, 0, 0, 0, 0, 0, 0, 0])),
  "a frame over frame_max is refused": (a) => {
    a.connect({ tuneOk: { frameMax: 8192 } }).offend((channel) => frame(3, channel, Buffer.alloc(9000)));
  },
  "a heartbeat belongs on channel 0": (a) => a.offend((channel) => frame(8, channel, [])),
  "methods sent without waiting take effect in order": (a) => {
    a.queue("q").exchange("x", "direct").cast("QueueDelete", { queue: "q", nowait: true });
    a.cast("ExchangeDelete", { exchange: "x", nowait: true });
    a.cast("ExchangeDeclare", { exchange: "x", type: "fanout", durable: true, nowait: true });
    a.cast("QueueDeclare", { queue: "q", durable: true, nowait: true });
    a.cast("QueueBind", { queue: "q", exchange: "x", nowait: true }).publish("x", "", { deliveryMode: 2 });
    a.cast("QueuePurge", { queue: "q", nowait: true }).publish("x", "", { deliveryMode: 2 }).get("q", true).get("q");
    a.cast("BasicConsume", { queue: "q", consumerTag: "c", nowait: true }).publish("x", "").look("q");
    a.cast("BasicCancel", { consumerTag: "c", nowait: true }).look("q");
  },
  "what follows an error is ignored": (a) => a.queue("q").publish("missing", "").send("q", 3).sync().look("q"),
};
