import { join } from "node:path";
import t from "tap";
import { ROOT } from "../../tools/peers/cache.js";
import { Child } from "../../tools/peers/child.js";
import { startChromium } from "../../tools/peers/chromium.js";
import { withPeer } from "./support/with-peer.js";

async function setUp() {
  const browser = await startChromium();
  return { name: "Chromium", version: browser.version(), browser, [Symbol.asyncDispose]: () => browser.close() };
}

await withPeer(t, "the browser example sends and receives in Chromium", setUp, async (t, { browser }) => {
  const script = join(ROOT, "build/docs/examples/browser/server.js");
  await using server = new Child([process.execPath, script], { cwd: ROOT });
  const page = await browser.newPage();
  const [errors, sockets] = [[], []];
  page.on("pageerror", (error) => errors.push(error));
  page.on("websocket", (socket) => sockets.push(socket));
  await page.goto((await server.line(/^Open /)).slice("Open ".length));

  // The last takes several frames each way.
  const texts = ["héllo 😀", "<b>bold</b>", "long ".repeat(60_000)];
  for (const [index, text] of texts.entries()) {
    await page.getByLabel("Message").fill(text);
    await page.getByRole("button").click();
    const answer = await page.getByRole("listitem").nth(index).textContent();
    t.ok(answer === text.toUpperCase(), `${text.length} characters come back in capitals`);
  }
  await t.resolves(page.getByText("accepted").waitFor(), "the page sees the outcome");
  t.equal(sockets.length, 1, "over one WebSocket");
  t.strictSame(errors, []);
});
