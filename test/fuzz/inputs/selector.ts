import type { Trial } from "../trial.js";

const NAMES = [
  ...[
    "i",
    "s",
    "b",
    "constructor",
    "__proto__",
    '"x-match"',
    "[0]",
    "é$",
    "JMSPriority",
    "JMSMessageID",
    "JMSTimestamp",
  ],
  ...["JMSCorrelationID", "JMSXDeliveryCount", "JMSXUserID", "JMSType", "amqp.ttl", "p.creation_time", "m.priority"],
];
const NUMBERS = ["0", "1", "7", "0x1F", "017", "2L", "1.5", ".5e3", "1e308", "3f", "9223372036854775807"];
const STRINGS = ["''", "'a'", "'it''s'", "'a.b'", "'\u{1f600}'", "'q1'"];
const PATTERNS = ["%", "_", "a", ".", "\\", "(", "[", "!%", "!!", "\u{1f600}", "$"];
const TOKENS = [
  ...`( ) , ' " [ ] . - % / = <> != NOT AND OR IN IS LIKE ESCAPE BETWEEN NULL TRUE 1e999 0x 09 h. \ud800 \0`.split(" "),
  ...NAMES,
  ...NUMBERS,
  ...STRINGS,
];

function number(trial: Trial, depth: number): string[] {
  if (depth === 0 || trial.chance(0.5)) return [trial.pick(trial.pick([NAMES, NUMBERS]))];
  const inner = () => number(trial, depth - 1);
  return trial.chance(0.3) ? ["-", "(", ...inner(), ")"] : [...inner(), trial.pick([..."+-*/%"]), ...inner()];
}

function condition(trial: Trial, depth: number): string[] {
  const not = trial.chance(0.3) ? ["NOT"] : [];
  const [name, inner] = [trial.pick(NAMES), () => condition(trial, depth - 1)];
  if (depth > 0 && trial.chance(0.6)) return [...not, "(", ...inner(), ")", trial.pick(["AND", "or"]), ...inner()];
  return trial.pick([
    () => [...number(trial, 3), trial.pick(["=", "<>", "<", "<=", ">", ">="]), ...number(trial, 3)],
    () => [name, "=", trial.pick([...STRINGS, "TRUE"])],
    () => [name, "IS", ...not, "NULL"],
    () => [name, ...not, "BETWEEN", ...number(trial, 1), "AND", ...number(trial, 1)],
    () => [name, ...not, "IN", "(", trial.pick(STRINGS), ",", trial.pick(STRINGS), ")"],
    () => [name, ...not, "LIKE", `'${trial.some(6, () => trial.pick(PATTERNS)).join("")}'`, "ESCAPE", "'!'"],
  ])();
}

/** A selector of the grammar, in which a stray drops, replaces or repeats tokens. */
export function selector(trial: Trial): string {
  const tokens = condition(trial, 3);
  const damaged = (token: string, index: number): string => {
    const times = trial.pick([2, 99, 101, 3000]);
    return trial.pick([
      () => "",
      () => trial.pick(TOKENS),
      () => token + trial.pick(TOKENS),
      () => `${tokens.slice(index, index + trial.between(1, 4)).join(" ")} `.repeat(times) + token,
      () => token[0] + token.slice(1, -1).repeat(times) + token.at(-1),
      () => "(".repeat(times) + token + ")".repeat(times),
    ])();
  };
  return tokens.map((token, index) => (trial.strays() ? damaged(token, index) : token)).join(" ");
}
