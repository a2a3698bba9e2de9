// The broker, and the page of the user in a browser.
import { createBroker } from "linkwire/broker";
import { servePage } from "../browser/serve-page.js";
import { EXCHANGES } from "./chat.js";

const origin = await servePage("chat", (): string => `ws://127.0.0.1:${broker.port}`);
const broker = await createBroker({ port: 0, exchanges: EXCHANGES, allowedOrigins: [origin] });

console.log(`Open ${origin}/#ada/kitchen`);
console.log(`Run  node build/docs/examples/chat/terminal.js ${broker.url} bob kitchen`);
