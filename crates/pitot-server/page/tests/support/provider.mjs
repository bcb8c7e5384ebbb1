// A real OpenID Connect provider on loopback, for the page's tests and for the scenarios.
//
// `node provider.mjs PORT` prints its URL. A test posts changes of `settings` to `/control`.
// The provider signs in whoever gives a name, and takes each refresh token only once.

import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import Provider from "oidc-provider";

const settings = {
  redirectUri: "http://127.0.0.1/",
  /** The groups of each person. Someone who is not listed has no account. */
  people: {},
  /** Closes every connection without an answer. */
  isDown: false,
  /** A new value replaces the signing key. */
  keyName: "first",
  keyType: "rsa",
  /** Publishes another key under the name of the one that signs. */
  publishesWrongKey: false,
  /** Otherwise only the user info has the groups. */
  groupsInIdToken: false,
  givesRefreshTokens: true,
};

function newKey() {
  const { privateKey, publicKey } = generateKeyPairSync(settings.keyType, { modulusLength: 2048, namedCurve: "P-256" });
  const named = (key) => ({ ...key.export({ format: "jwk" }), kid: settings.keyName });
  return { private: named(privateKey), public: named(publicKey) };
}

/** Keeps grants and tokens while the provider is made anew with other settings. */
const records = new Map();
const adapter = (model) => ({
  upsert: async (id, record) => void records.set(`${model}:${id}`, record),
  find: async (id) => records.get(`${model}:${id}`),
  findByUid: async (uid) => [...records.values()].find((record) => record.kind === model && record.uid === uid),
  consume: async (id) => Object.assign(records.get(`${model}:${id}`), { consumed: Math.floor(Date.now() / 1000) }),
  destroy: async (id) => records.delete(`${model}:${id}`),
  async revokeByGrantId(grantId) {
    for (const [key, record] of records) if (record.grantId === grantId) records.delete(key);
  },
});

const cookieKey = randomUUID();
let key = newKey();

function newProvider() {
  const client = {
    client_id: "pitot",
    client_secret: "the-secret-of-the-client",
    redirect_uris: [settings.redirectUri],
    grant_types: ["authorization_code", "refresh_token"],
    id_token_signed_response_alg: settings.keyType === "rsa" ? "RS256" : "ES256",
  };
  const claimsOf = (name) => ({ sub: name, email: `${name}@example.com`, groups: settings.people[name] });
  return new Provider(issuer, {
    adapter,
    clients: [client],
    jwks: { keys: [key.private] },
    cookies: { keys: [cookieKey] },
    claims: { openid: ["sub"], email: ["email"], groups: ["groups"] },
    conformIdTokenClaims: !settings.groupsInIdToken,
    features: { devInteractions: { enabled: false } },
    pkce: { required: () => true },
    issueRefreshToken: () => settings.givesRefreshTokens,
    rotateRefreshToken: true,
    findAccount: (_, name) => settings.people[name] && { accountId: name, claims: () => claimsOf(name) },
  });
}

async function control(request, response) {
  Object.assign(settings, await json(request));
  if (key.public.kid !== settings.keyName) key = newKey();
  provider = newProvider();
  response.end();
}

async function interact(request, response, name) {
  const { params } = await provider.interactionDetails(request, response);
  if (!name) {
    response.setHeader("content-type", "text/html");
    return response.end('<link rel="icon" href="data:,"><form><input name="name" aria-label="Name"></form>');
  }
  const grant = new provider.Grant({ accountId: name, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const consent = { grantId: await grant.save() };
  await provider.interactionFinished(request, response, { login: { accountId: name }, consent });
}

const server = createServer((request, response) => {
  const { pathname, searchParams } = new URL(request.url, issuer);
  if (pathname === "/control") return control(request, response);
  if (settings.isDown) return request.socket.destroy();
  if (pathname.startsWith("/interaction/")) return interact(request, response, searchParams.get("name"));
  if (pathname === "/jwks" && settings.publishesWrongKey) {
    return response.end(JSON.stringify({ keys: [newKey().public] }));
  }
  return provider.callback()(request, response);
});
// A connection that is closed while idle could fail a request that has just been sent on it.
server.keepAliveTimeout = 0;
await once(server.listen(Number(process.argv[2]), "127.0.0.1"), "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;
let provider = newProvider();
console.log(issuer);
