// Clients of both protocols on every node, and a record of all that they were told.
import { setTimeout as sleep } from "node:timers/promises";
import { trace } from "../trace.js";
import { PAUSE_MS, open } from "./connections.js";
import { consume091, consume10 } from "./consumers.js";
import { move } from "./mover.js";
import { publish091, publish10, roam } from "./publishers.js";
import { rent } from "./tenant.js";
import { QUEUES, addressOf, bodyOf, declareTopology, idIn, queuesOf } from "./topology.js";

const PROBE_MS = 60_000;

export class Load {
  /** By id, which is the publisher, "." and a number. */
  sent = new Map();
  /** In the order in which they came. */
  deliveries = [];
  /** `told` is "committed", "rolled-back" or "in-doubt". The id of a copy is the transaction's, ":" and its source's. */
  transactions = [];
  /** The tenant's queues, each of which has confirmed one message, with its own name as the id. */
  rented = [];
  /** Where one node did not know what had been done through another. */
  surprises = [];
  /** By queue: when the newest message that it has delivered was sent. */
  #newest = new Map(QUEUES.map((queue) => [queue, 0]));
  #loops = [];
  #publishing = new AbortController();
  #consuming = new AbortController();
  #probes = 0;
  stopped = this.#consuming.signal;

  static async start(t, rig, { intervalMs = 60 } = {}) {
    await declareTopology(rig.nodes[0]);
    const load = new Load(rig, intervalMs);
    t.teardown(() => load.stop());
    return load;
  }

  constructor(rig, intervalMs) {
    const { nodes } = rig;
    this.rig = rig;
    this.nodes = nodes;
    this.intervalMs = intervalMs;
    for (const node of nodes) {
      this.#keep(`ten-${node.name}`, this.#publishing, publish10, node);
      this.#keep(`nine-${node.name}`, this.#publishing, publish091, node);
      this.#keep(`ten-consumer-${node.name}`, this.#consuming, consume10, node);
      this.#keep(`nine-consumer-${node.name}`, this.#consuming, consume091, node);
      this.#keep(`mover-${node.name}`, this.#consuming, move, node);
    }
    this.#keep("roamer", this.#publishing, roam, nodes[0]);
    this.#keep("tenant", this.#publishing, rent);
  }

  newMessage(client, route) {
    const number = ++client.count;
    const id = `${client.name}.${number}`;
    const message = { id, publisher: client.name, number, queues: queuesOf(route), sends: 1 };
    this.sent.set(id, Object.assign(message, { sentAt: performance.now(), confirmedAt: undefined }));
    return message;
  }

  /** Gives the message's id. */
  noteDelivery(queue, body) {
    const id = idIn(body);
    this.deliveries.push({ queue, id });
    this.#newest.set(queue, Math.max(this.#newest.get(queue), this.sent.get(id)?.sentAt ?? 0));
    return id;
  }

  /** Resolves once every queue has confirmed a message through this node, and has delivered one that was sent from now on. */
  async probe(node) {
    const start = performance.now();
    const waiting = new Set(QUEUES);
    const deadline = new AbortController();
    const timer = setTimeout(() => deadline.abort(), PROBE_MS).unref();
    const signal = AbortSignal.any([deadline.signal, this.stopped]);
    while (waiting.size > 0) {
      if (signal.aborted) throw new Error(`Through ${node.name}, these do not serve: ${[...waiting].join(", ")}`);
      try {
        await using connection = await open(node, signal);
        const probes = [...waiting].map(async (queue) => {
          const sender = await connection.openSender(addressOf(queue), { signal });
          const message = this.newMessage({ name: `probe-${++this.#probes}`, count: 0 }, queue);
          await sender.send({ body: bodyOf(message.id) }, { signal });
          message.confirmedAt = performance.now();
          while (this.#newest.get(queue) < start && !signal.aborted) await sleep(20);
          if (!signal.aborted) waiting.delete(queue);
        });
        for (const { reason } of await Promise.allSettled(probes)) if (reason) throw reason;
      } catch (error) {
        trace("probe", error.message);
        await sleep(PAUSE_MS);
      }
    }
    clearTimeout(timer);
  }

  stopPublishing() {
    this.#publishing.abort();
  }

  async stop() {
    this.#publishing.abort();
    this.#consuming.abort();
    await Promise.all(this.#loops);
  }

  /** Runs a client again whenever it ends. It stays with its node, so that every node has load once it is back. */
  #keep(name, { signal }, run, node) {
    const client = { name, signal, count: 0 };
    const loop = async () => {
      while (!signal.aborted) {
        await run(this, client, node).catch((error) => {
          if (error instanceof TypeError || error instanceof ReferenceError) throw error;
          trace(name, error.message);
        });
        await sleep(PAUSE_MS);
      }
    };
    this.#loops.push(loop());
  }
}
