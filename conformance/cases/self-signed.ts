// Node cannot make a certificate, and a key that was shipped in the package would look like a leaked one.
import { generateKeyPairSync, sign, X509Certificate } from "node:crypto";
import { hex } from "../peer/values.js";

const [SEQUENCE, SET, BIT_STRING, UTF8_STRING, GENERALIZED_TIME] = [0x30, 0x31, 0x03, 0x0c, 0x18];
const ECDSA_WITH_SHA256 = hex("30 0a 06 08 2a8648ce3d040302");
const COMMON_NAME = hex("06 03 550403");
const SERIAL_NUMBER = hex("02 01 01");

function der(tag: number, ...parts: Buffer[]): Buffer {
  const body = Buffer.concat(parts);
  const { length } = body;
  const size = length < 128 ? [length] : length < 256 ? [0x81, length] : [0x82, length >> 8, length & 0xff];
  return Buffer.concat([Buffer.of(tag, ...size), body]);
}

/** A new key, and an X.509 certificate for it that nobody has reason to trust. */
export function selfSigned(host: string): { cert: string; key: string } {
  const { publicKey, privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const name = der(SEQUENCE, der(SET, der(SEQUENCE, COMMON_NAME, der(UTF8_STRING, Buffer.from(host)))));
  const validity = der(
    SEQUENCE,
    ...["20200101000000Z", "21000101000000Z"].map((time) => der(GENERALIZED_TIME, Buffer.from(time))),
  );
  const signed = der(
    SEQUENCE,
    SERIAL_NUMBER,
    ECDSA_WITH_SHA256,
    name,
    validity,
    name,
    publicKey.export({ type: "spki", format: "der" }),
  );
  const signature = der(BIT_STRING, Buffer.of(0), sign("sha256", signed, privateKey));
  return {
    cert: new X509Certificate(der(SEQUENCE, signed, ECDSA_WITH_SHA256, signature)).toString(),
    key: privateKey.export({ type: "pkcs8", format: "pem" }).toString(),
  };
}
