import { byte, char, int, listen, sequence } from "linkwire";
import t from "tap";
import { javaProgram, QPID_JMS } from "../../tools/peers/java.js";
import { serve, VALUES } from "./direct/typed.js";
import { withPeer } from "./support/with-peer.js";

const IN_JAVA = {
  boolean: "Boolean true",
  byte: "Byte -128",
  double: "Double 10.0",
  float: "Float 1.5",
  int: "Integer -2147483648",
  long: "Long -9223372036854775808",
  short: "Short -32768",
  string: "String héllo 😀",
};

const setUp = () => javaProgram("java/TypedJms.java", QPID_JMS);

await withPeer(t, "Qpid JMS exchanges typed messages with a listener", setUp, async (t, program) => {
  const applicationProperties = Object.fromEntries(Object.keys(IN_JAVA).map((type) => [type, VALUES[type]]));
  const bodies = [VALUES.string, VALUES.binary, VALUES.map, sequence([int(1), char("é")])];
  // Without this annotation, Qpid JMS takes a map or a sequence for an ObjectMessage.
  const jmsType = (code) => ({ "x-opt-jms-msg-type": byte(code) });
  const { received, lines } = await serve(program, [
    { body: bodies[0], applicationProperties },
    { body: bodies[1] },
    { body: bodies[2], messageAnnotations: jmsType(2) },
    { body: bodies[3], messageAnnotations: jmsType(4) },
  ]);

  t.strictSame(
    received.map(({ body }) => body),
    bodies,
    "we read their bodies",
  );
  t.strictSame(received[0].applicationProperties, applicationProperties, "and their properties");
  t.strictSame(
    lines,
    [
      "TextMessage héllo 😀",
      ...Object.values(IN_JAVA),
      "BytesMessage [0, -1]",
      "MapMessage n=Short 1",
      "StreamMessage Integer 1, Character é",
      "then null",
    ],
    "they read ours",
  );
});

const setUpTopics = () => javaProgram("java/TopicsJms.java", QPID_JMS);

await withPeer(
  t,
  "Qpid JMS uses a listener's topics, selectors and shared subscriptions",
  setUpTopics,
  async (t, program) => {
    await using peer = await listen({ port: 0 });
    const [named, temporary, refusal] = (await program.run([peer.url])).split("\n");
    t.equal(named, "[0, 1, 2, 3] [2, 3] [] [0, 1, 2, 3]");
    t.equal(temporary, named);
    t.match(refusal, /stores nothing, so it has no durable subscriptions/);
  },
);
