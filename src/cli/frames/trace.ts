import type { Wiretap } from "../../index.js";
import { FramePrinter } from "./frame-printer.js";

export const SENT = "->";
export const RECEIVED = "<-";

/** The local time of day, to the millisecond. */
export function clock(): string {
  const now = new Date();
  return `${now.toTimeString().slice(0, 8)}.${String(now.getMilliseconds()).padStart(3, "0")}`;
}

/** Prints the frames of every connection as they pass, each connection under a number. */
export function traceTo(output: { write(text: string): unknown }): Wiretap {
  let connections = 0;
  return (remoteAddress) => {
    const number = ++connections;
    const print = (mark: string, lines: readonly string[]): void => {
      const prefix = `${clock()} #${number} ${mark} `;
      if (lines.length > 0) output.write(lines.map((line) => `${prefix}${line}\n`).join(""));
    };
    const [sent, received] = [new FramePrinter(), new FramePrinter()];
    print("--", [`connected with ${remoteAddress}`]);
    return {
      sent: (bytes) => print(SENT, sent.read(bytes)),
      received: (bytes) => print(RECEIVED, received.read(bytes)),
      closed() {
        print(RECEIVED, received.end());
        print("--", ["closed"]);
      },
    };
  };
}
