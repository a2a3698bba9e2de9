import { Command, type Option } from "commander";
import { COMMANDS } from "../../src/cli/commands.js";
import type { Declarations } from "./declarations.js";

export const SNAPSHOT = "docs/api.txt";

function describeOption({ flags, argChoices, defaultValue, envVar }: Option): string {
  const choices = argChoices ? ` ${argChoices.join("|")}` : "";
  const byDefault = defaultValue === undefined ? "" : ` = ${JSON.stringify(defaultValue)}`;
  return `    ${flags}${choices}${byDefault}${envVar ? `, or $${envVar}` : ""}`;
}

function describeCommand(command: Command, parent: string): string[] {
  const path = `${parent} ${command.name()}`;
  if (command.commands.length > 0) return command.commands.flatMap((verb) => describeCommand(verb, path));
  return [`${path} ${command.usage()}`, ...command.options.map(describeOption)];
}

/** All that is promised to users: the declarations, of which `BrokerOptions` is the configuration file, and the flags. */
export async function snapshotOf({ text }: Declarations): Promise<string> {
  const program = new Command();
  for (const load of Object.values(COMMANDS)) (await load())(program);
  const commands = program.commands.flatMap((command) => describeCommand(command, "linkwire"));
  const title = "// The public API. `npm run api` writes this file, and CI compares it with the package.";
  return `${title}\n\n${text}\n\n// The command\n${commands.join("\n")}\n`;
}
