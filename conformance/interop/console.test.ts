import amqplib from "amqplib";
import t from "tap";
import { startBroker } from "../../test/broker/start.js";
import { connectTo, range } from "../../test/support/scenario.js";
import { startChromium } from "../../tools/peers/chromium.js";
import { withPeer } from "./support/with-peer.js";

const HOSTILE = `<img src=x onerror="document.title='run'">/?#%`;
const TO_FAILED = { "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "failed" };

async function setUp() {
  const browser = await startChromium();
  return { name: "Chromium", version: browser.version(), browser, [Symbol.asyncDispose]: () => browser.close() };
}

/** A page that must throw nothing, break no rule of its content policy, and ask nobody but the broker for anything. */
async function openConsole(t, browser, { httpUrl }, viewport) {
  const page = await browser.newPage({ viewport });
  const faults = [];
  page.setDefaultTimeout(20_000);
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (line) => /Content.Security.Policy/i.test(line.text()) && faults.push(line.text()));
  page.on("request", (request) => request.url().startsWith(httpUrl) || faults.push(request.url()));
  await page.goto(httpUrl);
  const finish = async () => {
    t.strictSame(faults, []);
    await page.close();
  };
  return { page, finish, named: (role, name) => page.getByRole(role, { name, exact: true }) };
}

/** With the keyboard alone. */
async function activate(page, target) {
  await target.waitFor();
  for (let tabs = 0; !(await target.evaluate((element) => element === document.activeElement)); tabs++) {
    if (tabs > 40) throw new Error(`Tab does not reach ${target}`);
    await page.keyboard.press("Tab");
  }
  await page.keyboard.press("Enter");
}

async function signIn(page, name, password) {
  await page.getByLabel("Name").fill(name);
  await page.getByLabel("Password").fill(password);
  await page.keyboard.press("Enter");
}

await withPeer(t, "an operator uses the console in Chromium", setUp, async (t, { browser }) => {
  await t.test("by keyboard, among 1,000 queues: the stuck one, its consumer, and a dead letter", async (t) => {
    const broker = await startBroker(t, {
      http: { port: 0 },
      users: [{ name: "ops", password: "sé:cret", roles: ["administrator"] }],
      queues: [
        { name: "failed" },
        { name: "orders", arguments: TO_FAILED },
        ...range(998).map((n) => ({ name: `idle.${n}` })),
      ],
    });
    const login = { username: "ops", password: "sé:cret" };
    const orders = await (await connectTo(t, broker.url, login)).openSender("orders");
    for (const id of range(2)) await orders.send({ body: { id }, applicationProperties: { [HOSTILE]: HOSTILE } });
    const worker = await broker.openReceiver("orders");
    for (const _ of range(2)) await (await worker.receive()).reject();
    await worker.close();
    for (const id of range(5, 2)) await orders.send({ body: { id } });
    const legacy = await amqplib.connect({ hostname: "127.0.0.1", port: broker.port, ...login });
    legacy.on("error", () => {});
    const channel = await legacy.createChannel();
    await channel.prefetch(2);
    await channel.consume("orders", () => {}, { consumerTag: "never-acks" });

    const { page, named, finish } = await openConsole(t, browser, broker, { width: 1200, height: 800 });
    await signIn(page, "ops", "wrong");
    t.match(await page.getByRole("alert").textContent(), /password is wrong/);
    await signIn(page, "ops", "sé:cret");

    await activate(page, page.getByRole("row").filter({ hasText: "Stuck: no credit" }).getByRole("link"));
    const consumer = page.getByRole("row").filter({ hasText: "never-acks" });
    await consumer.waitFor();
    t.equal(await page.getByRole("heading", { level: 1 }).textContent(), "orders");
    t.strictSame((await consumer.getByRole("cell").allTextContents()).slice(1), [
      "never-acks",
      "ops",
      "No credit",
      "2",
    ]);
    await activate(page, consumer.getByRole("link"));
    t.match(await page.getByRole("row").filter({ hasText: "Receives from orders" }).textContent(), /No credit2$/);

    await activate(page, named("navigation", "Sections").getByRole("link", { name: "Queues" }));
    await page.getByText("1–50 of 1,000").waitFor();
    await page.keyboard.type("/fail");
    await page.getByText("1 queue", { exact: true }).waitFor();
    await activate(page, named("link", "failed"));
    await activate(page, named("button", "Peek"));
    const letter = page.locator("details").nth(1);
    await activate(page, letter.locator("summary"));
    t.strictSame(JSON.parse(await letter.locator("pre").textContent()), { id: 1 });
    t.match(await letter.innerText(), /Rejected in orders, once/);
    t.ok((await letter.locator("dd").allTextContents()).includes(HOSTILE), "a header stays text");
    const counts = async () => [
      (await broker.queueInfo("failed")).messageCount,
      (await broker.queueInfo("orders")).messageCount,
    ];
    t.strictSame(await counts(), [2, 3], "peeking takes nothing");

    await activate(page, letter.getByRole("button", { name: "Redrive" }));
    await activate(page, page.getByRole("dialog").getByRole("button", { name: "Redrive" }));
    await page.getByText("1 message sent back.").waitFor();
    t.strictSame(await counts(), [1, 4]);
    t.strictSame((await (await broker.openReceiver("failed", { browse: true })).receive()).message.body, { id: 0 });

    await activate(page, named("button", "Sign out"));
    await named("button", "Sign in").waitFor();
    await legacy.close();
    await finish();
  });

  await t.test("in a narrow window: routing, publishing, purging and the first user", async (t) => {
    const broker = await startBroker(t, {
      http: { port: 0 },
      queues: [{ name: HOSTILE }, { name: "other" }],
      exchanges: [{ name: "events", type: "topic" }],
      bindings: [
        { exchange: "events", queue: HOSTILE, routingKey: "order.*" },
        { exchange: "events", queue: "other", routingKey: "user.#" },
        { exchange: "events", toExchange: "events", routingKey: "#" },
      ],
    });
    const { page, named, finish } = await openConsole(t, browser, broker, { width: 360, height: 700 });
    const confirm = (name) => page.getByRole("dialog").getByRole("button", { name }).click();
    const fits = async (what) =>
      t.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360, `${what} fits`);
    const count = async () => (await broker.queueInfo(HOSTILE)).messageCount;

    await named("link", "Routing").click();
    await page.getByLabel("Try a routing key").pressSequentially("order.paid");
    await page.getByText("It would reach 1 queue").waitFor();
    t.strictSame(await page.locator(".queue.reached b").allTextContents(), [HOSTILE]);
    await fits("the picture");
    await named("button", "Publish").click();
    await page.getByLabel("Body").fill(HOSTILE);
    await confirm("Publish");
    await page.getByText("Published.").waitFor();

    await page.locator(".queue.reached").click();
    await named("button", "Peek").click();
    t.equal(await page.locator("summary code").textContent(), HOSTILE);
    t.strictSame([await page.title(), await page.locator("main img").count()], [`${HOSTILE} · Linkwire`, 0]);
    await fits("the queue");
    await activate(page, named("button", "Purge"));
    await page.getByRole("dialog").waitFor();
    await page.keyboard.press("Enter");
    await page.getByRole("dialog").waitFor({ state: "hidden" });
    t.equal(await count(), 1, "Enter twice purges nothing");
    await named("button", "Purge").click();
    await confirm("Purge");
    await page.getByText("Purged.").waitFor();
    t.equal(await count(), 0);

    await named("link", "Users").click();
    await named("button", "Add user").click();
    await page.getByLabel("Name", { exact: true }).fill("ada");
    await page.getByLabel("Password").fill("her own");
    await confirm("Add user");
    await named("button", "Sign in").waitFor();
    await signIn(page, "ada", "her own");
    await named("button", "Permissions").click();
    await page.getByLabel("Configure").fill("^mine");
    await confirm("Save");
    await page.getByText("Done.").waitFor();
    await fits("the users");
    const ada = await connectTo(t, broker.url, { username: "ada", password: "her own" });
    await ada.declareQueue("mine");
    await t.rejects(ada.declareQueue("theirs"), { condition: "amqp:unauthorized-access" });
    await finish();
  });

  await t.test("a disguised name, a queue that goes, and a broker that goes", async (t) => {
    const name = "\u202esredro";
    const broker = await startBroker(t, { http: { port: 0 }, queues: [{ name }] });
    const { page, named, finish } = await openConsole(t, browser, broker, { width: 360, height: 700 });
    const { x, width } = await named("link", "Users").boundingBox();
    t.ok(x + width <= 360, "the last section is in sight");
    await named("link", "Queues").click();
    await named("link", "\\u202esredro").click();
    await named("button", "Delete").click();
    t.equal(await page.getByRole("dialog").getByRole("heading").textContent(), "Delete \\u202esredro?");
    await broker.deleteQueue(name);
    await page.getByText("There is no queue").waitFor();
    t.equal(await page.locator("main button").count(), 0);

    await named("link", "Members").click();
    await named("cell", "Running").waitFor();
    await broker.close();
    t.match(await page.getByRole("alert").textContent(), /^The broker does not answer\. This page is as of /);
    await finish();
  });
});
