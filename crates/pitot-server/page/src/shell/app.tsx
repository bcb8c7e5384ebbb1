import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { body, client, messageOf, proof } from "../api/client";
import { refetchers } from "../api/live";
import { takeReply } from "../api/provider";
import { resumeSignOut, session, signIn } from "../api/session";
import { href, replace, route } from "../router";
import { recall, remember } from "../storage";
import { Frame } from "./frame";
import { SignIn, TerminalCode } from "./sign-in";

const RETRY_MS = 1000;

/** Keeps `session` current, since a person's roles can change. Gives the reason while the server does not answer. */
function useSession(held: string | null) {
  const [trouble, setTrouble] = useState("");
  useEffect(() => {
    let isOpen = true;
    async function ask() {
      if (!isOpen) return;
      try {
        const who = await body(client.GET("/session"));
        if (isOpen && JSON.stringify(who) !== JSON.stringify(session.get())) session.set(who);
      } catch (error) {
        if (!isOpen || session.get()) return;
        setTrouble(messageOf(error));
        setTimeout(ask, RETRY_MS);
      }
    }
    session.set(null);
    setTrouble("");
    if (!held) return;
    refetchers.add(ask);
    void ask();
    return () => {
      isOpen = false;
      refetchers.delete(ask);
    };
  }, [held]);
  return trouble;
}

/** Begins to sign in with what the browser has brought, and takes that out of the address bar or the storage. */
function arrive(): ReturnType<typeof takeReply> | undefined {
  const reply = new URLSearchParams(location.search);
  if (reply.has("state")) {
    replace(location.pathname + href([]));
    return takeReply(reply);
  }
  const { path, params } = route.get();
  if (path[0] === "sign-in") {
    replace(href([]));
    if (params.code) return signIn({ code: params.code }).then(() => ({}));
  }
  // An earlier release kept a token here, where scripts can read it.
  const token = recall("token");
  remember("token", null);
  return token ? signIn({ token }).then(() => ({})) : undefined;
}

function useArrival() {
  const atLink = route.use().path[0] === "sign-in";
  const [arrival, setArrival] = useState<{ refusal?: string; terminalCode?: string } | null>(null);
  const hasBegun = useRef(false);
  // This runs when the page loads, and when a link is opened in a page that has loaded.
  useLayoutEffect(() => {
    if (hasBegun.current && !atLink) return;
    hasBegun.current = true;
    setArrival(null);
    void (async () => {
      try {
        const { view, terminalCode } = (await arrive()) ?? {};
        if (view) replace(view);
        setArrival({ terminalCode });
      } catch (error) {
        setArrival({ refusal: proof.get() ? "" : messageOf(error) });
      }
    })();
  }, [atLink]);
  return atLink ? null : arrival;
}

export function App() {
  const held = proof.use();
  const who = session.use();
  const arrival = useArrival();
  const trouble = useSession(arrival ? held : null);
  useLayoutEffect(resumeSignOut, []);
  if (!arrival) return null;
  if (arrival.terminalCode) return <TerminalCode code={arrival.terminalCode} />;
  if (!held) return <SignIn refusal={arrival.refusal ?? ""} />;
  if (!who) return <p class="loading">{trouble ? `${trouble} Trying again…` : "Loading…"}</p>;
  return <Frame />;
}
