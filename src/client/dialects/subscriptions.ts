import type { Described } from "../../codec/typed.js";
import { AmqpError, invalidArgument } from "../../errors/amqp-error.js";
import type { Source } from "../../message/terminus.js";
import { type SubscriptionAddress, checkAddress } from "../address.js";
import * as check from "../options.js";
import type { ReceiverHandle } from "../receiver.js";
import { openServiceReceiver } from "../service-links.js";
import { SessionSlot } from "../session-slot.js";
import type { Uplink } from "../uplink.js";
import type { WaitOptions } from "../waiting.js";
import type { Counterpart } from "./counterpart.js";
import { type FilterType, type Lack, type Spelling, need } from "./dialect.js";

type LinkName = Pick<Spelling, "linkName" | "desiredCapabilities">;

/** Deletes a durable subscription that has no receivers. */
export async function unsubscribe(
  counterpart: Counterpart,
  address: SubscriptionAddress,
  options: WaitOptions & { readonly name?: string | undefined },
): Promise<void> {
  checkAddress.receiver(address, "The address");
  if (!check.isObject(address) || !("subscription" in address) || address.durable === false) {
    throw invalidArgument("unsubscribe takes a durable subscription, as in { topic, subscription }");
  }
  const { dialect, management } = counterpart;
  const way = need(dialect, "unsubscribing", dialect.unsubscribe);
  const { backing, linkName, desiredCapabilities } = counterpart.spell("receiver", address);
  const { signal, name = linkName } = options;
  if (way === "close-link" && counterpart.subscribers.has(address.subscription)) throw inUse();
  if (way === "close-link") return closeDurableLink(counterpart, { linkName: name, desiredCapabilities }, signal);
  const queue = await management.queueInfo(backing!.queue, { signal });
  if (queue !== undefined && queue.consumerCount > 0) throw inUse();
  await management.deleteQueue(backing!.queue, { signal });
}

/** Closes a link that was only detached, which deletes its source (section 2.6.6). */
export async function closeDurableLink(
  { uplink, dialect }: Counterpart,
  link: LinkName,
  signal: AbortSignal | undefined,
): Promise<void> {
  const slot = new SessionSlot(uplink);
  try {
    const stored = await lookUp(uplink, slot, link, signal);
    if (stored === undefined) return;
    stored.destroyOnClose();
    await stored.close();
    const failure = await stored.closed;
    if (failure !== undefined) throw failure.condition === "amqp:resource-locked" ? inUse() : failure;
    if (!stored.answered)
      throw new AmqpError("timeout", "The broker did not confirm the deletion", { retryable: true });
    if (dialect.keepsQuietly !== true) return;
    const kept = await lookUp(uplink, slot, link, signal);
    await kept?.close();
    if (kept !== undefined) throw inUse();
  } finally {
    slot.end();
  }
}

/**
 * A JMS broker deletes a subscription, with its messages, when it is asked for with another topic or filter. Only
 * unsubscribing may do that, so this throws first.
 */
export async function refuseToReplace({ uplink, dialect }: Counterpart, link: LinkName, asked: Source): Promise<void> {
  const slot = new SessionSlot(uplink);
  const refuse = (what: string): never => {
    const message = `The subscription exists with another ${what}. Unsubscribe, which deletes its messages, or choose another name`;
    throw new AmqpError("link-refused", message, { condition: "amqp:precondition-failed" });
  };
  try {
    // If it cannot even be looked up, the attach itself will say why.
    const stored = await lookUp(uplink, slot, link, undefined).catch(unlessInterrupted);
    if (stored === undefined) return;
    await stored.close();
    const kept = stored.terms.source!;
    if (filterIn(kept, dialect.selector)?.value !== filterIn(asked, dialect.selector)?.value) refuse("selector");
    if (!filterIn(kept, dialect.noLocal) !== !filterIn(asked, dialect.noLocal)) refuse("noLocal");
    if (kept.address === asked.address) return;
    if (dialect.queueOfTopic === undefined) return refuse("topic");
    const source = { address: dialect.queueOfTopic(asked.address!, kept.address!), capabilities: asked.capabilities };
    const options = { source: { ...source, filter: asked.filter }, credit: "manual" } as const;
    const probe = await openServiceReceiver(uplink, slot, options).catch(unlessInterrupted);
    await (probe ?? refuse("topic")).close();
  } finally {
    slot.end();
  }
}

function unlessInterrupted(error: AmqpError): undefined {
  if (error.code !== "link-refused") throw error;
  return undefined;
}

/** By its descriptor, because a broker keeps a filter under a key of its own choice. */
function filterIn({ filter = {} }: Source, type: FilterType | Lack): Described | undefined {
  const entries = Object.values(filter) as (Described | null)[];
  return entries.find((entry): entry is Described => "code" in type && String(entry?.descriptor) === String(type.code));
}

/** An attach with no source is answered with the one that the peer has kept under that name. */
async function lookUp(
  uplink: Uplink,
  slot: SessionSlot,
  { linkName: name, desiredCapabilities }: LinkName,
  signal: AbortSignal | undefined,
): Promise<ReceiverHandle<unknown> | undefined> {
  try {
    const options = { name, desiredCapabilities, credit: "manual", signal } as const;
    const link = await openServiceReceiver(uplink, slot, options, { source: undefined });
    if (link.terms.source !== undefined) return link;
    await link.close();
  } catch (error) {
    if ((error as AmqpError).condition !== "amqp:not-found") throw error;
  }
  return undefined;
}

function inUse(): AmqpError {
  const details = { condition: "amqp:resource-locked", retryable: true };
  return new AmqpError("request-failed", "The subscription was kept, because it still has receivers", details);
}
