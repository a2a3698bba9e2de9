import { inspect } from "node:util";
import fc from "fast-check";
import t from "tap";
import { formatUrl, parseUrl } from "./url.js";

t.test("each scheme has its default port", async (t) => {
  const ports = ["amqp", "AMQPS", "ws", "wss"].map((scheme) => parseUrl(`${scheme}://broker`).endpoint.port);
  t.strictSame(ports, [5672, 5671, 80, 443]);
});

t.test("host, port and path", async (t) => {
  const cases = {
    "amqp://Example.COM:0/": { scheme: "amqp", host: "example.com", port: 0, path: "" },
    "amqps://[::1]:80/vhost": { scheme: "amqps", host: "::1", port: 80, path: "/vhost" },
    "wss://bücher.example/$servicebus?a=1": {
      scheme: "wss",
      host: "xn--bcher-kva.example",
      port: 443,
      path: "/$servicebus?a=1",
    },
    "amqp://my_service:": { scheme: "amqp", host: "my_service", port: 5672, path: "" },
  };
  for (const [url, endpoint] of Object.entries(cases)) {
    t.strictSame(parseUrl(url), { endpoint, username: undefined, password: undefined }, url);
  }
});

t.test("user and password are percent-decoded once", async (t) => {
  t.has(parseUrl("amqp://a%40b%3A:%40%3A%2F%23%2B+%2541@host"), { username: "a@b:", password: "@:/#++%41" });
  t.has(parseUrl("amqp://me@corp:p:w@d@host"), { username: "me@corp", password: "p:w@d", endpoint: { host: "host" } });
  t.equal(parseUrl("amqp://me@host").password, undefined);
  t.equal(parseUrl("amqp://me:@host").password, "");
  const text = fc.string({ unit: "binary", minLength: 1 });
  fc.assert(
    fc.property(text, text, (username, password) => {
      const parsed = parseUrl(`amqp://${encodeURIComponent(username)}:${encodeURIComponent(password)}@host`);
      return parsed.username === username && parsed.password === password && parsed.endpoint.host === "host";
    }),
    { seed: 1 },
  );
});

t.test("an ambiguous URL fails, naming the cause and not the password", async (t) => {
  const cases = {
    "amqp://me:12#s3cret@host": /raw "#"/,
    "amqp://me:12/s3cret@host": /raw "\/" or "\?"/,
    "amqp://me:12?s3cret@host": /raw "\/" or "\?"/,
    "amqp://me:s3cret\\@host": /backslash/,
    "amqp://me:s3cret@host\n": /white space/,
    "amqp://me:s3cret%@host": /password has a "%"/,
    "amqps://me:s3cret@host/shop?heartbeat=5": /takes no query/,
    "amqp://me:s3cret": /port/,
    "amqp://me:s3cret@host:65536": /port/,
    "amqp://me:s3cret@": /no host/,
    "amqp://me:s3cret@::1": /brackets/,
    "amqp://me:s3cret@[nonsense]": /host is neither/,
    "amqp://me:s3cret@a<b": /host is neither/,
    "http://me:s3cret@host": /not http:\/\//,
    "constructor://host": /must start with/,
    "me:s3cret@host": /must start with/,
  };
  for (const [url, message] of Object.entries(cases)) {
    const error = t.throws(() => parseUrl(url), { code: "invalid-argument", message }, JSON.stringify(url));
    t.notMatch(inspect(error), "s3cret");
  }
  t.throws(() => parseUrl(undefined), { code: "invalid-argument", message: /must be a string/ });
});

t.test("a formatted URL has neither credentials nor query", async (t) => {
  t.equal(formatUrl(parseUrl("wss://me:pw@[::1]/amqp?token=t").endpoint), "wss://[::1]:443/amqp");
  t.equal(formatUrl(parseUrl("amqp://host/").endpoint), "amqp://host:5672");
});
