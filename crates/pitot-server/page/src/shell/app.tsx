import { useEffect, useLayoutEffect, useState } from "preact/hooks";
import { ApiError, messageOf, setToken, token } from "../api/client";
import { allows, redeem, session, whoHolds } from "../api/session";
import { href, replace, route } from "../router";
import { Frame } from "./frame";
import { SignIn } from "./sign-in";

const RETRY_MS = 1000;

/** Finds out who holds the token, trying until the server answers. Gives the reason while it does not. */
function useSession(held: string | null) {
  const [trouble, setTrouble] = useState("");
  useEffect(() => {
    let [open, timer] = [true, 0];
    async function ask(bearer: string) {
      try {
        const who = await whoHolds(bearer);
        if (open) session.set(who);
      } catch (error) {
        if (!open) return;
        if (error instanceof ApiError && [401, 403].includes(error.status)) return setToken(null);
        setTrouble(messageOf(error));
        timer = window.setTimeout(ask, RETRY_MS, bearer);
      }
    }
    session.set(null);
    setTrouble("");
    if (held) void ask(held);
    return () => {
      open = false;
      clearTimeout(timer);
    };
  }, [held]);
  return trouble;
}

/** Trades the code of a sign-in link for a token. */
function useSignInLink() {
  const { path, params } = route.use();
  const atLink = path[0] === "sign-in";
  const [link, setLink] = useState({ busy: false, refusal: "" });
  useLayoutEffect(() => {
    if (!atLink) return;
    setLink({ busy: Boolean(params.code), refusal: "" });
    replace(href([]));
    if (!params.code) return;
    redeem(params.code).then(
      () => setLink({ busy: false, refusal: "" }),
      (error) => setLink({ busy: false, refusal: token.get() ? "" : messageOf(error) }),
    );
  }, [atLink]);
  return { ...link, busy: link.busy || atLink };
}

export function App() {
  const [held, who, link] = [token.use(), session.use(), useSignInLink()];
  const trouble = useSession(held);
  if (link.busy) return null;
  if (!held) return <SignIn refusal={link.refusal} />;
  if (!who) return <p class="loading">{trouble ? `${trouble} Trying again…` : "Loading…"}</p>;
  return allows(who, "read") ? <Frame /> : <SignIn refusal={`The token ${who.name} lacks the read scope.`} />;
}
