import { escapeUnprintable } from "./text.js";

/** One long cell should not push every row's later columns off the screen. */
const MAX_PADDED = 60;

/** Lines of aligned columns, with numbers to the right. Cells are other people's text. */
export function formatTable(headings: readonly string[], rows: readonly (readonly unknown[])[]): string[] {
  const lines = [headings, ...rows.map((row) => row.map(cellText))];
  const columns = headings.map((_, column) => ({
    width: Math.min(
      MAX_PADDED,
      lines.reduce((widest, cells) => Math.max(widest, cells[column]!.length), 0),
    ),
    isNumeric: rows.some((row) => typeof row[column] === "number"),
  }));
  return lines.map((cells) =>
    columns
      .map(({ width, isNumeric }, column) => cells[column]![isNumeric ? "padStart" : "padEnd"](width))
      .join("  ")
      .trimEnd(),
  );
}

function cellText(value: unknown): string {
  if (value === undefined || value === null) return "-";
  const isBare = typeof value === "string" && /^[^\s"]+( \S+)*$/.test(value);
  const text = isBare ? value : JSON.stringify(value);
  return escapeUnprintable(!isBare && (text === "{}" || text === "[]") ? "-" : text);
}
