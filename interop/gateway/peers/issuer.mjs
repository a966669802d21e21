// Publishes a signing key, and writes a token for AUDIENCE to token.txt. Usage: issuer.mjs PORT AUDIENCE
import { generateKeyPairSync, sign } from "node:crypto";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";

const [port, aud] = process.argv.slice(2);
const iss = `http://127.0.0.1:${port}`;
const { publicKey, privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
const encode = (value) => Buffer.from(JSON.stringify(value)).toString("base64url");
const signed = [{ alg: "ES256", kid: "k" }, { iss, aud, sub: "ada", exp: Math.floor(Date.now() / 1000) + 3600 }].map(encode).join(".");
const signature = sign("sha256", Buffer.from(signed), { key: privateKey, dsaEncoding: "ieee-p1363" });
writeFileSync("token.txt", `${signed}.${signature.toString("base64url")}`);

const keys = [{ ...publicKey.export({ format: "jwk" }), kid: "k", alg: "ES256", use: "sig" }];
createServer((_, response) => response.setHeader("content-type", "application/json").end(JSON.stringify({ keys })))
  .listen(port, "127.0.0.1");
