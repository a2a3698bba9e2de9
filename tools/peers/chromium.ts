import { chromium, type Browser } from "playwright-core";
import { run } from "./child.js";
import { requireTools } from "./toolchain.js";

const LOCATE = ["sh", "-c", "command -v chromium || command -v chromium-browser || command -v google-chrome"] as const;

/** Gives the path of the Chromium on PATH. */
export async function installChromium(): Promise<string> {
  await requireTools({ name: "Chromium", probe: LOCATE, debian: ["chromium"] });
  return run(LOCATE);
}

/** Headless Chromium under Playwright. It ends on `close()`, or when its pipe to this process does. */
export async function startChromium(): Promise<Browser> {
  // Playwright's own flags already turn off background networking, updates and sync.
  return chromium.launch({ executablePath: await installChromium(), args: ["--disable-gpu", "--disable-quic"] });
}
