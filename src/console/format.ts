const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

export const whole = (value: number): string => WHOLE.format(value);
export const short = (value: number): string => SHORT.format(value);
export const time = (epochMs: number): string => TIME.format(epochMs);

export function counted(count: number, noun: string): string {
  return `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function size(bytes: number): string {
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 3);
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

export function duration(ms: number): string {
  const units = { day: 86_400_000, hour: 3_600_000, minute: 60_000 };
  const [unit, length] = Object.entries(units).find(([, each]) => ms >= 2 * each) ?? ["second", 1000];
  return counted(Math.floor(ms / length), unit);
}

export function text(value: unknown): string {
  return typeof value === "string" && value !== "" ? value : JSON.stringify(value);
}

export function protocolTitle(protocol: string): string {
  return protocol.replace("1-0", "1.0");
}

export function exchangeTitle(name: string): string {
  return name || "(default)";
}

/** What a user typed as a JSON object, which may be nothing. */
export function objectIn(what: string, typed: string): object {
  try {
    const value: unknown = JSON.parse(typed.trim() || "{}");
    if (typeof value === "object" && value !== null && !Array.isArray(value)) return value;
  } catch {
    // The same advice serves.
  }
  throw new Error(`${what} must be a JSON object, such as {"name": "value"}.`);
}
