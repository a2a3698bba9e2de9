// The `linkwire/conformance` entry point: the scripted peer, and the runner for cases of your own.
export type { Case } from "./case.js";
export { CASES } from "./cases/cases.js";
export { encodeComposite } from "./peer/composites.js";
export { encodeFrame, type Frame, protocolHeader } from "./peer/frames.js";
export { amqp } from "./peer/values.js";
export { check, skip } from "./peer/verdicts.js";
export type { ScriptedPeer } from "./peer/wire.js";
export type { Report, Result } from "./result.js";
export { runConformance, type RunOptions } from "./run.js";
export { dialPeer, listenPeer, type ScriptedListener } from "./scripted-peer.js";
