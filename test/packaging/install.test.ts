// Installs the package as a user would, from a tarball and from git, and does the main job with it.
import { cpSync, existsSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import t from "tap";
import { ROOT } from "../../tools/peers/cache.js";
import { Child, run, type Command } from "../../tools/peers/child.js";
import { createScratch } from "../../tools/peers/cleanup.js";
import { checkPackage } from "./package-checks.js";
import { EXCHANGED, USER_PROGRAMS } from "./user-programs.js";

const scratch = createScratch("install");
t.teardown(() => scratch.remove());

// tap gives its module loaders to every Node process below it, and a user has none.
const plain = (...command: string[]): Command => ["env", "-u", "NODE_OPTIONS", ...command];
const runIn = (cwd, ...command) => run(plain(...command), { cwd });
const install = (cwd, ...specs) =>
  runIn(cwd, "npm", "install", "--no-audit", "--no-fund", "--prefer-offline", ...specs);

function createProject(name, files) {
  const folder = join(scratch.path, name);
  mkdirSync(folder);
  for (const [file, text] of Object.entries<string>(files)) writeFileSync(join(folder, file), text);
  return folder;
}

async function pack() {
  const folder = createProject("tarball", {});
  await runIn(ROOT, "npm", "pack", "--pack-destination", folder);
  return join(folder, readdirSync(folder)[0]);
}

/** A repository of the working tree, so that changes not yet committed are tested too. */
async function commitCopy() {
  const folder = createProject("repository", {});
  const files = await runIn(ROOT, "git", "ls-files", "--cached", "--others", "--exclude-standard");
  for (const file of files.split("\n")) if (existsSync(join(ROOT, file))) cpSync(join(ROOT, file), join(folder, file));
  await runIn(folder, "git", "init");
  await runIn(folder, "git", "add", ".");
  await runIn(folder, "git", "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "Copy");
  return `git+${pathToFileURL(folder)}`;
}

// Kept apart from the user's project, where Jest would bring Node's types and hide a need for them.
const tools = createProject("tools", { "package.json": "{}" });
await install(tools, "jest@30.5.2", "typescript@5.9.3");
const JEST = join(tools, "node_modules/.bin/jest");
const TSC_5 = join(tools, "node_modules/.bin/tsc");
const TSC_6 = join(ROOT, "node_modules/.bin/tsc");

const TYPE_CHECKS = [
  [TSC_6, "typed.ts"],
  [TSC_6, "--module", "nodenext", "typed.mts", "typed.cts"],
  [TSC_5, "--module", "node16", "--lib", "es2022,dom", "typed.mts", "typed.cts"],
  [TSC_5, "--module", "esnext", "--moduleResolution", "bundler", "--target", "es2022", "typed.ts"],
  [TSC_5, "--module", "commonjs", "--moduleResolution", "node10", "--target", "es2022", "typed.ts"],
];

for (const [origin, prepare] of Object.entries({ "npm pack": pack, git: commitCopy })) {
  await t.test(`installed from ${origin}`, async (t) => {
    const project = createProject(`user of ${origin}`, USER_PROGRAMS);
    const spec = await prepare();
    await install(project, spec);
    if (prepare === pack) await checkPackage(t, spec);

    await t.test("only the build is shipped", async (t) => {
      const files = readdirSync(join(project, "node_modules/linkwire"), { recursive: true, encoding: "utf8" });
      t.ok(files.includes("LICENSE"));
      t.same(
        files.filter((file) => /^(src|tools|test)\b|\.test\./.test(file)),
        [],
      );
    });

    await t.test("import, require and Jest exchange a message, and the process then ends", async (t) => {
      t.equal(await runIn(project, "node", "import.mjs"), EXCHANGED);
      t.equal(await runIn(project, "node", "--no-experimental-require-module", "require.cjs"), EXCHANGED);
      t.match(JSON.parse(await runIn(project, JEST, "--json", "--no-cache")), { numPassedTests: 1, success: true });
    });

    await t.test("the library loads nothing that only the broker, the command or WebSocket needs", async (t) => {
      const loaded = JSON.parse(await runIn(project, "node", "loaded.cjs"));
      t.strictSame(loaded, { byLinkwire: [], byUs: ["commander", "pino", "valibot", "ws"] });
    });

    await t.test("the declarations pass tsc --strict", async (t) => {
      // Both installs hold the same build, and each check takes seconds.
      for (const [tsc, ...options] of origin === "git" ? TYPE_CHECKS.slice(0, 1) : TYPE_CHECKS) {
        const complaints = await runIn(project, tsc, "--strict", "--noEmit", ...options).catch(String);
        t.equal(complaints, "", options.join(" "));
      }
    });

    await t.test("the command sends and receives", async (t) => {
      const linkwire = join(project, "node_modules/.bin/linkwire");
      await using receiver = new Child(
        plain(linkwire, "receive", "--listen", "amqp://127.0.0.1:0", "jobs", "--count", "1"),
      );
      const listening = /listening on (amqp:\/\/127\.0\.0\.1:\d+)/;
      const [, url] = listening.exec(await receiver.line(listening, { stream: "stderr" }))!;
      await runIn(project, linkwire, "send", url, "jobs", "hello");
      t.equal(await receiver.output(), "hello");
    });

    await t.test("the command runs a configured broker", async (t) => {
      const linkwire = join(project, "node_modules/.bin/linkwire");
      writeFileSync(join(project, "broker.yaml"), "port: 0");
      await using broker = new Child(plain(linkwire, "broker", "--config", "broker.yaml"), { cwd: project });
      const [url] = /amqp:[^"]+/.exec(await broker.line(/listening on/, { stream: "stderr" }))!;
      await runIn(project, linkwire, "send", url, "jobs", "hello");
      t.equal(await runIn(project, linkwire, "receive", url.replace("amqp", "ws"), "jobs", "--count", "1"), "hello");
      await broker.stop();
      t.equal(await broker.exited, 0);
    });
  });
}
