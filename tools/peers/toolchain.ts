import { existsSync } from "node:fs";
import { exclusively } from "./cache.js";
import { run, type Command } from "./child.js";

/** A peer cannot be set up, because this machine lacks a tool. Tests skip on this, except in CI. */
export class MissingToolchain extends Error {}

export interface Tool {
  readonly name: string;
  /** Succeeds when the tool is there. */
  readonly probe: Command;
  /** The Debian packages that provide it. */
  readonly debian?: readonly string[];
}

function isPresent({ probe }: Tool): Promise<boolean> {
  return run(probe).then(
    () => true,
    () => false,
  );
}

/** A C compiler that can find `header`. */
export function cLibrary(header: string, ...debian: string[]): Tool {
  const probe = ["cc", "-fsyntax-only", "-include", header, "-x", "c", "/dev/null"] as const;
  return { name: `a C compiler with ${header}`, probe, debian: ["gcc", "libc6-dev", ...debian] };
}

let listsUpdated: Promise<string> | undefined;

/** Makes sure of each tool. As root on Debian, it installs those that are missing. */
export async function requireTools(...tools: Tool[]): Promise<void> {
  const canInstall = process.getuid?.() === 0 && existsSync("/etc/debian_version");
  for (const tool of tools) {
    if (await isPresent(tool)) continue;
    const { name, debian } = tool;
    if (debian && canInstall) {
      await exclusively("apt", async () => {
        console.error(`Installing ${debian.join(" ")}`);
        const env = { DEBIAN_FRONTEND: "noninteractive" };
        await (listsUpdated ??= run(["apt-get", "update"]));
        await run(["apt-get", "install", "--yes", "--no-install-recommends", ...debian], { env });
      });
      if (await isPresent(tool)) continue;
    }
    throw new MissingToolchain(`needs ${name}${debian ? `; on Debian: apt-get install ${debian.join(" ")}` : ""}`);
  }
}
