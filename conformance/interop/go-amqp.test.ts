import t from "tap";
import { goProgram } from "../../tools/peers/go.js";
import { exchangeTyped } from "./direct/typed.js";
import { withPeer } from "./support/with-peer.js";

const IN_GO = {
  boolean: "bool true",
  ubyte: "uint8 255",
  ushort: "uint16 65535",
  uint: "uint32 4294967295",
  ulong: "uint64 18446744073709551615",
  byte: "int8 -128",
  short: "int16 -32768",
  int: "int32 -2147483648",
  long: "int64 -9223372036854775808",
  float: "float32 1.5",
  double: "float64 10",
  timestamp: "time.Time 2011-07-26 18:21:03.521 +0000 UTC",
  uuid: "encoding.UUID f81d4fae-7dec-11d0-a765-00a0c91e6bf6",
  binary: "[]uint8 [0 255]",
  string: "string héllo 😀",
  // go-amqp reads a symbol as a string.
  symbol: "string a:b",
  list: "[]interface {} [1 two]",
  map: "map[string]interface {} map[n:1]",
  array: "[]int32 [1 2]",
};

const setUp = () => goProgram("typed");

await withPeer(t, "go-amqp exchanges typed messages with a listener", setUp, async (t, program) => {
  await exchangeTyped(t, program, IN_GO);
});
