/** A list that tests can wait on, so that they need not sleep. */
export class Arrivals {
  /** Everything that has arrived, taken or not. */
  all = [];
  #untaken = [];
  #changed = signal();
  #ended;

  add(item) {
    this.all.push(item);
    this.#untaken.push(item);
    this.#wake();
  }

  /** Makes every wait that can no longer succeed throw this. */
  end(reason) {
    this.#ended = reason;
    this.#wake();
  }

  /** Takes the first untaken item that matches, and leaves the others for later calls. */
  async take(matches = (_item) => true) {
    for (;;) {
      const index = this.#untaken.findIndex(matches);
      if (index >= 0) return this.#untaken.splice(index, 1)[0];
      await this.#change();
    }
  }

  /** Waits until the condition holds. It is checked after each arrival. */
  async until(condition) {
    while (!condition(this.all)) await this.#change();
  }

  #change() {
    if (this.#ended) throw this.#ended;
    return this.#changed.promise;
  }

  #wake() {
    this.#changed.resolve();
    this.#changed = signal();
  }
}

/** A promise with its `resolve`. */
export function signal() {
  let resolve;
  const promise = new Promise((settle) => (resolve = settle));
  return { promise, resolve };
}
