/** With this much unsent, `write` asks the writer to wait. */
export const HIGH_WATER_BYTES = 1024 * 1024;

/** How long we wait for the peer to close its side, once everything we wrote has left. */
export const LINGER_MS = 2000;

/** The largest WebSocket message we send. Servers built on Netty refuse more by default. */
export const MAX_OUTGOING_MESSAGE_BYTES = 64 * 1024;

/** The largest WebSocket message we take: each one is buffered whole before the engine sees any of it. */
export const MAX_INCOMING_MESSAGE_BYTES = 16 * 1024 * 1024;

/** The silence after which TCP probes the peer. It finds the dead ones when heartbeats are off. */
export const KEEP_ALIVE_MS = 60_000;
