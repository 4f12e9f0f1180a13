import { createPrivateKey } from "node:crypto";

const PKCS8_ED25519_PREFIX = Buffer.from("302e020100300506032b657004220420", "hex");

/** The key that `create_test_key(index)` returns in Rust, as PEM text. */
export function createTestKey(index) {
  const key = Buffer.concat([PKCS8_ED25519_PREFIX, Buffer.alloc(32, index)]);
  return createPrivateKey({ key, format: "der", type: "pkcs8" }).export({ format: "pem", type: "pkcs8" });
}
