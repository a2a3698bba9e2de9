// A loopback proxy that can be shut, for the connections that are there and for those that come.
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { HOST } from "../../tools/peers/broker.js";

/**
 * `barrier(route)` says what stands in a connection's way: nothing, `"reset"`, or `"hole"`. What falls into a hole,
 * a close included, arrives late once that has gone, as it does when TCP retransmits. Call `review` after a change.
 */
export async function startGate(port, barrier, inspect = () => {}) {
  const routes = new Set();
  const review = (route) => {
    const kind = barrier(route);
    if (kind === "reset") for (const socket of route.sockets) socket.resetAndDestroy();
    else if (kind === undefined) for (const step of route.held.splice(0)) step();
  };
  const server = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ host: HOST, port, noDelay: true });
    const route = { sockets: [client, upstream], held: [] };
    const pass = (step) => {
      route.held.push(step);
      review(route);
    };
    client.on("data", (chunk) => inspect(route, chunk));
    for (const [from, to] of [route.sockets, route.sockets.toReversed()]) {
      from.on("error", () => {});
      from.on("data", (chunk) => pass(() => to.write(chunk)));
      from.on("close", () => {
        route.sockets = route.sockets.filter((socket) => socket !== from);
        if (route.sockets.length === 0) routes.delete(route);
        else pass(() => to.end());
      });
    }
    routes.add(route);
  });
  await once(server.listen(0, HOST), "listening");
  return {
    port: server.address().port,
    review: () => routes.forEach(review),
    close() {
      server.close();
      for (const { sockets } of routes) for (const socket of sockets) socket.destroy();
    },
  };
}
