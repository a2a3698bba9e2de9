import type { IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import type { OriginPolicy } from "./origin-policy.js";
import type { Transport } from "./transport.js";
import { NodeWebSocketTransport, WS_OPTIONS } from "./websocket-node.js";
import { SUBPROTOCOLS } from "./websocket.js";

export interface UpgradeHandler {
  onUpgraded(socket: Socket, transport: Transport): void;
  onRefused(socket: Socket, reason: string): void;
}

/** Loads what WebSocket needs, and returns a function that takes paused sockets which start with an upgrade request. */
export async function createUpgrader(policy: OriginPolicy, handler: UpgradeHandler): Promise<(socket: Socket) => void> {
  const [{ createServer, STATUS_CODES }, { WebSocketServer }] = await Promise.all([import("node:http"), import("ws")]);
  const webSockets = new WebSocketServer({
    ...WS_OPTIONS,
    noServer: true,
    clientTracking: false,
    handleProtocols: (offered) => SUBPROTOCOLS.find((name) => offered.has(name)) ?? false,
  });

  function refuse(socket: Socket, status: number, reason: string): void {
    if (!socket.writable) return void socket.destroy();
    handler.onRefused(socket, reason);
    const headers = "Connection: close\r\nContent-Type: text/plain\r\nX-Content-Type-Options: nosniff";
    socket.end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\n${headers}\r\n\r\nRefused: ${reason}.\n`);
    socket.resume();
  }

  function upgrade(request: IncomingMessage, socket: Socket, head: Buffer): void {
    const { host, origin, "sec-websocket-protocol": offered = "" } = request.headers;
    const objection = policy.objection(host, origin);
    if (objection !== undefined) return refuse(socket, 403, objection);
    if (!offered.split(",").some((name) => SUBPROTOCOLS.includes(name.trim()))) {
      return refuse(socket, 400, "it does not offer the subprotocol amqp");
    }
    webSockets.handleUpgrade(request, socket, head, (webSocket) => {
      handler.onUpgraded(socket, new NodeWebSocketTransport(webSocket, socket));
    });
  }

  // This server never listens. It is here for its parser.
  const http = createServer((request) => refuse(request.socket, 400, "it lacks the header Connection: Upgrade"));
  http.on("upgrade", (request, _, head) => upgrade(request, request.socket, head));
  return (socket) => {
    if (socket.destroyed) return;
    http.emit("connection", socket);
    socket.resume();
  };
}
