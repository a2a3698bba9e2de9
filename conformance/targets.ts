// The two kinds of target, as a run sees them.
import { basename } from "node:path";
import { formatUrl } from "../src/transport/url.js";
import { Failure, Skip, Unusable } from "./peer/verdicts.js";
import { type Client, ClientScene } from "./scene/client-scene.js";
import type { Scene } from "./scene/scene.js";
import { type Borrow, type NodeTraits, type Server, ServerScene } from "./scene/server-scene.js";
import { identify, offersSasl, productOf, surveyNodes } from "./scene/survey.js";

export interface Target {
  readonly name: string;
  readonly product: string | undefined;
  stage(borrow: Borrow): Scene;
  /** Throws `Unusable` if the target has hung or died. */
  checkAlive(): Promise<unknown>;
}

/** Throws `Unusable` if the server cannot be reached. Its nodes are not looked at until a case needs one. */
export async function reachServer(
  where: Omit<Server, "logsIn" | "traits" | "address">,
  addresses: readonly string[],
): Promise<Target> {
  let survey: Promise<NodeTraits> | undefined;
  const traits = (): Promise<NodeTraits> => (survey ??= surveyNodes(server, addresses));
  const unknown = { ...where, address: addresses[0]!, logsIn: false, traits };
  const server: Server = { ...unknown, logsIn: await offersSasl(unknown) };
  return {
    name: formatUrl(where.endpoint),
    product: await identify(server),
    stage: (borrow) => new ServerScene(server, borrow),
    checkAlive: () => identify(server),
  };
}

/** Throws `Unusable` unless the command connects and opens its two links. */
export async function reachClient(client: Client, onListening: (url: string) => void): Promise<Target> {
  const scene = new ClientScene(client, onListening);
  try {
    const { session } = await scene.link();
    return {
      name: client.command
        .map((word) => basename(word))
        .slice(0, 2)
        .join(" "),
      product: productOf(session.connection),
      stage: () => new ClientScene(client),
      // Each case has a process of its own.
      checkAlive: async () => {},
    };
  } catch (error) {
    if (!(error instanceof Failure || error instanceof Skip)) throw error;
    const output = scene.process?.output.slice(-5) ?? [];
    throw new Unusable(output.length === 0 ? error.message : `${error.message} It wrote: ${output.join(" | ")}`);
  } finally {
    scene.abandon();
  }
}
