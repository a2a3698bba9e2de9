import { Link } from "../../link/link.js";
import type { ConsumerOptions } from "../../nodes/queue/consumer.js";
import type { Handout } from "../../nodes/queue/handout.js";
import type { Queue } from "../../nodes/queue/queue.js";

/** One request takes no more once it holds this much. */
const MAX_TAKEN_BYTES = 16 * 1024 * 1024;

/** Up to `count` of the messages that are ready now. Each must then be settled. */
export function take(
  queue: Queue,
  count: number,
  options: Pick<ConsumerOptions, "caller" | "browse" | "filter">,
): Promise<Handout[]> {
  const source = queue.consume({ ...options, fleeting: true, native: true });
  const taken: Handout[] = [];
  let bytes = 0;
  return new Promise((resolve) => {
    const finish = (): void => {
      link.closeReceiver({ error: undefined, destroy: true });
      resolve(taken);
    };
    const link = new Link(queue.context.scheduler, source, {
      streams: false,
      onJoin: (joined) => joined.grant(count, true),
      hasRoom: () => true,
      onDelivery: (delivery) => {
        const handout = delivery as Handout;
        taken.push(handout);
        if ((bytes += handout.message.bytes.length) >= MAX_TAKEN_BYTES) finish();
      },
      onDrained: finish,
      onSenderClosed: finish,
    });
  });
}
