// Serves the page, and answers what it says in capitals. After `npm run compile`, from the repository's root:
//
//     node build/docs/examples/browser/server.js
import { listen } from "linkwire";
import { servePage } from "./serve-page.js";

const origin = await servePage("browser", (): string => `ws://127.0.0.1:${peer.port}`);

// A listener takes WebSocket on its AMQP port, from the pages that it names.
await using peer = await listen({ port: 0, allowedOrigins: [origin] });

await using said = await peer.openReceiver("said");
await using heard = await peer.openSender<string>("heard");
console.log(`Open ${origin}`);

await said.consume(({ message }) => heard.send({ body: message.text().toUpperCase() }));
