import { readFileSync } from "node:fs";
import type { SecureClientSessionOptions } from "node:http2";
import type { Interceptor } from "@connectrpc/connect";
import { invalid } from "./errors.js";

export function bearer(token: string): Interceptor[] {
  if (!token) return [];
  if (!/^[!-~]{1,1024}$/.test(token)) {
    throw invalid("a token is up to 1,024 printable ASCII characters, with no spaces");
  }
  return [
    (next) => (request) => {
      request.header.set("authorization", `Bearer ${token}`);
      return next(request);
    },
  ];
}

export function tlsFromVariables(): SecureClientSessionOptions | false {
  const [ca, cert, key] = ["CA", "CERT", "KEY"].map((name) => readPem(`ENVWIRE_CLIENT_${name}`));
  const { ENVWIRE_CLIENT_TLS: wanted = "", ENVWIRE_CLIENT_SERVER_NAME: servername } = process.env;
  if (!(ca || cert || key || servername) && /^(|0|false|no)$/i.test(wanted)) return false;
  if (!cert !== !key) {
    throw invalid("set both ENVWIRE_CLIENT_CERT and ENVWIRE_CLIENT_KEY, or neither");
  }
  return { ca, cert, key, ...(servername && { servername }) };
}

function readPem(variable: string): Buffer | undefined {
  const path = process.env[variable];
  if (path?.includes("-----BEGIN")) throw invalid(`set ${variable} to a path, not to PEM text`);
  try {
    return path ? readFileSync(path) : undefined;
  } catch (error) {
    throw invalid(`cannot read ${variable}: ${error}`);
  }
}
