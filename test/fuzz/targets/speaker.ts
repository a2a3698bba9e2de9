import { doesNotMatch } from "node:assert";

/** A client's side of one connection. */
export interface Speaker {
  readonly isDone: boolean;
  /** The next thing to send, which may be nothing. */
  speak(): Buffer;
  /** Takes the frame at the start, and gives its size, or 0 if it is not all there. Throws if it is wrong. */
  hear(bytes: Buffer): number;
}

/** The words of JavaScript's own errors. */
const CRASH =
  /Cannot (read|set|convert|mix|assign|define|add)|is not (a function|iterable)|call stack|Invalid \w+ (array )?length|outside the bounds|It must be >|URI malformed/;

/** A broker that catches everything can pass a crash off as a refusal, but the reason gives it away. */
export function checkReason(reason = ""): void {
  doesNotMatch(reason, CRASH);
}
