import { join } from "node:path";
import { CASES } from "../../conformance/cases/cases.js";
import { KEYWORDS, UNSHOWABLE } from "../../conformance/keywords.js";
import { ROOT } from "../peers/cache.js";

export const RULES_PAGE = join(ROOT, "docs/conformance-rules.md");

/** The overview's rules are wider than any one case. */
const GENERAL: Readonly<Record<string, string>> = {
  "0.1#1": "A peer can send and receive messages in the standard format.",
  "0.2#1": "A peer negotiates the protocol, and reads and writes frames as they are defined.",
  "0.2#2": "A peer needs no extension to work with another.",
  "0.2#3": "A peer has the whole type system.",
  "0.2#4": "A peer on TCP has the transport of part 2.",
  "0.2#5": "A peer has that transport, or a mapping to another protocol.",
  "0.2#6": "A peer declines a behaviour of part 2 in the way laid down there.",
  "0.2#7": "A peer that processes messages has part 3.",
  "0.2#8": "A peer that only routes messages does not break part 3.",
  "0.2#9": "A peer declines a behaviour of part 3 in the way laid down.",
  "0.2#10": "A peer declines a behaviour of part 4 in the way laid down there.",
};

function checksOf(keyword: string): string {
  const excuse = UNSHOWABLE.find(({ keywords }) => keywords.includes(keyword));
  if (excuse) return `${excuse.rule} **No case.** ${excuse.reason}`;
  const cases = CASES.filter(({ covers }) => covers?.includes(keyword));
  const general = GENERAL[keyword];
  if (general) return `${general} ${cases.map(({ id }) => `\`${id}\``).join(", ")}`;
  return cases.map(({ id, level, rule }) => `\`${id}\`${level === "MUST" ? "" : " (SHOULD)"}: ${rule}`).join("<br>");
}

export function rulesPage(): string {
  const rows: { section: string; places: string[]; checks: string }[] = [];
  for (const keyword of KEYWORDS) {
    const [section, place] = keyword.split("#") as [string, string];
    const checks = checksOf(keyword);
    const same = rows.find((row) => row.section === section && row.checks === checks);
    if (same) same.places.push(place);
    else rows.push({ section, places: [place], checks });
  }
  const without = UNSHOWABLE.flatMap(({ keywords }) => keywords).length;
  return `# The standard's rules and their cases

OASIS AMQP 1.0 says MUST or MUST NOT ${KEYWORDS.length} times. The [conformance runner](conformance.md) has cases for ${KEYWORDS.length - without} of them, and this
table says why it has none for the other ${without}. A keyword is named by its section and its place there; 0.1 is the overview's
introduction, and 0.2 its conformance clause. Cases for rules that have no such keyword are not listed.

<!-- \`npm run conformance:rules\` writes this page. -->

<!-- prettier-ignore -->
| Section | MUST no. | Rule and cases |
| - | - | - |
${rows.map(({ section, places, checks }) => `| ${section} | ${places.join(", ")} | ${checks} |`).join("\n")}
`;
}
