import { useEffect, useState } from "preact/hooks";
import { Field } from "../actions/fields";
import { messageOf } from "../api/client";
import { goToProvider, providerName } from "../api/provider";
import { signIn, signingOut } from "../api/session";
import { Failure, type Parent } from "../ui/layout";

const RETRY_MS = 1000;

const Panel = ({ title, submit, children }: Parent & { title: string; submit?: (event: Event) => void }) => (
  <main class="sign-in">
    <form class="card form" onSubmit={submit}>
      <img src="assets/icon.svg" alt="" width="36" height="36" />
      <h1>{title}</h1>
      {children}
    </form>
  </main>
);

/** The name of the identity provider, if the server has one. It asks until the server answers. */
function useProvider() {
  const [name, setName] = useState<string | null>();
  const [tries, setTries] = useState(0);
  useEffect(() => {
    providerName().then(setName, () => setTimeout(setTries, RETRY_MS, tries + 1));
  }, [tries]);
  return name;
}

/** Stands in for the view that was asked for, whose link stays in the address bar. */
export function SignIn({ refusal }: { refusal: string }) {
  const [pasted, setPasted] = useState("");
  const [error, setError] = useState("");
  const provider = useProvider();
  const leaving = signingOut.use();
  function attempt(signingIn: Promise<void>) {
    setError("");
    signingIn.catch((error) => setError(messageOf(error)));
  }
  function submit(event: Event) {
    event.preventDefault();
    attempt(signIn({ token: pasted }));
  }
  if (leaving === "begun") return <p class="loading">Signing out…</p>;
  return (
    <Panel title="Sign in to Pitot" submit={submit}>
      {leaving === "stuck" && (
        <Failure>
          Your session has not ended yet, because the server does not answer. This page ends it as soon as it can.
        </Failure>
      )}
      {(error || refusal) && <Failure>{error || refusal}</Failure>}
      {provider ? (
        <button type="button" class="button primary" onClick={() => attempt(goToProvider())}>
          Sign in with {provider}
        </button>
      ) : (
        <>
          <p class="muted">Run this where the command line reaches the server. It gives a link that signs you in.</p>
          <pre class="value">pitot open</pre>
        </>
      )}
      <Field label="Or paste a token" secret required value={pasted} set={setPasted} />
      <button type="submit" class={provider ? "button" : "button primary"}>
        Sign in
      </button>
    </Panel>
  );
}

export const TerminalCode = ({ code }: { code: string }) => (
  <Panel title="Finish in your terminal">
    <p class="muted">Paste this code where you ran pitot login. Give it to nobody else: it signs them in as you.</p>
    <pre class="value whole">{code}</pre>
  </Panel>
);
