import type { VirtualHost } from "../../nodes/host/virtual-host.js";
import { type Counts, addCounts, noCounts } from "../../nodes/queue/counts.js";
import type { QueueNode } from "../../nodes/queue/queue-node.js";

/** Some queues, added up. */
export class Totals {
  readonly counts: Counts = noCounts();
  queues = 0;
  ready = 0;
  readyBytes = 0;
  unsettled = 0;
  scheduled = 0;
  consumers = 0;

  /** Its counters include the queues that are gone. */
  static of(host: VirtualHost): Totals {
    const totals = new Totals();
    addCounts(totals.counts, host.pastCounts);
    for (const queue of host.queues.values()) totals.add(queue);
    return totals;
  }

  add(queue: QueueNode): this {
    addCounts(this.counts, queue.counts);
    this.queues++;
    this.ready += queue.messageCount;
    this.readyBytes += queue.messageBytes;
    this.unsettled += queue.unsettledCount;
    this.scheduled += queue.scheduledCount;
    this.consumers += queue.consumerCount;
    return this;
  }

  /** Under RabbitMQ's names. */
  get depths(): object {
    const { ready, unsettled, scheduled } = this;
    return {
      messages: ready + unsettled,
      messages_ready: ready,
      messages_unacknowledged: unsettled,
      messages_scheduled: scheduled,
    };
  }
}
