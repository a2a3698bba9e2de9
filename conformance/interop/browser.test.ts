import { join } from "node:path";
import { connect } from "linkwire";
import t from "tap";
import { ROOT } from "../../tools/peers/cache.js";
import { Child } from "../../tools/peers/child.js";
import { startChromium } from "../../tools/peers/chromium.js";
import { withPeer } from "./support/with-peer.js";

const start = (script, ...args) =>
  new Child([process.execPath, join(ROOT, "build/docs/examples", script), ...args], { cwd: ROOT });

async function setUp() {
  const browser = await startChromium();
  return { name: "Chromium", version: browser.version(), browser, [Symbol.asyncDispose]: () => browser.close() };
}

await withPeer(t, "the browser example sends and receives in Chromium", setUp, async (t, { browser }) => {
  await using server = start("browser/server.js");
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

await withPeer(t, "the chat example joins a browser and two users of amqplib", setUp, async (t, { browser }) => {
  await using server = start("chat/server.js");
  const page = await browser.newPage();
  const errors = [];
  page.on("pageerror", (error) => errors.push(error));
  await page.goto((await server.line(/^Open /)).slice("Open ".length));
  const [url] = /amqp:\S+/.exec(await server.line(/^Run /));
  await using bob = start("chat/terminal.js", url, "bob", "kitchen");
  await using eve = start("chat/terminal.js", url, "eve", "garden");
  await Promise.all([bob.line(/is in the/), eve.line(/is in the/), page.getByText("ada is in the kitchen").waitFor()]);
  const say = async (line) => {
    await page.getByLabel("Message").fill(line);
    await page.getByRole("button").click();
  };

  // Whoever is not meant to hear a line shows that by hearing a later one next.
  await say("tea is ready ☕");
  t.equal(await bob.line(), "ada: tea is ready ☕", "a room");
  await say("@eve come in");
  t.equal(await eve.line(), "ada: @eve come in", "one user");
  eve.stdin.write("@ada <b>soon</b>\n! it rains\n");
  for (const user of [bob, eve]) t.equal(await user.line(), "eve: ! it rains", "everybody");
  await page.getByText("it rains").waitFor();
  t.strictSame(await page.getByRole("listitem").allTextContents(), [
    "ada: tea is ready ☕",
    "eve: @ada <b>soon</b>",
    "eve: ! it rains",
  ]);

  eve.stdin.end();
  t.equal(await eve.exited, 0);
  await say("@eve still there?");
  await t.resolves(page.getByText("nobody has that name").waitFor(), "a user's queue goes with them");
  t.strictSame(errors, []);

  await using observer = await connect(url);
  t.match(await observer.queueInfo("user.ada"), { consumerCount: 1 });
  await page.close();
  while ((await observer.queueInfo("user.ada")) !== undefined);
  t.pass("and so does the browser's");
});
