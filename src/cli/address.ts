// What ADDRESS stands for.
import { type Command, Option } from "commander";
import type { Address } from "../index.js";
import { UsageError } from "./command.js";

export interface AddressFlags {
  readonly queue?: boolean;
  readonly topic?: boolean;
}

export function addAddressOptions(command: Command): Command {
  return command
    .option("--queue", "ADDRESS is a queue's name, to be spelt as the broker wants")
    .addOption(new Option("--topic", "ADDRESS is a topic's name, likewise").conflicts(["queue", "listen"]));
}

export function addressFrom(name: string, { queue, topic }: AddressFlags): Address {
  if (!queue && !topic) return name;
  if (name === "") throw new UsageError("A queue or topic needs a name.");
  return queue ? { queue: name } : { topic: name };
}
