import { Action, FormDialog } from "../../actions/form";

interface Props {
  what: string;
  effect: string;
  request: () => Promise<unknown>;
}

export function Delete({ what, effect, request }: Props) {
  const submit = () => request().then(() => `Deleted ${what}`);
  return (
    <Action
      needs="admin"
      kind="small"
      act={() => <FormDialog title={`Delete ${what}`} about={effect} verb="Delete" danger submit={submit} />}
    >
      Delete
    </Action>
  );
}
