import type { Handout } from "../../nodes/queue/handout.js";
import { Exception } from "../wire/exception.js";

/** Whatever a range of acknowledged deliveries is handed to. */
export interface Settler<O> {
  settle(handout: Handout, outcome: O, tag: number): void;
}

/** A channel's delivery tags, and the deliveries that wait for the client's word. */
export class Unacked {
  readonly #handouts = new Map<number, Handout>();
  #lastTag = 0;
  /** No lower tag is waiting. A range starts here, so it costs what it settles, however many others wait. */
  #floor = 1;

  /** Gives the next tag, and keeps the delivery under it if there is one to keep. */
  issue(handout: Handout | undefined): number {
    const tag = ++this.#lastTag;
    if (this.#handouts.size === 0) this.#floor = tag;
    if (handout !== undefined) this.#handouts.set(tag, handout);
    return tag;
  }

  /** With `multiple`, it takes all up to the tag, and all there are if that is 0. */
  take<O>(tag: number, multiple: boolean, settler: Settler<O>, outcome: O): void {
    const handouts = this.#handouts;
    const all = multiple && tag === 0;
    if (!all && !handouts.has(tag)) throw new Exception("PRECONDITION_FAILED", `unknown delivery tag ${tag}`);
    const last = all ? this.#lastTag : tag;
    const first = multiple ? this.#floor : tag;
    if (first === this.#floor) this.#floor = last + 1;
    for (let next = first; next <= last && handouts.size > 0; next++) {
      const handout = handouts.get(next);
      if (handout === undefined) continue;
      handouts.delete(next);
      settler.settle(handout, outcome, next);
    }
  }

  putBack(tag: number, handout: Handout): void {
    this.#handouts.set(tag, handout);
    this.#floor = Math.min(this.#floor, tag);
  }
}
