// Builds what is shipped: dist/esm, and dist/cjs for Jest and other CommonJS users, each with its declarations.
import { chmodSync, existsSync, rmSync } from "node:fs";
import ts from "typescript";
import { writeManifest } from "./manifest.js";

/** What the declarations need of the standard library, whatever `lib` their user has chosen. */
const LIBRARIES = `/// <reference lib="es2022" />\n/// <reference lib="esnext.disposable" />\n`;

const COMMAND = "dist/esm/cli/main.js";

function fail(diagnostics: readonly ts.Diagnostic[]): never {
  const host = { getCanonicalFileName: String, getCurrentDirectory: () => ".", getNewLine: () => "\n" };
  throw new Error(`The build failed.\n${ts.formatDiagnostics(diagnostics, host)}`);
}

function compile(outDir: string, type: string, exclude: readonly string[], format: Record<string, string>): void {
  // `npm run typecheck` checks the types. Leaving that out here makes every install from git quicker.
  const compilerOptions = { ...format, outDir, rootDir: "src", declaration: true, noCheck: true };
  const config = {
    extends: "./tsconfig.json",
    compilerOptions,
    include: ["src"],
    exclude: ["**/*.test.ts", ...exclude],
  };
  const { fileNames, options, errors } = ts.parseJsonConfigFileContent(config, ts.sys, process.cwd());
  if (errors.length > 0) fail(errors);

  const program = ts.createProgram(fileNames, options);
  const { diagnostics } = program.emit(undefined, (file, text) => {
    ts.sys.writeFile(file, file.endsWith(".d.ts") && /\/dist\/\w+\/[^/]+$/.test(file) ? LIBRARIES + text : text);
  });
  const problems = [...program.getOptionsDiagnostics(), ...program.getSyntacticDiagnostics(), ...diagnostics];
  if (problems.length > 0) fail(problems);
  writeManifest(outDir, "./", { type });
}

rmSync("dist", { recursive: true, force: true });
compile("dist/esm", "module", [], {});
compile("dist/cjs", "commonjs", ["src/cli"], { module: "CommonJS", moduleResolution: "Bundler" });
if (existsSync(COMMAND)) chmodSync(COMMAND, 0o755);
