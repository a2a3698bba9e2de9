import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { build } from "esbuild";

const BUNDLED = ["preact", "uplot"];

/** The console's files, as a module: ES modules, CommonJS and bundlers all find that, and share no way to find a folder. */
export async function emitConsole(): Promise<string> {
  const licences = BUNDLED.map((name) => `${name}\n\n${readFileSync(`node_modules/${name}/LICENSE`, "utf8")}`);
  const { outputFiles } = await build({
    entryPoints: ["src/console/main.tsx", "src/console/main.css"],
    outdir: "console",
    write: false,
    bundle: true,
    minify: true,
    format: "esm",
    target: ["chrome123", "firefox120", "safari17.5"],
    footer: { js: `/*\n${licences.join("\n")}*/` },
  });
  const files = {
    "/": readFileSync("src/console/index.html", "utf8"),
    "/icon.svg": readFileSync("src/console/icon.svg", "utf8"),
    ...Object.fromEntries(outputFiles.map(({ path, text }) => [`/${basename(path)}`, text])),
  };
  return `// Generated from src/console.\nexport const CONSOLE_FILES: Readonly<Record<string, string>> = ${JSON.stringify(files)};\n`;
}
