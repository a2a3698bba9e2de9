import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { build } from "esbuild";

/** Serves an example's index.html and page.ts on loopback. The page fetches `amqp-url` to learn where to connect. */
export async function servePage(example: string, amqpUrl: () => string): Promise<string> {
  // Any bundler will do, with no polyfills.
  const bundle = await build({
    entryPoints: [join(import.meta.dirname, "..", example, "page.js")],
    platform: "browser",
    format: "esm",
    bundle: true,
    minify: true,
    write: false,
    tsconfigRaw: {},
  });
  const html = await readFile(join("docs/examples", example, "index.html"), "utf8");
  const web = createServer(({ url }, response) => {
    if (url === "/") response.setHeader("content-type", "text/html").end(html);
    else if (url === "/page.js") response.setHeader("content-type", "text/javascript").end(bundle.outputFiles[0]!.text);
    else if (url === "/amqp-url") response.end(amqpUrl());
    else response.writeHead(404).end();
  });
  await once(web.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${(web.address() as AddressInfo).port}`;
}
