import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { freePort, HOST, startBroker, type Broker } from "./broker.js";
import { ROOT } from "./cache.js";
import { createScratch } from "./cleanup.js";
import { javaProgram, type JavaLibrary } from "./java.js";
import type { Program } from "./program.js";

const BROKER_J: JavaLibrary = {
  name: "Qpid Broker-J",
  version: "10.1.0",
  artifacts: [
    "org.apache.qpid:qpid-broker-core",
    "org.apache.qpid:qpid-broker-plugins-amqp-1-0-protocol",
    "org.apache.qpid:qpid-broker-plugins-derby-store",
  ],
};

const LOGIN = { username: "qpid", password: "secret" };

function configuration(port: number): object {
  const anyQueue = { pattern: ".*", nodeType: "Queue", createdOnPublish: true, createdOnConsume: true, attributes: {} };
  const virtualHost = { type: "DERBY", nodeAutoCreationPolicies: [anyQueue] };
  const users = [{ name: LOGIN.username, password: LOGIN.password, type: "managed" }];
  return {
    name: "broker",
    modelVersion: "9.0",
    authenticationproviders: [{ name: "login", type: "Plain", secureOnlyMechanisms: [], users }],
    ports: [
      {
        name: "amqp",
        port,
        bindingAddress: HOST,
        protocols: ["AMQP_1_0"],
        authenticationProvider: "login",
        virtualhostaliases: [
          { name: "any", type: "defaultAlias" },
          { name: "host", type: "hostnameAlias" },
        ],
      },
    ],
    virtualhostnodes: [
      {
        name: "default",
        type: "JSON",
        defaultVirtualHostNode: true,
        virtualHostInitialConfiguration: JSON.stringify(virtualHost),
      },
    ],
  };
}

export function installBrokerJ(): Promise<Program> {
  return javaProgram(join(ROOT, "tools/peers/java/BrokerJ.java"), BROKER_J);
}

/** Qpid Broker-J, persistent, with a login required. An unknown address becomes a durable queue. */
export async function startBrokerJ(): Promise<Broker> {
  const program = await installBrokerJ();
  const port = await freePort();
  const scratch = createScratch("broker-j");
  const file = join(scratch.path, "initial.json");
  writeFileSync(file, JSON.stringify(configuration(port)));
  return startBroker({
    name: program.name,
    version: program.version,
    port,
    ...LOGIN,
    launch: () => program.start([pathToFileURL(file).href, scratch.path], { cwd: scratch.path }),
    ready: /^ready$/,
    cleanUp: () => scratch.remove(),
  });
}
