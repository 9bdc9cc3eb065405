import { execFileSync } from "node:child_process";
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { request, type RequestListener, type Server } from "node:http";
import { createServer } from "node:https";
import { join } from "node:path";
import Provider from "oidc-provider";

// What stands around a broker in a company: a certificate, a proxy and an identity provider.

export interface Certificate {
  cert: string;
  key: string;
}

/** It signs itself, and names 127.0.0.1. */
export function makeCertificate(folder: string): Certificate {
  const files = { cert: join(folder, "test.crt"), key: join(folder, "test.key") };
  const terms = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test -addext subjectAltName=IP:127.0.0.1";
  execFileSync("openssl", [...terms.split(" "), "-keyout", files.key, "-out", files.cert], { stdio: "pipe" });
  return files;
}

async function serve(port: number, { cert, key }: Certificate, listener: RequestListener): Promise<Server> {
  const server = createServer({ cert: readFileSync(cert), key: readFileSync(key) }, listener);
  await once(server.listen(port, "127.0.0.1"), "listening");
  return server;
}

/** Passes what is below `prefix` on to `origin`, without the prefix. */
export function startProxy(port: number, certificate: Certificate, prefix: string, origin: string): Promise<Server> {
  return serve(port, certificate, (incoming, outgoing) => {
    if (!incoming.url?.startsWith(`${prefix}/`)) return void outgoing.writeHead(404).end();
    const { method, headers } = incoming;
    const forwarded = request(origin, { path: incoming.url.slice(prefix.length), method, headers }, (answer) => {
      answer.pipe(outgoing.writeHead(answer.statusCode ?? 502, answer.headers));
    });
    incoming.pipe(forwarded.on("error", () => outgoing.destroy()));
  });
}

export const SCOPES = "rabbitmq.tag:monitoring rabbitmq.read:*/* rabbitmq.write:*/* rabbitmq.configure:*/jobs-*";

/** Whoever signs in, with any password, gets SCOPES for `seconds`. */
export function startProvider(port: number, certificate: Certificate, back: string, seconds: number): Promise<Server> {
  const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
  const provider = new Provider(`https://127.0.0.1:${port}`, {
    clients: [
      {
        client_id: "console",
        client_secret: "of the console",
        redirect_uris: [back],
        grant_types: ["authorization_code", "refresh_token"],
      },
    ],
    jwks: { keys: [key] },
    cookies: { keys: ["of the test"] },
    issueRefreshToken: () => true,
    findAccount: (_context, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
    ttl: { AccessToken: seconds, Grant: 600, IdToken: 600, Interaction: 600, RefreshToken: 600, Session: 600 },
    features: {
      resourceIndicators: {
        defaultResource: () => "urn:rabbitmq",
        useGrantedResource: () => true,
        getResourceServerInfo: () => ({ audience: "rabbitmq", scope: SCOPES, accessTokenFormat: "jwt" }),
      },
    },
  });
  const handle = provider.callback();
  return serve(port, certificate, (incoming, outgoing) => void handle(incoming, outgoing));
}
