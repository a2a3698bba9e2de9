import { notEqual } from "node:assert";
import { createRequire } from "node:module";
import { METHOD_NAMES, content, frame, method, table } from "../inputs/amqp-0-9-1.js";
import { EDGES } from "../inputs/mutate.js";
import { EXCHANGES, KEYS, QUEUES, queueArguments } from "../inputs/words.js";
import type { Trial } from "../trial.js";
import { type Speaker, checkReason } from "./speaker.js";

const load = createRequire(import.meta.resolve("amqplib"));
const defs = load("./lib/defs.js");
const { parseFrame, decodeFrame } = load("./lib/frame.js");

const INTERNAL_ERROR = 541;
const DIRECT_REPLY = "amq.rabbitmq.reply-to";
const CAPABILITIES = ["consumer_cancel_notify", "connection.blocked", "authentication_failure_close"];

/** As often as each should come. */
const REQUESTS = [
  ...Array(12).fill("basic.publish"),
  ...Array(3).fill(["basic.consume", "basic.ack", "queue.declare"]).flat(),
  ...Array(2).fill(["basic.get", "basic.nack", "basic.reject", "queue.bind", "tx.commit"]).flat(),
  ...["basic.qos", "basic.cancel", "basic.recover", "confirm.select", "tx.select", "tx.rollback", "channel.close"],
  ...["queue.unbind", "queue.purge", "queue.delete", "channel.flow"],
  ...["exchange.declare", "exchange.bind", "exchange.unbind", "exchange.delete"],
];

export class Speaker091 implements Speaker {
  isDone = false;
  readonly #trial: Trial;
  /** What it has to say before anything of its own choice. */
  readonly #owed: Buffer[] = [Buffer.from("AMQP\0\0\x09\x01")];
  /** The open channels. */
  readonly #channels = new Map<number, { tags: number[]; mode?: string }>();
  #isOpen = false;
  #waited = 0;

  constructor(trial: Trial) {
    this.#trial = trial;
  }

  speak(): Buffer {
    const trial = this.#trial;
    if (trial.strays()) {
      const channel = trial.pick([0, 1, 1, 2, trial.pick(EDGES)]);
      return trial.pick([
        () => method(trial, channel, trial.pick(METHOD_NAMES)),
        () => content(trial, channel),
        () => frame(trial, trial.pick([0, 2, 3, 8]), channel, trial.bytes(trial.pick([0, 14]))),
      ])();
    }
    if (this.#owed.length > 0) return Buffer.concat(this.#owed.splice(0));
    // After a false size, the broker may be waiting for the rest of a frame.
    this.isDone ||= ++this.#waited > 15;
    if (!this.#isOpen) return Buffer.alloc(0);
    if (trial.chance(0.005)) return method(trial, 0, "connection.close");
    const number = trial.between(1, 2);
    if (this.#channels.has(number)) return this.#request(number, trial.pick(REQUESTS));
    this.#channels.set(number, { tags: [] });
    return method(trial, number, "channel.open");
  }

  #request(number: number, name: string): Buffer {
    const trial = this.#trial;
    const channel = this.#channels.get(number);
    const say = (given = {}) => method(trial, number, name, given);
    const publish = () => {
      const headers = table(
        trial,
        trial.chance(0.2) ? [[trial.pick(["CC", "BCC"]), [trial.pick(KEYS)]]] : [],
        trial.pick([undefined, 2]),
      );
      const route = trial.chance(0.5) ? { exchange: "", routingKey: trial.pick(QUEUES) } : {};
      const properties = { headers, ...(trial.chance(0.03) && { replyTo: DIRECT_REPLY }) };
      return Buffer.concat([method(trial, number, "basic.publish", route), content(trial, number, properties)]);
    };
    switch (name) {
      case "basic.publish":
        return publish();
      case "basic.ack":
      case "basic.nack":
      case "basic.reject": {
        const [deliveryTag] = channel.tags.splice(trial.between(0, 1), 1);
        return deliveryTag === undefined ? publish() : say({ deliveryTag, requeue: trial.chance(0.5) });
      }
      case "basic.consume":
        if (trial.chance(0.1)) return say({ queue: DIRECT_REPLY, noAck: true });
        return say(trial.chance(0.7) ? { consumerTag: "" } : {});
      case "basic.recover":
        channel.tags = [];
        return say({ requeue: true });
      case "queue.declare":
        return say({ queue: trial.pick(["", "q3", ...QUEUES]), arguments: table(trial, queueArguments(trial)) });
      case "exchange.declare":
        return say({
          arguments: table(
            trial,
            trial.some(1, () => ["alternate-exchange", trial.pick(EXCHANGES)]),
          ),
        });
      case "confirm.select":
      case "tx.select":
        channel.mode ??= name;
        return say();
      case "tx.commit":
      case "tx.rollback":
        return channel.mode === "tx.select" ? say() : publish();
      default:
        return say();
    }
  }

  hear(bytes: Buffer): number {
    // Its answer to a header that it does not know.
    if (bytes.toString("latin1", 0, 4) === "AMQP") return 0;
    const parsed = parseFrame(bytes);
    if (!parsed) return 0;
    this.#waited = 0;
    if (parsed.type === 1) this.#onMethod(decodeFrame(parsed));
    return bytes.length - parsed.rest.length;
  }

  #onMethod({ id, channel, fields }): void {
    const trial = this.#trial;
    const { name } = defs.info(id);
    const owe = (reply, given = {}) => this.#owed.push(method(trial, channel, reply, given));
    trial.reached.add(`0-9-1 ${name}`);
    notEqual(fields.replyCode, INTERNAL_ERROR, fields.replyText);
    checkReason(fields.replyText);
    if (name === "ConnectionStart") {
      const capabilities = table(
        trial,
        CAPABILITIES.map((capability) => [capability, trial.chance(0.8)]),
      );
      const login = trial.pick([
        { mechanism: "PLAIN", response: "\0guest\0guest" },
        { mechanism: "AMQPLAIN", response: table(trial, Object.entries({ LOGIN: "guest", PASSWORD: "guest" })) },
      ]);
      owe("connection.start-ok", { ...login, clientProperties: table(trial, [["capabilities", capabilities]], 1) });
    } else if (name === "ConnectionTune") {
      owe("connection.tune-ok", { channelMax: 10, frameMax: trial.pick([4096, 0, 0]), heartbeat: 0 });
      owe("connection.open", { virtualHost: "/" });
    } else if (name === "ConnectionOpenOk") {
      this.#isOpen = true;
    } else if (name === "ConnectionClose") {
      owe("connection.close-ok");
    } else if (name.startsWith("ChannelClose")) {
      if (name === "ChannelClose") owe("channel.close-ok");
      this.#channels.delete(channel);
    } else if (name === "BasicDeliver" || name === "BasicGetOk") {
      this.#channels.get(channel)?.tags.push(fields.deliveryTag);
    }
  }
}
