import type { World } from "./world.js";

export interface Socket {
  onData(bytes: Uint8Array): void;
  onWritable(): void;
  onLost(): void;
}

export interface NetworkConditions {
  readonly latencyMs: number;
  readonly bufferBytes: number;
  /** The chance that a read takes only a part of what is waiting. */
  readonly splitChance: number;
}

/** One direction of a connection. It keeps bytes in order, and nothing else. */
export class Pipe {
  readonly #world: World;
  readonly #conditions: NetworkConditions;
  readonly #from: Socket;
  readonly #to: Socket;
  #queue: Uint8Array[] = [];
  #queuedBytes = 0;
  #moving = false;
  #full = false;
  #cut = false;
  #ended = false;
  #heldUntil = 0;

  constructor(world: World, conditions: NetworkConditions, from: Socket, to: Socket) {
    this.#world = world;
    this.#conditions = conditions;
    this.#from = from;
    this.#to = to;
  }

  /** The chunks are read only when they are delivered, so an engine that reuses them is found out. */
  write(chunks: readonly Uint8Array[]): boolean {
    for (const chunk of chunks) this.#queuedBytes += chunk.length;
    if (!this.#cut) this.#queue.push(...chunks);
    this.#move();
    this.#full ||= this.#queuedBytes > this.#conditions.bufferBytes;
    if (this.#full) this.#world.count("back-pressure");
    return !this.#full;
  }

  /** The writer is done. The reader hears of it after the last byte. */
  end(): void {
    this.#ended = true;
    this.#move();
  }

  /** Loses everything after some byte. What comes before it may arrive much later, as from behind a proxy. */
  cut(): void {
    if (this.#cut) return;
    const { random, now } = this.#world;
    this.#cut = true;
    const waiting = Buffer.concat(this.#queue);
    this.#queue = [waiting.subarray(0, random.chance(0.3) ? waiting.length : random.between(0, waiting.length))];
    if (random.chance(0.3)) this.#heldUntil = now + random.between(0, 400);
  }

  #move(): void {
    if (this.#moving) return;
    this.#moving = true;
    this.#world.within(this.#conditions.latencyMs, () => this.#deliver());
  }

  #deliver(): void {
    const world = this.#world;
    if (world.now < this.#heldUntil) return world.after(this.#heldUntil - world.now, () => this.#deliver());
    const waiting = Buffer.concat(this.#queue);
    const { random } = world;
    const most = random.pick([9, 100, waiting.length, waiting.length]);
    const count = random.chance(this.#conditions.splitChance) ? random.between(1, most) : waiting.length;
    const bytes = new Uint8Array(waiting.subarray(0, count));
    this.#queue = count < waiting.length ? [waiting.subarray(count)] : [];
    this.#queuedBytes -= bytes.length;
    this.#moving = false;
    if (this.#queue.length > 0) this.#move();
    if (bytes.length > 0) this.#to.onData(bytes);
    if (this.#cut) return;
    if (this.#ended && this.#queue.length === 0) this.#to.onLost();
    if (this.#full && this.#queuedBytes <= this.#conditions.bufferBytes / 2) {
      this.#full = false;
      this.#from.onWritable();
    }
  }
}
