import { connections } from "./connections.js";
import { consuming } from "./consuming.js";
import { publishing } from "./publishing.js";
import { queueArguments } from "./queue-arguments.js";
import { routing } from "./routing.js";
import { topology } from "./topology.js";

export const SCENARIOS = { ...connections, ...topology, ...routing, ...publishing, ...consuming, ...queueArguments };

/** What RabbitMQ said in each. */
export const RECORDING = "fixtures/rabbitmq-0-9-1-transcripts.json";
