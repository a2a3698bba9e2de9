import type { Report, Result } from "../result.js";
import { escapeMarkup } from "./markup.js";
import { detailsOf, summaryOf, titleOf, verdictOf } from "./text.js";

const STATUSES = ["failed", "skipped", "passed"] as const;

const STYLE = `
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif; }
body { max-width: 76rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.4rem; overflow-wrap: anywhere; }
label { margin: 0 1.2rem 0 0.2rem; }
table { width: 100%; margin-top: 1rem; border-collapse: collapse; table-layout: fixed; }
th, td { padding: 0.35rem 0.5rem; border-top: 1px solid #8885; text-align: left; vertical-align: top; }
th:nth-child(-n + 3) { width: 4rem; }
td a { color: inherit; font-family: ui-monospace, monospace; font-size: 0.85rem; }
pre { overflow-x: auto; padding: 0.6rem; background: #8882; font-size: 0.8rem; }
td:first-child { font-weight: 600; }
.ok { color: #1a8f3c; } .FAIL { color: #e5322d; } .warn, .known { color: #b57500; } .skip { color: #808080; }
${STATUSES.map((status) => `#${status}:not(:checked) ~ table .${status} { display: none; }`).join("\n")}`;

function row(result: Result, strict: boolean): string {
  const { section, level, rule, status, reason } = result;
  const id = escapeMarkup(result.id);
  const verdict = verdictOf(result, strict);
  const [expected, actual, ...frames] = detailsOf(result).map(escapeMarkup);
  const more = {
    passed: "",
    skipped: `<br><i>Skipped: ${escapeMarkup(reason ?? "")}.</i>`,
    failed: `<pre>${expected}\n${actual}</pre><details><summary>Frames</summary><pre>${frames.join("\n")}</pre></details>`,
  }[status];
  const cells = `<td class="${verdict}">${verdict}<td>${escapeMarkup(section)}<td>${level}`;
  return `<tr class="${status}" id="${id}">${cells}<td><a href="#${id}">${id}</a><br>${escapeMarkup(rule)}${more}`;
}

/** One page with no scripts, which loads nothing. Failures come first. */
export function toHtml(report: Report): string[] {
  const title = escapeMarkup(titleOf(report));
  const sorted = STATUSES.flatMap((wanted) => report.cases.filter(({ status }) => status === wanted));
  return [
    `<!doctype html><html lang="en"><head><meta charset="utf-8">`,
    `<meta name="viewport" content="width=device-width, initial-scale=1">`,
    `<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">`,
    `<title>${title}</title><style>${STYLE}</style></head><body><h1>${title}</h1>`,
    ...summaryOf(report).map((line) => `<p>${escapeMarkup(line)}</p>`),
    ...STATUSES.map(
      (status) =>
        `<input type="checkbox" id="${status}" checked><label for="${status}">${report[status]} ${status}</label>`,
    ),
    "<table><thead><tr><th>Result<th>Section<th>Level<th>Case<tbody>",
    ...sorted.map((result) => row(result, report.strict)),
    "</table></body></html>",
  ];
}
