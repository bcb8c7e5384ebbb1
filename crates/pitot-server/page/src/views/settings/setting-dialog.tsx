import { useState } from "preact/hooks";
import { Check } from "../../actions/fields";
import { FormDialog, type FormProps, ifMatch, statusOf, type Terms } from "../../actions/form";
import type { Page } from "../../api/types";
import { Value } from "../../ui/layout";

interface Setting {
  version?: string | null;
}

interface Props<T> extends Pick<FormProps, "about" | "children"> {
  kind: string;
  /** The name that is typed, or that of the setting being edited. */
  name: string;
  /** The setting as it was when the dialog opened. A new one has none. */
  opened?: T;
  list: () => Promise<Page<T>>;
  nameOf: (setting: T) => string;
  /** What to show of a stored setting that is in the way. Unless given, that is its fields. */
  contentOf?: (setting: T) => unknown;
  save: (terms: Terms) => Promise<string>;
}

/** Saves a setting only over what the user has seen. If the store holds something else, it shows that and asks. */
export function SettingDialog<T extends Setting>(props: Props<T>) {
  const { kind, name, opened, list, nameOf, contentOf = fieldsOf, save, ...form } = props;
  const [clash, setClash] = useState<{ name: string; stored?: T; isAccepted: boolean }>();
  const current = clash?.name === name ? clash : undefined;
  async function submit(terms: Terms) {
    const seen = current?.isAccepted ? current.stored : opened;
    const asNew = { ...terms, headers: { ...terms.headers, "If-None-Match": "*" } };
    try {
      return await save(seen?.version ? ifMatch(terms, seen.version) : asNew);
    } catch (error) {
      if (statusOf(error) === 412) {
        const stored = (await list()).items.find((setting) => nameOf(setting) === name.trim());
        setClash({ name, stored, isAccepted: false });
      }
      throw error;
    }
  }
  const title = opened ? `Edit ${kind} ${name}` : `Add a ${kind}`;
  return (
    <FormDialog title={title} about={form.about} verb="Save" adds={!opened} submit={submit}>
      {form.children}
      {current && (
        <div class="warning">
          {current.stored && (
            <>
              This is what is stored now:
              <Value value={contentOf(current.stored)} />
            </>
          )}
          <Check
            label={current.stored ? "Replace it with mine" : "Add it again"}
            value={current.isAccepted}
            set={(isAccepted) => setClash({ ...current, isAccepted })}
          />
        </div>
      )}
    </FormDialog>
  );
}

function fieldsOf(setting: object) {
  const unsaid = ["version", "source", "secret", "used"];
  const fields = Object.entries(setting).filter(([name, value]) => value !== null && !unsaid.includes(name));
  return Object.fromEntries(fields);
}
