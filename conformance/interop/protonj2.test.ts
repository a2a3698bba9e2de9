import t from "tap";
import { javaProgram, PROTONJ2 } from "../../tools/peers/java.js";
import { exchangeTyped } from "./direct/typed.js";
import { withPeer } from "./support/with-peer.js";

const IN_JAVA = {
  boolean: "Boolean true",
  ubyte: "UnsignedByte 255",
  ushort: "UnsignedShort 65535",
  uint: "UnsignedInteger 4294967295",
  ulong: "UnsignedLong 18446744073709551615",
  byte: "Byte -128",
  short: "Short -32768",
  int: "Integer -2147483648",
  long: "Long -9223372036854775808",
  float: "Float 1.5",
  double: "Double 10.0",
  decimal64: "Decimal64 318000000000006e",
  char: "Character é",
  // protonj2 writes a Date as a timestamp, and reads a timestamp as a Long.
  timestamp: "Long 1311704463521",
  uuid: "UUID f81d4fae-7dec-11d0-a765-00a0c91e6bf6",
  binary: "Binary [0, -1]",
  string: "String héllo 😀",
  symbol: "Symbol a:b",
  list: "List [Integer 1, String two]",
  map: "Map n=Short 1",
  array: "int[] [1, 2]",
};

const setUp = () => javaProgram("java/TypedProtonj2.java", PROTONJ2);

await withPeer(t, "protonj2 exchanges typed messages with a listener", setUp, async (t, program) => {
  await exchangeTyped(t, program, IN_JAVA);
});
