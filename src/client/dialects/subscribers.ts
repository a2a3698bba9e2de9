import type { Closable } from "../handle.js";

/** The links that one connection has to one subscription. */
interface Group {
  readonly ordinals: Map<Closable, number>;
  check: Promise<void> | undefined;
}

/** A connection's links to subscriptions, by name. Attaching under a link name that is in use would steal that link. */
export class Subscribers {
  readonly #groups = new Map<string, Group>();

  has(subscription: string): boolean {
    return this.#groups.has(subscription);
  }

  /** The lowest number, from 1, that no other link to it has. The link keeps it until it closes. */
  ordinalOf(subscription: string, link: Closable): number {
    const group = this.#groups.get(subscription) ?? { ordinals: new Map<Closable, number>(), check: undefined };
    const { ordinals } = group;
    if (ordinals.has(link)) return ordinals.get(link)!;
    const taken = new Set(ordinals.values());
    let ordinal = 1;
    while (taken.has(ordinal)) ordinal++;
    ordinals.set(link, ordinal);
    this.#groups.set(subscription, group);
    void link.closed.then(() => ordinals.delete(link) && ordinals.size === 0 && this.#groups.delete(subscription));
    return ordinal;
  }

  /** Runs a check for the first link, and has the others wait for it. */
  async checkOnce(subscription: string, check: () => Promise<void>): Promise<void> {
    const group = this.#groups.get(subscription)!;
    try {
      await (group.check ??= check());
    } catch (error) {
      group.check = undefined;
      throw error;
    }
  }
}
