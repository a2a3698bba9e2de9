import type { Child } from "../../../tools/peers/child.js";

/** A peer that takes commands and reports events, each a line of JSON. */
export class Controlled {
  readonly #child: Child;
  readonly #unread = [];

  constructor(child: Child) {
    this.#child = child;
  }

  tell(command: string, fields = {}) {
    this.#child.stdin.write(`${JSON.stringify({ do: command, ...fields })}\n`);
  }

  /** The fields of the next event of this kind, without the null ones. An error that the peer reports first is thrown. */
  async next(kind: string) {
    for (;;) {
      const index = this.#unread.findIndex(({ event }) => event === kind || event === "error");
      if (index >= 0) {
        const { event, ...fields } = this.#unread.splice(index, 1)[0];
        if (event !== kind) throw new Error(`The peer reports ${JSON.stringify(fields)}`);
        return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== null));
      }
      this.#unread.push(JSON.parse(await this.#child.line(/^\{/, { timeoutMs: 30_000 })));
    }
  }

  async take(count: number, kind: string) {
    const events = [];
    while (events.length < count) events.push(await this.next(kind));
    return events;
  }

  [Symbol.asyncDispose]() {
    return this.#child[Symbol.asyncDispose]();
  }
}
