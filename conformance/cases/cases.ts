import type { Case } from "../case.js";
import { CLIENT_SECURITY } from "./client-security.js";
import { CONNECTIONS } from "./connections.js";
import { CONTROLLER } from "./controller.js";
import { CREDIT } from "./credit.js";
import { DECLARING } from "./declaring.js";
import { DETACHING } from "./detaching.js";
import { ENCODINGS } from "./encodings.js";
import { FRAMES } from "./frames.js";
import { HEADERS } from "./headers.js";
import { LIMITS } from "./limits.js";
import { LINKS } from "./links.js";
import { MESSAGES } from "./messages.js";
import { QUEUES } from "./queues.js";
import { RESUMPTION } from "./resumption.js";
import { SECURITY } from "./security.js";
import { SESSIONS } from "./sessions.js";
import { SETTLEMENT } from "./settlement.js";
import { TERMINI } from "./termini.js";
import { TRANSFERS } from "./transfers.js";
import { TYPES } from "./types.js";
import { WINDOWS } from "./windows.js";
import { WORK } from "./work.js";

/** Every built-in case, by topic, in about the order of the standard. */
export const CASES: readonly Case[] = [
  TYPES,
  ENCODINGS,
  HEADERS,
  FRAMES,
  CONNECTIONS,
  LIMITS,
  SESSIONS,
  WINDOWS,
  LINKS,
  DETACHING,
  CREDIT,
  TRANSFERS,
  SETTLEMENT,
  RESUMPTION,
  MESSAGES,
  QUEUES,
  TERMINI,
  DECLARING,
  WORK,
  CONTROLLER,
  SECURITY,
  CLIENT_SECURITY,
].flat();
