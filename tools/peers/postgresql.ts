import { chownSync, existsSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Broker, HOST, freePort, startBroker } from "./broker.js";
import { Child, type ChildOptions, run } from "./child.js";
import { createScratch } from "./cleanup.js";
import { requireTools } from "./toolchain.js";

/** Debian keeps the server's programs off the path, in a folder for each version. */
const DEBIAN_VERSIONS = "/usr/lib/postgresql";
const NOBODY = 65534;
const LOGIN = { username: "linkwire", password: "secret" };

export interface PostgreSqlOptions {
  /** Server settings, such as `{ max_prepared_transactions: 10 }`. */
  readonly settings?: Readonly<Record<string, string | number>>;
}

/** Gives the folder of PostgreSQL's programs, or "" if they are on the path. */
export async function installPostgreSql(): Promise<string> {
  const script = `command -v initdb || ls ${DEBIAN_VERSIONS}/*/bin/initdb`;
  await requireTools({ name: "PostgreSQL's server", probe: ["sh", "-c", script], debian: ["postgresql"] });
  const versions = existsSync(DEBIAN_VERSIONS) ? readdirSync(DEBIAN_VERSIONS) : [];
  const folders = versions.sort((a, b) => Number(b) - Number(a)).map((each) => join(DEBIAN_VERSIONS, each, "bin"));
  return folders.find((folder) => existsSync(join(folder, "initdb"))) ?? "";
}

/** A new cluster, which is stopped and restarted as a broker is. `url` names its empty database "postgres". */
export async function startPostgreSql({ settings = {} }: PostgreSqlOptions = {}): Promise<Broker> {
  const programs = await installPostgreSql();
  const port = await freePort();
  const scratch = createScratch("postgresql");
  // It will not run as root.
  const user = process.getuid?.() === 0 ? NOBODY : undefined;
  if (user !== undefined) chownSync(scratch.path, user, user);
  const options: ChildOptions = { cwd: scratch.path, user, env: { LC_ALL: "C" } };
  writeFileSync(join(scratch.path, "password"), LOGIN.password);
  const login = [`--username=${LOGIN.username}`, "--pwfile=password", "--auth=scram-sha-256"];
  await run([join(programs, "initdb"), "--pgdata=data", "--encoding=UTF8", "--no-sync", ...login], options);

  const postgres = join(programs, "postgres");
  const all = { listen_addresses: HOST, port, unix_socket_directories: "", ...settings };
  const flags = Object.entries(all).map(([name, value]) => `--${name}=${value}`);
  return startBroker({
    name: "PostgreSQL",
    version: /\d+\.\d+/.exec(await run([postgres, "--version"]))![0],
    port,
    ...LOGIN,
    url: `postgres://${LOGIN.username}:${LOGIN.password}@${HOST}:${port}/postgres`,
    launch: () => new Child([postgres, "-D", "data", ...flags], options),
    ready: /ready to accept connections/,
    readyOn: "stderr",
    // SIGTERM would wait for the clients, and SIGKILL would leave its other processes and shared memory behind.
    signals: { stop: "SIGINT", kill: "SIGQUIT" },
    cleanUp: () => scratch.remove(),
  });
}
