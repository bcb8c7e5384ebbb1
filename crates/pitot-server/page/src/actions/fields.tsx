import { useId, useState } from "preact/hooks";
import { messageOf } from "../api/client";
import { parseJson } from "../api/json";

interface Bound<T> {
  label: string;
  value: T;
  set: (value: T) => void;
}

/** A form's values, and a function that ties a field to one of them. */
export function useFields<Values extends object>(initial: Values) {
  const [values, setValues] = useState(initial);
  const bind = <Name extends keyof Values>(name: Name) => ({
    value: values[name],
    set: (value: Values[Name]) => setValues((before) => ({ ...before, [name]: value })),
  });
  return [values, bind] as const;
}

interface FieldProps extends Bound<string> {
  hint?: string;
  required?: boolean;
  readOnly?: boolean;
  secret?: boolean;
  rows?: number;
}

export function Field({ label, value, set, hint, secret, rows, ...rest }: FieldProps) {
  const id = useId();
  const onInput = (event: { currentTarget: { value: string } }) => set(event.currentTarget.value);
  const shared = { ...rest, id, value, onInput, placeholder: hint, spellcheck: false, autocomplete: "off" };
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {rows ? (
        <textarea rows={rows} {...shared} />
      ) : secret ? (
        <input type="password" {...shared} />
      ) : (
        <input {...shared} />
      )}
    </div>
  );
}

export const Check = ({ label, value, set }: Bound<boolean>) => (
  <label class="check">
    <input type="checkbox" checked={value} onChange={(event) => set(event.currentTarget.checked)} />
    {label}
  </label>
);

export function Select<T extends string>({ label, value, set, options }: Bound<T> & { options: [T, string][] }) {
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{label}</label>
      <select id={id} value={value} onChange={(event) => set(event.currentTarget.value as T)}>
        {options.map(([option, text]) => (
          <option key={option} value={option}>
            {text}
          </option>
        ))}
      </select>
    </div>
  );
}

export function parseObject(name: string, text: string): Record<string, unknown> {
  const json = text.trim() || "{}";
  if (!json.startsWith("{")) throw new Error(`${name} must be a JSON object, such as {"key": "value"}.`);
  try {
    return parseJson(json);
  } catch (error) {
    throw new Error(`${name} is not valid JSON: ${messageOf(error)}`);
  }
}
