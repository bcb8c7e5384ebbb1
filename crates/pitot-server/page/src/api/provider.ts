import { body, client } from "./client";
import { signIn } from "./session";

/** The server begins the `state` of a sign-in for `pitot login` with this. */
const TERMINAL_STATE_PREFIX = "terminal-";
/** Only the tab that has begun a sign-in can finish it, so no link can sign someone in as another person. */
const BEGUN = "pitot:sign-in";

export const providerName = async () => (await body(client.GET("/provider"))).name;

/** Leaves the page for the identity provider, which sends the browser back with its reply in the query. */
export async function goToProvider() {
  const { url, flow } = await body(client.POST("/provider/sign-ins", { body: { for_terminal: false } }));
  sessionStorage.setItem(BEGUN, JSON.stringify({ flow, view: location.hash }));
  location.assign(url);
}

/** Signs in with the provider's reply. Gives the view to open, or else the code that a terminal is waiting for. */
export async function takeReply(reply: URLSearchParams): Promise<{ view?: string; terminalCode?: string }> {
  const state = reply.get("state") ?? "";
  const code = reply.get("code");
  if (!code) throw new Error(`The identity provider has not signed you in (${reply.get("error") ?? "no code"}).`);
  if (state.startsWith(TERMINAL_STATE_PREFIX)) return { terminalCode: `${state}.${code}` };
  const begun = sessionStorage.getItem(BEGUN);
  if (!begun) throw new Error("This sign-in began in another tab or at another address. Begin it again here.");
  sessionStorage.removeItem(BEGUN);
  const { flow, view } = JSON.parse(begun);
  await signIn({ provider: { flow, state, code } });
  return { view };
}
