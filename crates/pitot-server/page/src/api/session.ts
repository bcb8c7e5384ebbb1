import { store } from "../store";
import { body, client, setToken } from "./client";
import type { Scope, Session } from "./types";

export const session = store<Session | null>(null);

export const allows = (who: Session | null, scope: Scope) =>
  who?.scopes.some((held) => held === scope || held === "admin") ?? false;

export const useCan = (scope: Scope) => allows(session.use(), scope);

export const whoHolds = (token: string) =>
  body(client.GET("/session", { headers: { Authorization: `Bearer ${token}` } }));

/** The empty header keeps a token that is already held from being sent, and so from being lost to a used code. */
export async function redeem(code: string) {
  const made = await body(client.POST("/session", { body: { code }, headers: { Authorization: "" } }));
  setToken(made.token);
}

export async function signOut() {
  // The browser forgets the token even if the server cannot be told.
  await client.DELETE("/session").catch(() => {});
  setToken(null);
}
