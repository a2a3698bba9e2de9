// Builds what is shipped: dist/esm, and dist/cjs for Jest and other CommonJS users, each with its declarations.
import { chmodSync, rmSync } from "node:fs";
import { normalize, relative, resolve } from "node:path";
import ts from "typescript";
import { placeAdapters } from "./adapters.js";
import { bundleCommand } from "./command.js";
import { ENTRY_POINTS, writeManifest } from "./manifest.js";

/** What the declarations need of the standard library, whatever `lib` their user has chosen. */
const LIBRARIES = `/// <reference lib="es2022" />\n/// <reference lib="esnext.disposable" />\n`;

const COMMAND = "dist/linkwire.cjs";

function fail(diagnostics: readonly ts.Diagnostic[]): never {
  const host = { getCanonicalFileName: String, getCurrentDirectory: () => ".", getNewLine: () => "\n" };
  throw new Error(`The build failed.\n${ts.formatDiagnostics(diagnostics, host)}`);
}

/** Working these out is most of a build, and both formats have the same. By their path inside the format's folder. */
const declarations = new Map<string, string>();

function compile(outDir: string, type: string, exclude: readonly string[], format: Record<string, string>): void {
  // `npm run typecheck` checks the types. Leaving that out here makes every install from git quicker.
  const types = declarations.size === 0 ? { declaration: true } : { noResolve: true, types: [] };
  const compilerOptions = { ...format, ...types, outDir, rootDir: ".", noCheck: true };
  const config = {
    extends: "./tsconfig.json",
    compilerOptions,
    include: ["src", "conformance"],
    exclude: ["**/*.test.ts", "conformance/interop", "src/console", ...exclude],
  };
  const { fileNames, options, errors } = ts.parseJsonConfigFileContent(config, ts.sys, process.cwd());
  if (errors.length > 0) fail(errors);

  const program = ts.createProgram(fileNames, options);
  const scripts: string[] = [];
  const { diagnostics } = program.emit(undefined, (file, text) => {
    const path = relative(outDir, file);
    if (path.endsWith(".d.ts")) return void declarations.set(path, text);
    if (path.endsWith(".js")) scripts.push(path);
    ts.sys.writeFile(file, text);
  });
  const entries = Object.values(ENTRY_POINTS).map((file) => normalize(file));
  for (const script of scripts) {
    const path = script.replace(/\.js$/, ".d.ts");
    ts.sys.writeFile(resolve(outDir, path), (entries.includes(script) ? LIBRARIES : "") + declarations.get(path)!);
  }
  const problems = [...program.getOptionsDiagnostics(), ...program.getSyntacticDiagnostics(), ...diagnostics];
  if (problems.length > 0) fail(problems);
  writeManifest(outDir, { type });
}

rmSync("dist", { recursive: true, force: true });
compile("dist/esm", "module", [], {});
compile("dist/cjs", "commonjs", ["src/cli", "conformance/adapters"], {
  module: "CommonJS",
  moduleResolution: "Bundler",
});
placeAdapters("dist/esm");
await bundleCommand("dist/esm/src/cli/main.js", COMMAND);
chmodSync(COMMAND, 0o755);
