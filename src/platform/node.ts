/** Memory that the caller overwrites before anyone reads it. Skipping the zero fill matters for large messages. */
export function allocate(size: number): Uint8Array {
  return new Uint8Array(Buffer.allocUnsafeSlow(size).buffer, 0, size);
}

const resolved = Promise.resolve();

/** Makes a trigger that runs `callback` once every pending promise reaction has run, before any I/O. */
export function afterMicrotasks(callback: () => void): () => void {
  // A tick queued from inside a microtask waits for the microtask queue to empty.
  const queueTick = (): void => process.nextTick(callback);
  return () => void resolved.then(queueTick);
}

/** Runs `callback` after timers and sockets have had a turn. */
export function afterIo(callback: () => void): void {
  setImmediate(callback);
}
