import type { ClientScene } from "./scene/client-scene.js";
import type { Scene } from "./scene/scene.js";
import type { ServerScene } from "./scene/server-scene.js";

/** What a case checks. */
export interface CaseInfo {
  /** `topic/name`. It never changes, because people keep lists of them. */
  readonly id: string;
  /** Of OASIS AMQP 1.0. */
  readonly section: string;
  /** SHOULD is also the level of refusing input that the standard calls invalid without saying what to do with it. */
  readonly level: "MUST" | "SHOULD";
  /** What the target is to do, in a sentence. */
  readonly rule: string;
}

interface Bookkeeping {
  /** The standard's MUST keywords that it checks: `2.6.7#3` is the third in that section. */
  readonly covers?: readonly string[];
  /** It is known to harm some targets, so it runs alone, after the others. */
  readonly runsLast?: true;
}

/** `run` passes by resolving. With `only`, the case is for that kind of target alone. */
export type Case = CaseInfo &
  Bookkeeping &
  (
    | { readonly only?: undefined; run(t: Scene): Promise<unknown> }
    | { readonly only: "server"; run(t: ServerScene): Promise<unknown> }
    | { readonly only: "client"; run(t: ClientScene): Promise<unknown> }
  );
