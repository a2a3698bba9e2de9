// Qpid Proton: its Python binding from PyPI, and its C library from the system.
import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { cached } from "./cache.js";
import { run } from "./child.js";
import { defineProgram, PEER_SOURCES, type Program } from "./program.js";
import { cLibrary, requireTools } from "./toolchain.js";

const PYTHON_BINDING = "0.40.0";

const HAS_HEADERS = "import ensurepip, os, sysconfig; os.stat(sysconfig.get_path('include') + '/Python.h')";
const HAS_SECURITY = "import proton; assert proton.SSL.present(), 'no TLS'; assert proton.SASL.extended(), 'no Cyrus'";

/** Gives a Python interpreter that has Proton, with TLS and Cyrus SASL. */
export async function installProton(): Promise<string> {
  await requireTools(
    { name: "Python 3 with venv", probe: ["python3", "-c", HAS_HEADERS], debian: ["python3-venv", "python3-dev"] },
    { name: "pkg-config", probe: ["pkg-config", "--version"], debian: ["pkg-config"] },
    cLibrary("openssl/ssl.h", "libssl-dev"),
    // Without its modules Cyrus has no mechanisms, not even PLAIN.
    cLibrary("sasl/sasl.h", "libsasl2-dev", "libsasl2-modules"),
  );
  const folder = await cached("proton", [PYTHON_BINDING], async (folder) => {
    const python = join(folder, "bin/python");
    await run(["python3", "-m", "venv", folder]);
    // pip's own cache may hold a wheel that was built when OpenSSL was missing.
    await run([python, "-m", "pip", "install", "--no-cache-dir", `python-qpid-proton==${PYTHON_BINDING}`]);
    await run([python, "-c", HAS_SECURITY]);
  });
  return join(folder, "bin/python");
}

/** A Python script, named from conformance/interop/peers/. Its output is unbuffered. */
export async function protonScript(file: string): Promise<Program> {
  return defineProgram("Qpid Proton", PYTHON_BINDING, [await installProton(), "-uB", resolve(PEER_SOURCES, file)]);
}

/** One C file, named from conformance/interop/peers/ and compiled with -O2. */
export async function protonCProgram(file: string): Promise<Program> {
  await requireTools(cLibrary("proton/proactor.h", "libqpid-proton11-dev"));
  const macros = await run(["cc", "-E", "-dM", "-include", "proton/version.h", "-x", "c", "/dev/null"]);
  const part = (name: string): string | undefined => new RegExp(`PN_VERSION_${name} (\\d+)`).exec(macros)?.[1];
  const version = ["MAJOR", "MINOR", "POINT"].map(part).join(".");

  const source = resolve(PEER_SOURCES, file);
  const flags = ["-O2", "-Wall", "-Wextra", "-lqpid-proton"];
  const folder = await cached("proton-c", [version, ...flags, readFileSync(source, "utf8")], (folder) =>
    run(["cc", source, "-o", join(folder, "program"), ...flags]),
  );
  return defineProgram("Proton C", version, [join(folder, "program")]);
}
