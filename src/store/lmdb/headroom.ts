import type { FileHandle } from "node:fs/promises";

const KIB = 1024;
const MIB = 1024 * KIB;

const MAX_AHEAD_BYTES = 4 * MIB;

const reserveFor = (usedBytes: number): number => Math.min(256 * KIB + usedBytes / 8, 64 * MIB);

/**
 * LMDB copies each page that it changes, so even removing needs free pages, and a file that had filled its disk could
 * never be emptied. So the file is grown ahead of need, and keeps a reserve that adding may not touch.
 */
export class Headroom {
  readonly #file: FileHandle;
  readonly #usedBytes: () => number;
  /** No more than what adding may still take. It is worked out again when it runs out. */
  #allowance = 0;

  constructor(file: FileHandle, usedBytes: () => number) {
    this.#file = file;
    this.#usedBytes = usedBytes;
  }

  /** What adding may take without growing the file. */
  async spareBytes(): Promise<number> {
    const used = this.#usedBytes();
    const { size } = await this.#file.stat();
    return size - used - reserveFor(used);
  }

  /** Throws the system's error if there is no room. No write of LMDB's may run beside it. */
  async claim(bytes: number): Promise<void> {
    if (this.#allowance < bytes) {
      this.#allowance = await this.spareBytes();
      // Room for some more like it saves coming here for each, but only this one's room is a must.
      await this.#growTo(bytes + Math.min(32 * bytes, MAX_AHEAD_BYTES)).catch((error: unknown) => {
        if (this.#allowance < bytes) throw error;
      });
    }
    this.#allowance -= bytes;
  }

  /** Zeros are written, because a hole would claim no blocks. */
  async #growTo(allowance: number): Promise<void> {
    if (this.#allowance >= allowance) return;
    let { size } = await this.#file.stat();
    const zeros = Buffer.alloc(256 * KIB);
    while (this.#allowance < allowance) {
      const { bytesWritten } = await this.#file.write(zeros, 0, zeros.length, size);
      size += bytesWritten;
      this.#allowance += bytesWritten;
    }
  }
}
