import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import t from "tap";

const pages = readdirSync("docs", { recursive: true, encoding: "utf8" })
  .filter((file) => file.endsWith(".md"))
  .map((file) => join("docs", file));

const prose = (page) => readFileSync(page, "utf8").replace(/^ *```.*?^ *```/gms, "");

const linksOf = (page) =>
  [...prose(page).matchAll(/\]\((?!\w+:)([^)#]*)#?([^)]*)\)/g)].map(([, path, anchor]) => ({
    page,
    file: path ? join(dirname(page), path) : page,
    anchor,
  }));

const anchorsOf = (page) =>
  [...prose(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );

t.test("every link in the manual leads somewhere", async (t) => {
  const links = ["README.md", ...pages].flatMap(linksOf);
  t.ok(links.length > 100);
  t.strictSame(
    links.filter(({ file, anchor }) => !existsSync(file) || (anchor && !anchorsOf(file).includes(anchor))),
    [],
  );
});

t.test("the index lists every page", async (t) => {
  const listed = ["docs/README.md", ...linksOf("docs/README.md").map(({ file }) => file)];
  t.strictSame(
    pages.filter((page) => !page.startsWith("docs/examples/") && !listed.includes(page)),
    [],
  );
});
