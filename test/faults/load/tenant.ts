// Makes a queue through one node, and uses and deletes it through the others, which must know of each step at once.
import { setTimeout as sleep } from "node:timers/promises";
import { trace } from "../trace.js";
import { PAUSE_MS, publishConfirmed, withChannel } from "./connections.js";
import { bodyOf } from "./topology.js";

const NOT_FOUND = 404;
const ifNotFound = (result) => (error) => (error.code === NOT_FOUND ? result : Promise.reject(error));

export async function rent(load, client) {
  const queue = `${client.name}.${++client.count}`;
  let turn = client.count;
  /** Tries at one node after another until it has an answer. One that has been expelled may give an old one. */
  const step = async (work) => {
    for (; ; await sleep(PAUSE_MS, undefined, { signal: load.stopped })) {
      const node = load.nodes[turn++ % load.nodes.length];
      const epoch = node.epochs.at(-1);
      try {
        const surprise = await withChannel(node, work).catch(ifNotFound("was declared, and is not found"));
        if (typeof surprise !== "string") return;
        if ((await load.rig.leases()).includes(epoch)) return void load.surprises.push(`${queue} ${surprise}`);
      } catch (error) {
        trace(client.name, `${queue}: ${error.message}`);
      }
    }
  };
  await step((channel) => channel.assertQueue(queue));
  await step((channel) => channel.bindQueue(queue, "amq.direct", queue));
  await step((channel) => publishConfirmed(channel, "amq.direct", queue, bodyOf(queue)));
  load.rented.push(queue);
  let gets = 0;
  await step(async (channel) => {
    // An earlier try may still hold it, and then the history has to show that it was stored.
    const isFirst = ++gets === 1;
    if ((await channel.get(queue)) === false && isFirst) return "confirmed a message, and is empty";
  });
  await step((channel) => channel.deleteQueue(queue));
  await step((channel) => channel.checkQueue(queue).then(() => "was deleted, and is there", ifNotFound(undefined)));
  await sleep(5 * load.intervalMs);
}
