import { allocate } from "#platform";

const NO_BYTES = new Uint8Array(0);
/** Room left behind a large write, so that the few bytes which follow it do not move it again. */
const SLACK_BYTES = 1024;

/**
 * Appends bytes to a slab and hands them out as views, which it never overwrites.
 *
 * Offsets count from the last {@link take}, so they stay valid when the untaken bytes move to a new slab.
 */
export class Writer {
  /** The current slab. Encoders {@link reserve} room, store at {@link position} and advance it. */
  bytes: Uint8Array = NO_BYTES;
  position = 0;
  private buffer: ArrayBufferLike = NO_BYTES.buffer;
  private start = 0;
  private limit = 0;
  private spareDraft: Writer | undefined = undefined;

  /** `newSlab` supplies memory of the size asked for, which nobody else is using. */
  constructor(
    private readonly slabBytes = 65536,
    private readonly newSlab: (size: number) => Uint8Array = allocate,
  ) {}

  /** The number of bytes written since the last take. */
  get length(): number {
    return this.position - this.start;
  }

  /** A view of the bytes written since the last take. Writing carries on behind them. */
  take(): Uint8Array {
    const taken = new Uint8Array(this.buffer, this.start, this.position - this.start);
    this.start = this.position;
    this.dropOversizedSlab();
    return taken;
  }

  /** Forgets all but the first `length` untaken bytes. */
  truncate(length: number): void {
    this.position = this.start + Math.min(length, this.length);
    if (length === 0) this.dropOversizedSlab();
  }

  /** Makes room for `count` bytes at {@link position}, and returns the slab that has it. */
  reserve(count: number): Uint8Array {
    if (this.position + count > this.limit) this.grow(count);
    return this.bytes;
  }

  u8(value: number): void {
    this.reserve(1)[this.position++] = value;
  }

  u16(value: number): void {
    const bytes = this.reserve(2);
    const at = this.position;
    bytes[at] = value >>> 8;
    bytes[at + 1] = value;
    this.position = at + 2;
  }

  u32(value: number): void {
    storeU32(this.reserve(4), this.position, value);
    this.position += 4;
  }

  raw(source: Uint8Array, start = 0, end = source.length): void {
    const count = end - start;
    const bytes = this.reserve(count);
    let at = this.position;
    this.position = at + count;
    if (count <= 16) for (let from = start; from < end; from++) bytes[at++] = source[from]!;
    else bytes.set(count === source.length ? source : source.subarray(start, end), at);
  }

  peekU8(offset: number): number {
    return this.bytes[this.start + offset]!;
  }

  patchU8(offset: number, value: number): void {
    this.bytes[this.start + offset] = value;
  }

  patchU32(offset: number, value: number): void {
    storeU32(this.bytes, this.start + offset, value);
  }

  /** Moves everything from `offset` on by `distance` bytes: forward to open a gap, or back to close one. */
  shift(offset: number, distance: number): void {
    this.reserve(distance).copyWithin(this.start + offset + distance, this.start + offset, this.position);
    this.position += distance;
  }

  /**
   * Lends the free part of the slab to a new writer, whose bytes count only once they are passed to {@link commit}.
   * Until then this writer is unchanged and usable, so encoding can throw, or run user code that encodes too.
   */
  draft(): Writer {
    const draft = this.spareDraft ?? new Writer(this.slabBytes, this.newSlab);
    this.spareDraft = undefined;
    draft.use(this.bytes, this.buffer, this.position, this.position, this.limit);
    this.limit = this.position;
    return draft;
  }

  commit(draft: Writer): void {
    if (draft.bytes === this.bytes && draft.start === this.position) {
      this.position = draft.position;
      this.limit = draft.limit;
    } else if (this.length === 0) {
      this.use(draft.bytes, draft.buffer, draft.start, draft.position, draft.limit);
    } else {
      this.raw(draft.bytes, draft.start, draft.position);
    }
    if (draft.bytes.length <= this.slabBytes) this.spareDraft = draft;
  }

  private grow(count: number): void {
    const length = this.length;
    const needed = length + count;
    const slab =
      needed <= this.slabBytes ? this.newSlab(this.slabBytes) : allocate(Math.max(needed + SLACK_BYTES, 2 * length));
    if (length > 0) slab.set(this.bytes.subarray(this.start, this.position));
    this.use(slab, slab.buffer, 0, length, slab.length);
  }

  // A small view would keep the whole slab alive.
  private dropOversizedSlab(): void {
    if (this.bytes.length > this.slabBytes) this.use(NO_BYTES, NO_BYTES.buffer, 0, 0, 0);
  }

  private use(bytes: Uint8Array, buffer: ArrayBufferLike, start: number, position: number, limit: number): void {
    this.bytes = bytes;
    this.buffer = buffer;
    this.start = start;
    this.position = position;
    this.limit = limit;
  }
}

export function storeU32(bytes: Uint8Array, at: number, value: number): void {
  bytes[at] = value >>> 24;
  bytes[at + 1] = value >>> 16;
  bytes[at + 2] = value >>> 8;
  bytes[at + 3] = value;
}
