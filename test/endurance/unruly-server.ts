// A broker or a listener, with a plain and a TLS port, in a process of its own. It prints its URLs.
import { listen } from "linkwire";
import { createBroker } from "linkwire/broker";

const { kind, tls, limits, held } = JSON.parse(process.argv[2]);
const logger = { debug() {}, info() {}, warn() {}, error: ({ err }, message) => console.error("ERROR", message, err) };

if (kind === "broker") {
  const listeners = [{ port: 0 }, { port: 0, tls }];
  const { urls, httpUrl } = await createBroker({
    listeners,
    http: { port: 0 },
    limits: { ...limits, maxHeldBytes: held },
    logger,
  });
  console.log(JSON.stringify([...urls, httpUrl]));
} else {
  const options = { port: 0, ...limits, maxWaitingBytes: held, logger };
  const peers = [await listen(options), await listen({ ...options, tls })];
  console.log(JSON.stringify(peers.map(({ url }) => url)));
}
