// No protocol: a body one way and a byte back, one at a time. It shows what a round trip costs in Node at the least.
import { once } from "node:events";
import { connect, createServer, type AddressInfo } from "node:net";
import { createBody, HOST, type Endpoints } from "./job.js";

const ACKNOWLEDGEMENT = Buffer.of(1);

export const endpoints: Endpoints = {
  async receive({ bodyBytes }, meter) {
    const server = createServer({ noDelay: true }, (socket) => {
      let bytes = 0;
      socket.on("data", (chunk) => {
        for (bytes += chunk.length; bytes >= bodyBytes; bytes -= bodyBytes) {
          socket.write(ACKNOWLEDGEMENT);
          meter.count();
        }
      });
    });
    await once(server.listen(0, HOST), "listening");
    return (server.address() as AddressInfo).port;
  },

  async send({ bodyBytes }, port, meter) {
    const body = createBody(bodyBytes);
    const socket = connect({ host: HOST, port, noDelay: true });
    socket.on("data", () => {
      meter.count();
      socket.write(body);
    });
    await once(socket, "connect");
    socket.write(body);
  },
};
