import { useState } from "preact/hooks";
import { Field } from "../actions/fields";
import { messageOf, setToken } from "../api/client";
import { whoHolds } from "../api/session";
import { Failure } from "../ui/layout";

/** Stands in for the view that was asked for, whose link stays in the address bar. */
export function SignIn({ refusal }: { refusal: string }) {
  const [pasted, setPasted] = useState("");
  const [error, setError] = useState("");
  async function submit(event: Event) {
    event.preventDefault();
    try {
      await whoHolds(pasted.trim());
      setError("");
      setToken(pasted.trim());
    } catch (error) {
      setError(messageOf(error));
    }
  }
  return (
    <main class="sign-in">
      <form class="card form" onSubmit={submit}>
        <img src="assets/icon.svg" alt="" width="36" height="36" />
        <h1>Sign in to Pitot</h1>
        <p class="muted">Run this where the command line reaches the server. It gives a link that signs you in.</p>
        <pre class="value">pitot open</pre>
        <Field label="Or paste a token" secret required value={pasted} set={setPasted} />
        {(error || refusal) && <Failure>{error || refusal}</Failure>}
        <button type="submit" class="button primary">
          Sign in
        </button>
      </form>
    </main>
  );
}
