/** One protocol's frames, in one direction of one connection. */
export interface Framing {
  /** The size of the frame that starts with these eight bytes, or undefined if none can. */
  sizeOf(head: Buffer): number | undefined;
  /** A line for the frame, and any further lines that belong under it. Throws if the frame is malformed. */
  describe(frame: Buffer): string[];
}

export function counted(count: number, thing: string): string {
  return `${count} ${thing}${count === 1 ? "" : "s"}`;
}
