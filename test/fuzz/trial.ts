import { getHeapStatistics } from "node:v8";
import { Random } from "../simulation/random.js";

/** Throws what it finds. */
export type Target = (trial: Trial) => void | Promise<void>;

/** What a trial may allocate: room for compiling and for garbage, and then a share for each byte of input. */
const FREE_BYTES = 16 * 2 ** 20;
const BYTES_PER_INPUT_BYTE = 512;

function allocated(): number {
  const { used_heap_size, external_memory } = getHeapStatistics();
  return used_heap_size + external_memory;
}

/** One input, or one conversation. It follows from the seed and its number alone. */
export class Trial extends Random {
  /** How often a generator leaves the rules. Some trials keep to them, to get deep and to show what must be taken. */
  wildness = this.pick([0, 0.002, 0.01, 0.05, 0.2]);
  isValid = true;
  inputs = 0;
  readonly reached = new Set<string>();
  readonly #shows: boolean;
  #inputBytes = 0;
  #allocatedBefore: number | undefined;

  constructor(seed: number, number: number, shows = false) {
    super(Math.imul(seed, 0x85ebca6b) ^ Math.imul(number, 0xc2b2ae35));
    this.#shows = shows;
  }

  /** Whether to break a rule here. */
  strays(): boolean {
    if (!this.chance(this.wildness)) return false;
    this.isValid = false;
    return true;
  }

  some<T>(most: number, make: (index: number) => T): T[] {
    return Array.from({ length: this.between(0, most) }, (_, index) => make(index));
  }

  bytes(count: number): Buffer {
    const bytes = Buffer.allocUnsafe(count);
    for (let at = 0; at < count; at++) bytes[at] = this.between(0, 255);
    return bytes;
  }

  /** The bytes as a network might deliver them. */
  chunks(bytes: Buffer): Buffer[] {
    const cuts = this.some(6, () => this.between(0, bytes.length)).sort((a, b) => a - b);
    return [0, ...cuts].map((start, index) => bytes.subarray(start, cuts[index]));
  }

  /** Every input passes through here on its way to the product. */
  feed<T extends Buffer | string>(input: T, label = "input"): T {
    this.show(label, input);
    this.inputs++;
    this.#inputBytes += input.length;
    this.#allocatedBefore ??= allocated();
    return input;
  }

  /** Prints in a replay. */
  show(label: string, what: Buffer | string): void {
    if (this.#shows) console.log(`${label}: ${typeof what === "string" ? JSON.stringify(what) : what.toString("hex")}`);
  }

  /** Gives undefined for input that broke a rule and was refused in the proper way. */
  attempt<T>(read: () => T, isRefusal: (error) => boolean): T | undefined {
    try {
      const result = read();
      this.reached.add(this.isValid ? "valid input" : "damaged input that was taken");
      return result;
    } catch (error) {
      if (!isRefusal(error)) throw error;
      if (this.isValid) throw new Error("Valid input was refused.", { cause: error });
      this.reached.add("a refusal");
      return undefined;
    }
  }

  checkAllocation(): void {
    const grown = allocated() - (this.#allocatedBefore ?? Infinity);
    if (grown <= FREE_BYTES + BYTES_PER_INPUT_BYTE * this.#inputBytes) return;
    throw new Error(`An outsized allocation: ${grown} bytes for ${this.#inputBytes} bytes of input.`);
  }
}
