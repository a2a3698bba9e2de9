// A program that gets into the state that its argument names, closes, and must then end by itself and in silence.
import { mkdtempSync, rmSync } from "node:fs";
import { connect as dialTcp } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { connect, listen, stream } from "linkwire";
import { startProxy } from "./proxy.js";

const HOUR_MS = 3_600_000;
const never = new Promise(() => {});
const ignore = () => {};
const NOW = { timeoutMs: 0 };

async function state(handle, wanted) {
  for await (const status of handle.status()) if (status.state === wanted) return;
}

const peer = await listen({ port: 0, handshakeTimeoutMs: HOUR_MS });
const proxy = await startProxy(peer.url);
const slowly = { minDelayMs: HOUR_MS, maxDelayMs: HOUR_MS };
const dial = (options = {}) => connect(proxy.url, { handshakeTimeoutMs: HOUR_MS, reconnect: slowly, ...options });

/** Each returns the connection to close, if there is one. */
const STATES = {
  async busy() {
    const connection = await connect(peer.url.replace("amqp", "ws"));
    const { signal } = new AbortController();
    const receiver = await peer.openReceiver("q");
    const held = receiver.receiveBatch({ max: 1000, waitMs: HOUR_MS, signal });
    await connection.respond("served", () => never);
    const calls = [held];
    for (let count = 0; count < 20; count++) {
      const sender = await connection.openSender("q", { sendTimeoutMs: HOUR_MS, signal });
      const idle = await (await connection.openSession()).openReceiver("idle");
      const requester = await peer.openRequester("served", { timeoutMs: HOUR_MS });
      calls.push(sender.send({}, { signal }), idle.consume(ignore, { signal }), requester.request({}, { signal }));
      calls.push(sender.status({ signal }).next());
    }
    const endless = stream({ [Symbol.asyncIterator]: () => ({ next: () => never }) });
    calls.push((await connection.openSender("q")).send({ body: endless }));
    void Promise.allSettled(calls);
    return connection;
  },

  async "busy on a broker"() {
    const { createBroker } = await import("linkwire/broker");
    const store = mkdtempSync(join(tmpdir(), "linkwire-"));
    const broker = await createBroker({ port: 0, store, limits: { handshakeTimeoutMs: HOUR_MS } });
    const connection = await connect(broker.url, { reconnect: slowly });
    await connection.declareQueue("q", { arguments: { "x-message-ttl": HOUR_MS, "x-expires": HOUR_MS } });
    const sender = await connection.openSender("q", { guarantee: "exactly-once" });
    await Promise.all([sender.send({}), sender.send({}, { delayMs: HOUR_MS })]);
    await sender.send({}, { transaction: await connection.beginTransaction() });
    const { connect: connect091 } = await import("amqplib");
    const channel = await (await connect091(broker.url)).on("error", ignore).createChannel();
    await channel.consume((await channel.assertQueue("", { exclusive: true })).queue, ignore);
    const halfHeader = dialTcp(broker.port, "127.0.0.1").on("error", ignore);
    await new Promise((resolve) => halfHeader.write("AM", resolve));
    await (await broker.openReceiver("q")).receive();
    await broker.close(NOW);
    rmSync(store, { recursive: true });
    return connection;
  },

  async "backing off"() {
    const connection = await dial();
    const receiver = await peer.openReceiver("q");
    const sender = await connection.openSender("q", { guarantee: "exactly-once" });
    await sender.transfer({});
    const delivery = await receiver.receive();
    proxy.cut();
    await Promise.all([state(connection, "reconnecting"), delivery.remote.closed]);
    void delivery.accept();
    return connection;
  },

  async "waiting to attach again"() {
    const links = peer.links();
    const connection = await dial();
    const opening = connection.openSender("q");
    const { value: link } = await links.next();
    await link.accept();
    const sender = await opening;
    const recovering = state(sender, "recovering");
    await Promise.all([peer.close(), recovering]);
    return connection;
  },

  async "dialling again"() {
    let attempts = 0;
    const connection = await dial({ reconnect: { minDelayMs: 1 }, credentials: () => (attempts++ === 0 ? {} : never) });
    proxy.cut();
    while (attempts < 2) await new Promise((resolve) => setImmediate(resolve));
    return connection;
  },

  async "logging in"() {
    const stop = new AbortController();
    const stuck = await listen({ port: 0, handshakeTimeoutMs: HOUR_MS, authenticate: () => (stop.abort(), never) });
    await connect(stuck.url, { handshakeTimeoutMs: HOUR_MS, signal: stop.signal }).catch(ignore);
    await stuck.close();
  },

  async "failed, and never closed"() {
    const connection = await dial({ reconnect: false });
    await connection.openReceiver("q");
    await connection.openRequester("q");
    await (await connection.openSender("q", { sendTimeoutMs: HOUR_MS })).transfer({});
    proxy.cut();
    await connection.closed;
  },
};

const connection = await STATES[process.argv[2]]();
await connection?.close(NOW);
await peer.close(NOW);
await proxy.close();
console.log("closed");
