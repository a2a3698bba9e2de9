import type { Trial } from "../trial.js";

/** Where sizes, counts and signs go wrong. */
export const EDGES = [0, 1, 2, 127, 128, 255, 256, 511, 512, 65_535, 65_536, 1e8, 2 ** 31 - 1, 2 ** 31, 2 ** 32 - 1];

export function unsigned(value: number | bigint, width: number): Buffer {
  const bytes = Buffer.allocUnsafe(8);
  bytes.writeBigUInt64BE(BigInt.asUintN(64, BigInt(value)));
  return bytes.subarray(8 - width);
}

/** Each gives the bytes to put at `at`, and how many they replace. */
const EDITS: ((trial: Trial, bytes: Buffer, at: number) => [Buffer, number])[] = [
  (trial, bytes, at) => [Buffer.of(bytes[at] ^ (1 << trial.between(0, 7))), 1],
  (trial, bytes, at) => [Buffer.of(bytes[at] + trial.pick([-2, -1, 1, 2])), 1],
  (trial) => [trial.bytes(1), 1],
  (trial) => [unsigned(trial.pick(EDGES), 1), 1],
  (trial) => [unsigned(trial.pick(EDGES), 4), 4],
  // The input's own bytes include its format codes and delimiters.
  (trial, bytes) => [Buffer.of(bytes[trial.between(0, bytes.length)]), 1],
  (trial, bytes) => {
    const piece = bytes.subarray(trial.between(0, bytes.length)).subarray(0, trial.between(1, 24));
    return [Buffer.concat(Array(trial.pick([1, 1, 2, 200])).fill(piece)), trial.pick([0, piece.length])];
  },
  (trial) => [trial.bytes(trial.between(1, 4)), 0],
  (trial) => [Buffer.alloc(0), trial.pick([1, 2, 8, Infinity])],
];

/** The bytes as they are, or with a few edits. The odds are those of straying, `tries` times over. */
export function mutate(trial: Trial, bytes: Buffer, tries = 1): Buffer {
  for (let left = tries; left > 0; left--) {
    if (!trial.strays()) continue;
    const at = trial.between(0, Math.max(0, bytes.length - 1));
    const [inserted, replaced] = trial.pick(EDITS)(trial, bytes, at);
    bytes = Buffer.concat([bytes.subarray(0, at), inserted, bytes.subarray(at + replaced)]);
  }
  return bytes;
}
