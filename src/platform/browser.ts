// The portable twin of node.ts, which documents each function.

export function allocate(size: number): Uint8Array {
  return new Uint8Array(size);
}

export function afterMicrotasks(callback: () => void): () => void {
  return () => queueMicrotask(callback);
}

export function afterIo(callback: () => void): void {
  setTimeout(callback, 0);
}
