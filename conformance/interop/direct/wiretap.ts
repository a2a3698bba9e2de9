import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";

/** What one side has sent, read with none of the product's code. */
class Traffic {
  /** The id in each protocol header: 3 for SASL, 0 for AMQP. */
  readonly protocols: number[] = [];
  frames = 0;
  emptyFrames = 0;
  largestFrame = 0;
  #rest = Buffer.alloc(0);

  read(chunk: Buffer) {
    let bytes = Buffer.concat([this.#rest, chunk]);
    while (bytes.length >= 8) {
      const isHeader = bytes.toString("latin1", 0, 4) === "AMQP";
      const size = isHeader ? 8 : bytes.readUInt32BE();
      if (size > bytes.length) break;
      if (isHeader) {
        this.protocols.push(bytes[4]);
      } else {
        this.frames++;
        if (size === 8) this.emptyFrames++;
        this.largestFrame = Math.max(this.largestFrame, size);
      }
      bytes = bytes.subarray(size);
    }
    this.#rest = bytes;
  }
}

/** Relays a plain AMQP connection to a port on loopback, and counts its frames. */
export async function wiretap(port: number) {
  const [fromClient, fromServer] = [new Traffic(), new Traffic()];
  const sockets: Socket[] = [];
  const relay = (from: Socket, to: Socket, traffic: Traffic) => {
    sockets.push(from);
    from.on("data", (chunk) => traffic.read(chunk)).on("error", () => to.destroy());
    from.pipe(to);
  };
  const server = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ host: "127.0.0.1", port, noDelay: true });
    relay(client, upstream, fromClient);
    relay(upstream, client, fromServer);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const close = () => {
    for (const socket of sockets) socket.destroy();
    server.close();
  };
  return { port: server.address().port, fromClient, fromServer, close };
}
