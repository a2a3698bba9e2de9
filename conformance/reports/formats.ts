import type { Report } from "../result.js";
import { toHtml } from "./html.js";
import { toJUnit } from "./junit.js";
import { toTap } from "./tap.js";
import { toText } from "./text.js";

/** Each gives a report's lines. */
export const FORMATS = {
  text: toText,
  json: (report: Report): string[] => [JSON.stringify(report, undefined, 2)],
  junit: toJUnit,
  tap: toTap,
  html: toHtml,
};
