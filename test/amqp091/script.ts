// Scripts of 0-9-1 methods. Playing one gives a transcript of all that the server said, so two servers can be compared.
import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { type Heard, type Opening, RawClient, method, publication } from "./raw-client.js";

/** Each actor is a connection of its own, with one channel. */
export type Script = (a: Actor, b: Actor, c: Actor) => void;

const UNASKED = /^Basic(Deliver|Return|Cancel|Ack|Nack)$/;
const GENERATED = /(amq\.(?:gen-|ctag-|rabbitmq\.reply-to\.))[^"]+/g;

/** The values that differ from run to run are masked, and so is the wording of an error after its name. */
function show(key: string, value) {
  if (key === "replyText") return value.split(" - ")[0];
  if (key === "time" && Math.abs(value.value - Date.now() / 1000) < 60) return "now";
  if (value?.constructor !== Object) return value;
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}

function describe({ name, fields, properties, body }: Heard): string {
  const shown = Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== false && value !== ""));
  const json = (value: object) => (Object.keys(value).length > 0 ? ` ${JSON.stringify(value, show)}` : "");
  const present = Object.fromEntries(Object.entries(properties ?? {}).filter(([, value]) => value !== undefined));
  const text =
    body && (body.length > 40 ? `${body.length} bytes ${createHash("sha1").update(body).digest("hex")}` : `${body}`);
  return `${name}${json(shown)}${json(present)}${body ? ` <${text}>` : ""}`.replace(GENERATED, "$1*");
}

export class Stage {
  readonly port: number;
  readonly steps: (() => Promise<unknown>)[] = [];
  readonly lines: string[] = [];
  readonly actors: Actor[] = [];
  readonly queues = new Set<string>();
  readonly exchanges = new Set<string>();
  /** The last name that the server made up for a queue, and the last reply-to that it delivered. */
  readonly names = { $named: "", $replyTo: "" };

  constructor(port: number) {
    this.port = port;
  }

  /** Plays a script, and then deletes what it declared. */
  static async play(port: number, script: Script): Promise<string[]> {
    const stage = new Stage(port);
    script(stage.actor("a"), stage.actor("b"), stage.actor("c"));
    for (const actor of stage.actors) actor.disconnect();
    try {
      for (const step of stage.steps.splice(0)) await step();
      const transcript = stage.lines.splice(0);
      const cleaner = stage.actor("cleaner");
      for (const queue of stage.queues) cleaner.call("QueueDelete", { queue });
      for (const exchange of stage.exchanges) cleaner.call("ExchangeDelete", { exchange });
      cleaner.disconnect();
      for (const step of stage.steps) await step();
      return transcript;
    } catch (cause) {
      throw new Error(`The script broke off after:\n${stage.lines.slice(-8).join("\n")}`, { cause });
    } finally {
      for (const actor of stage.actors) await actor.line.client?.destroy();
    }
  }

  actor(name: string, line = { client: undefined, channels: 0 }): Actor {
    this.actors.push(new Actor(this, name, line));
    return this.actors.at(-1);
  }
}

/** Its calls add steps to the script. After the server closes its channel or connection, the next step opens another. */
export class Actor {
  readonly line: { client: RawClient | undefined; channels: number; countsOn?: RawClient };
  readonly #stage: Stage;
  readonly #name: string;
  readonly #channel: number;
  /** The client on which its channel is open. */
  #openOn: RawClient | undefined;
  #published = 0;
  #confirms: string[] | undefined;
  #shownConfirms = 0;
  #unacked: number[] = [];
  #bodies = 0;

  constructor(stage: Stage, name: string, line: Actor["line"]) {
    this.#stage = stage;
    this.#name = name;
    this.line = line;
    this.#channel = ++line.channels;
  }

  /** Another channel of the same connection. */
  sibling(): Actor {
    return this.#stage.actor(`${this.#name}${this.line.channels + 1}`, this.line);
  }

  /** Sends a method and waits for the answer. */
  call(name: string, fields: object = {}): this {
    return this.#step(async () => {
      const answer = await this.#ask(name, fields);
      if (answer && answer.name !== `${name}Ok`) return this.#note(describe(answer));
      if (name === "ConfirmSelect" && !this.#confirms)
        [this.#confirms, this.#published, this.#shownConfirms] = [[], 0, 0];
      if (name === "ChannelClose") this.#openOn = undefined;
      if (name === "BasicRecover") this.#unacked = [];
      if (answer) this.#note(describe(answer));
    });
  }

  /** Sends a method that has no answer. */
  cast(name: string, fields: object = {}): this {
    return this.#step(async () => (await this.#open()).send(this.#channel, name, this.#named(fields)));
  }

  /** Sends any bytes, and waits for the server to close the channel or the connection. */
  offend(bytes: (channel: number) => Buffer): this {
    return this.#step(async () => {
      (await this.#open()).socket.write(bytes(this.#channel));
      await this.#answer();
    });
  }

  /** Waits until the server has dealt with what was sent, which shows any error. */
  sync(): this {
    return this.#step(() => this.#sync());
  }

  connect(opening: Opening): this {
    return this.disconnect().#step(async () => {
      const client = new RawClient(this.#stage.port);
      const answer = await client.open(opening);
      this.#note(answer ? describe(answer) : "the socket closed");
      if (answer?.name === "ConnectionOpenOk") this.line.client = client;
      else await client.destroy();
    });
  }

  disconnect(): this {
    return this.#step(async () => {
      const { client } = this.line;
      if (!client) return;
      for (const actor of this.#stage.actors) if (actor.line === this.line) await actor.#report();
      client.send(0, "ConnectionClose", { replyCode: 200, classId: 0, methodId: 0 });
      await client.next(({ name }) => name === "ConnectionCloseOk");
      await this.#hangUp();
    });
  }

  /** Closes the socket without a word. */
  vanish(): this {
    return this.sync().#step(() => this.#hangUp());
  }

  closeChannel(): this {
    return this.#step(() => this.#report()).call("ChannelClose", { replyCode: 200, classId: 0, methodId: 0 });
  }

  queue(queue: string, args: object = {}, flags: object = {}): this {
    if (queue !== "") this.#stage.queues.add(queue);
    return this.call("QueueDeclare", { queue, durable: true, arguments: args, ...flags });
  }

  exchange(exchange: string, type: string, flags: object = {}): this {
    this.#stage.exchanges.add(exchange);
    return this.call("ExchangeDeclare", { exchange, type, ...flags });
  }

  bind(queue: string, exchange: string, routingKey = "", args: object = {}): this {
    return this.call("QueueBind", { queue, exchange, routingKey, arguments: args });
  }

  /** The body is a number that counts up, unless one is given. */
  publish(
    exchange: string,
    routingKey: string,
    { body, mandatory, bytes, ...properties }: Record<string, never> = {},
  ): this {
    const content = body ?? `${this.#name}${++this.#bodies}`;
    return this.#step(async () => {
      const client = await this.#open();
      this.#published++;
      const fields = this.#named({ exchange, routingKey, mandatory });
      client.socket.write(publication(this.#channel, fields, content, bytes ?? properties));
    });
  }

  send(queue: string, count = 1, properties = {}): this {
    for (let sent = 0; sent < count; sent++) this.publish("", queue, properties);
    return this;
  }

  get(queue: string, noAck = false): this {
    return this.#step(async () => {
      const answer = await this.#ask("BasicGet", { queue, noAck });
      if (answer) this.#note(describe(answer));
      if (answer?.body && !noAck) this.#unacked.push(answer.fields.deliveryTag as number);
    });
  }

  /** Takes all that the queues hold. */
  drain(...queues: string[]): this {
    this.look(...queues);
    return this.#step(async () => {
      for (const queue of queues) {
        for (let got; (got = await this.#ask("BasicGet", { queue, noAck: true }))?.body;)
          this.#note(`${queue}: ${describe(got)}`);
      }
    });
  }

  consume(queue: string, fields: object = {}): this {
    return this.call("BasicConsume", { queue, consumerTag: queue, ...fields });
  }

  qos(prefetchCount: number, global = false): this {
    return this.call("BasicQos", { prefetchCount, global });
  }

  ack(deliveryTag: number, multiple = false): this {
    return this.cast("BasicAck", { deliveryTag, multiple });
  }

  nack(deliveryTag: number, requeue: boolean, multiple = false): this {
    return this.cast("BasicNack", { deliveryTag, requeue, multiple });
  }

  /** Settles one of the deliveries that it holds when the step comes, if it holds any. */
  settleSome(choice: number, name: string, fields: { multiple?: boolean; requeue?: boolean }): this {
    return this.#step(async () => {
      if (!this.#isOpen || this.#unacked.length === 0) return;
      const index = choice % this.#unacked.sort((a, b) => a - b).length;
      const taken = fields.multiple ? this.#unacked.splice(0, index + 1) : this.#unacked.splice(index, 1);
      this.line.client.socket.write(method(this.#channel, name, { ...fields, deliveryTag: taken.at(-1) }));
    });
  }

  /** Waits until the queues are still, and notes their counts and all that the actors have been sent meanwhile. */
  look(...queues: string[]): this {
    return this.#step(async () => {
      for (const actor of this.#stage.actors) await actor.#sync();
      // RabbitMQ lets a question overtake the messages that are on their way into a queue.
      let counts = "";
      for (let same = 0; same < 2;) {
        const previous = counts;
        counts = await this.#count(queues);
        same = counts === previous ? same + 1 : 0;
      }
      for (const actor of this.#stage.actors) await actor.#report();
      this.#note(counts);
    });
  }

  /** For what takes time: waits until a queue has this many messages, or with no number, until it has gone. */
  await(queue: string, messageCount?: number): this {
    return this.#step(async () => {
      const expected = messageCount === undefined ? `${queue}: 404` : `${queue}: ${messageCount} `;
      for (let tries = 0; !(await this.#count([queue])).startsWith(expected); tries++) {
        if (tries === 500) throw new Error(`Waited in vain for ${expected}`);
        await sleep(10);
      }
    });
  }

  pause(ms: number): this {
    return this.#step(() => sleep(ms));
  }

  #step(step: () => Promise<unknown>): this {
    this.#stage.steps.push(step);
    return this;
  }

  #note(text: string): void {
    this.#stage.lines.push(`${this.#name}: ${text}`);
  }

  #named(fields: object): object {
    const names = new Map(Object.entries(this.#stage.names));
    return Object.fromEntries(Object.entries(fields).map(([key, value]) => [key, names.get(value) ?? value]));
  }

  get #isOpen(): boolean {
    return this.#openOn !== undefined && this.#openOn === this.line.client;
  }

  async #open(): Promise<RawClient> {
    if (!this.line.client) await (this.line.client = new RawClient(this.#stage.port)).open();
    const { client } = this.line;
    if (this.#isOpen) return client;
    [this.#openOn, this.#confirms, this.#unacked] = [client, undefined, []];
    await this.#ask("ChannelOpen", {});
    return client;
  }

  async #hangUp(): Promise<void> {
    await this.line.client.destroy();
    this.line.client = undefined;
  }

  async #ask(name: string, fields: object): Promise<Heard | undefined> {
    (await this.#open()).send(this.#channel, name, this.#named(fields));
    const answer = await this.#answer();
    const queue = answer?.fields.queue as string | undefined;
    if (queue?.startsWith("amq.gen-")) this.#stage.queues.add((this.#stage.names.$named = queue));
    return answer;
  }

  /** Resolves to nothing if the server closes the channel or the connection instead, which is noted. */
  async #answer(): Promise<Heard | undefined> {
    const { client } = this.line;
    const answer = await client.next(
      ({ channel, name }) => channel === 0 || (channel === this.#channel && !UNASKED.test(name)),
    );
    if (answer && !answer.name.endsWith("Close")) return answer;
    this.#takeUnasked();
    this.#note(answer ? describe(answer) : "the socket closed");
    this.#openOn = undefined;
    if (answer?.channel) client.send(answer.channel, "ChannelCloseOk");
    else await this.#hangUp();
    return undefined;
  }

  async #sync(): Promise<void> {
    if (this.#isOpen) await this.#ask("ChannelFlow", { active: true });
  }

  /** On a channel of its own, which a missing queue may close. */
  async #count(queues: string[]): Promise<string> {
    const client = await this.#open();
    const ask = (name: string, fields?: object) => (
      client.send(99, name, fields),
      client.next(({ channel }) => channel === 99)
    );
    const counts = [];
    if (this.line.countsOn !== client) await ask("ChannelOpen");
    this.line.countsOn = client;
    for (const queue of queues) {
      const { fields } = await ask("QueueDeclare", this.#named({ queue, passive: true }));
      counts.push(`${queue}: ${fields.replyCode ?? `${fields.messageCount} ready, ${fields.consumerCount} consuming`}`);
      if (fields.replyCode) await (client.send(99, "ChannelCloseOk"), ask("ChannelOpen"));
    }
    return counts.join("; ");
  }

  async #report(): Promise<void> {
    await this.#sync();
    while (this.#isOpen) {
      this.#takeUnasked();
      const confirms = this.#confirms;
      if (!confirms) return;
      if (confirms.filter(Boolean).length === this.#published) {
        if (confirms.length > this.#shownConfirms) this.#note(`confirms ${confirms.slice(this.#shownConfirms).join()}`);
        return void (this.#shownConfirms = confirms.length);
      }
      const { client } = this.line;
      await client.until(() => client.heard.some(({ channel }) => channel === this.#channel));
    }
  }

  #takeUnasked(): void {
    const { heard } = this.line.client;
    const mine = heard.filter(({ channel, name }) => channel === this.#channel && UNASKED.test(name));
    heard.splice(0, Infinity, ...heard.filter((one) => !mine.includes(one)));
    for (const one of mine) {
      const tag = one.fields.deliveryTag as number;
      if (one.name === "BasicAck" || one.name === "BasicNack") {
        // How confirms are merged is up to the server.
        for (let at = one.fields.multiple ? 0 : tag - 1; at < tag; at++) this.#confirms[at] ??= one.name.slice(5);
        continue;
      }
      this.#note(describe(one));
      if (one.name === "BasicDeliver" && !one.fields.consumerTag.startsWith("auto")) this.#unacked.push(tag);
      if (one.properties?.replyTo) this.#stage.names.$replyTo = one.properties.replyTo as string;
    }
  }
}
