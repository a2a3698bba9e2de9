// What a user's own case sees of the runner. The built-in cases' scene stays private, so that it can change.
import type { Case, CaseInfo } from "./case.js";
import type { Frame } from "./peer/frames.js";
import type { Link } from "./peer/links.js";
import type { ScriptedPeer } from "./peer/wire.js";
import type { Scene } from "./scene/scene.js";

/** A case of your own, for `runConformance`. */
export interface CustomCase extends CaseInfo {
  /** Keeps it to one kind of target. */
  readonly only?: "server" | "client" | undefined;
  /** Passes by resolving. `check` fails it, as does any other throw, and `skip` skips it. */
  run(context: CaseContext): Promise<unknown>;
}

/** Takes a server or a client as far as a case needs it. The runner closes what these calls open. */
export interface CaseContext {
  /** What the target is. */
  readonly side: "server" | "client";
  /** A connection on which nothing has been sent. */
  connect(): Promise<ScriptedPeer>;
  /** A connection that is past its login and our protocol header, with our open still to send. */
  greet(): Promise<ScriptedPeer>;
  /** A connection on which both sides have sent their open. */
  open(): Promise<ScriptedPeer>;
  /** A link on which we send. It has credit, and the first delivery id and delivery count are 0. */
  sender(): Promise<ScriptedLink>;
  /** A link on which we receive. We have given it no credit. */
  receiver(): Promise<ScriptedLink>;
}

/** A link that the runner has attached to the target's node. */
export interface ScriptedLink {
  /** Its connection. */
  readonly peer: ScriptedPeer;
  /** The channel to send its frames on. */
  readonly channel: number;
  /** Our handle for it. */
  readonly handle: number;
  /** What the target said about it. */
  readonly attach: Frame;
}

function scripted({ session, handle, remote }: Link): ScriptedLink {
  return { peer: session.connection.wire, channel: session.channel, handle, attach: remote! };
}

function contextOf(scene: Scene): CaseContext {
  return {
    side: scene.side,
    connect: async () => (await scene.connect()).wire,
    greet: async () => (await scene.greet()).wire,
    open: async () => (await scene.open()).wire,
    sender: async () => scripted(await scene.sender()),
    receiver: async () => scripted(await scene.receiver()),
  };
}

export function toCase(custom: CustomCase): Case {
  const { id, section, level, rule, only } = custom;
  return { id, section, level, rule, only, run: (scene: Scene) => custom.run(contextOf(scene)) };
}
