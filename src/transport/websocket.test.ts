import fc from "fast-check";
import t from "tap";
import { MAX_OUTGOING_MESSAGE_BYTES as MAX } from "./limits.js";
import { toMessages } from "./websocket.js";

t.test("chunks are packed into as few bounded messages as hold them", async (t) => {
  const size = fc.oneof(fc.nat(3), fc.nat(3 * MAX), fc.constant(MAX));
  const property = fc.property(fc.array(size, { maxLength: 6 }), (sizes) => {
    const chunks = sizes.map((length, index) => Buffer.alloc(length, `chunk ${index}`));
    const stream = Buffer.concat(chunks);
    const messages = toMessages(chunks);
    const bounded = messages.every(({ length }) => length <= MAX);
    return bounded && messages.length === Math.ceil(stream.length / MAX) && Buffer.concat(messages).equals(stream);
  });
  t.doesNotThrow(() => fc.assert(property, { seed: 1 }));
});
