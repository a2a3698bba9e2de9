// Serves the page, and answers what it says in capitals. After `npm run compile`, from the repository's root:
//
//     node build/docs/examples/browser/server.js
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { build } from "esbuild";
import { listen } from "linkwire";

// Any bundler will do, with no polyfills.
const bundle = await build({
  entryPoints: [join(import.meta.dirname, "page.js")],
  platform: "browser",
  format: "esm",
  bundle: true,
  minify: true,
  write: false,
  tsconfigRaw: {},
});

const files = new Map<string | undefined, { type: string; text: string }>([
  ["/", { type: "text/html", text: await readFile("docs/examples/browser/index.html", "utf8") }],
  ["/page.js", { type: "text/javascript", text: bundle.outputFiles[0]!.text }],
]);
const web = createServer(({ url }, response) => {
  const file = files.get(url);
  response.writeHead(file ? 200 : 404, { "content-type": file?.type ?? "text/plain" }).end(file?.text);
});
await once(web.listen(0, "127.0.0.1"), "listening");
const origin = `http://127.0.0.1:${(web.address() as AddressInfo).port}`;

// A listener takes WebSocket on its AMQP port, from the pages that it names.
await using peer = await listen({ port: 0, allowedOrigins: [origin] });
files.set("/amqp-url", { type: "text/plain", text: `ws://127.0.0.1:${peer.port}` });

await using said = await peer.openReceiver("said");
await using heard = await peer.openSender<string>("heard");
console.log(`Open ${origin}`);

await said.consume(({ message }) => heard.send({ body: message.text().toUpperCase() }));
