#!/usr/bin/env node
import { createRequire } from "node:module";
import { Command, CommanderError } from "commander";
import { defineBroker } from "./broker.js";
import { EXIT } from "./command.js";
import { defineConformance } from "./conformance.js";
import { defineReceive } from "./receive.js";
import { defineSend } from "./send.js";
import { withoutSecrets } from "./text.js";
import { defineTransactions } from "./transactions.js";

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

for (const define of [defineSend, defineReceive, defineBroker, defineTransactions, defineConformance]) define(program);

void program.parseAsync().catch((error: unknown) => {
  if (!(error instanceof CommanderError)) throw error;
  process.exitCode = error.exitCode === 0 ? EXIT.success : EXIT.usage;
});
