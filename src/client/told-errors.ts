// How the application's errors and outcomes are put to a peer.
import { Writer } from "../codec/writer.js";
import { writeDisposition } from "../engine/performatives.generated.js";
import { type ErrorCondition, messageOf } from "../errors/amqp-error.js";
import type { Outcome } from "../message/delivery-state.js";
import * as check from "./options.js";

/** What the peer is told about an error of the application's. */
export function conditionFrom(error: unknown, fallback = "amqp:internal-error"): ErrorCondition | undefined {
  if (error === undefined) return undefined;
  const given = check.isObject(error) ? (error as Partial<ErrorCondition>) : {};
  const isCondition = typeof given.condition === "string";
  const described = typeof given.description === "string" ? given.description : undefined;
  const description = isCondition && !(error instanceof Error) ? described : (described ?? messageOf(error));
  return {
    condition: isCondition ? given.condition : fallback,
    description: description?.toWellFormed(),
    info: isCondition ? given.info : undefined,
  };
}

/** The same for an error that the application chose to give, which throws if it could not be sent. */
export function checkedCondition(error: unknown, fallback?: string): ErrorCondition | undefined {
  const condition = conditionFrom(error, fallback);
  encodable({ kind: "rejected", error: condition });
  return condition;
}

/** Throws now for a value that would fail later, when the outcome is written and nobody could be told. */
export function encodable(state: Outcome): Outcome {
  writeDisposition(new Writer(256), { role: "receiver", first: 0, state });
  return state;
}
