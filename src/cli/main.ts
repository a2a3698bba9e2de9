#!/usr/bin/env node
import { createRequire } from "node:module";
import { Command, CommanderError } from "commander";
import { EXIT } from "./command.js";
import { withoutSecrets } from "./text.js";

const { version } = createRequire(import.meta.url)("#manifest") as { version: string };

const program = new Command("linkwire")
  .description("Send and receive AMQP 1.0 messages, through a broker or directly.")
  .version(version)
  .exitOverride()
  .showHelpAfterError("(add --help for usage)")
  .configureOutput({ outputError: (text, write) => write(withoutSecrets(text)) })
  .addHelpText(
    "after",
    `
Example, with no broker:
  linkwire receive --listen amqp://127.0.0.1:5672 jobs    # in one terminal
  linkwire send amqp://127.0.0.1:5672 jobs hello          # in another`,
  );

/** In the order of the help. */
const COMMANDS: Readonly<Record<string, () => Promise<(program: Command) => void>>> = {
  send: async () => (await import("./send.js")).defineSend,
  receive: async () => (await import("./receive.js")).defineReceive,
  request: async () => (await import("./request.js")).defineRequest,
  broker: async () => (await import("./broker.js")).defineBroker,
  "copy-store": async () => (await import("./copy-store.js")).defineCopyStore,
  queues: async () => (await import("./manage/queues.js")).defineQueues,
  exchanges: async () => (await import("./manage/exchanges.js")).defineExchanges,
  bindings: async () => (await import("./manage/bindings.js")).defineBindings,
  users: async () => (await import("./manage/users.js")).defineUsers,
  definitions: async () => (await import("./manage/definitions.js")).defineDefinitions,
  members: async () => (await import("./manage/members.js")).defineMembers,
  transactions: async () => (await import("./transactions.js")).defineTransactions,
  bench: async () => (await import("./bench.js")).defineBench,
  decode: async () => (await import("./decode.js")).defineDecode,
  conformance: async () => (await import("./conformance.js")).defineConformance,
};

async function main(name = ""): Promise<void> {
  // A command starts sooner without the others' code. The help and a misspelt name need them all.
  const wanted = Object.hasOwn(COMMANDS, name) ? [COMMANDS[name]!] : Object.values(COMMANDS);
  for (const define of await Promise.all(wanted.map((load) => load()))) define(program);
  await program.parseAsync();
}

void main(process.argv[2]).catch((error: unknown) => {
  if (!(error instanceof CommanderError)) throw error;
  process.exitCode = error.exitCode === 0 ? EXIT.success : EXIT.usage;
});
