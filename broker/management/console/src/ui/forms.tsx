import type { ComponentChildren, VNode } from "preact";
import { useId, useState } from "preact/hooks";
import { reasonOf } from "../api/client";
import { Notice, type Parent } from "./layout";

/** What was filled in, by the names of the fields. */
export class Entries {
  constructor(private readonly data: FormData) {}

  text(name: string): string {
    return this.all(name)[0] ?? "";
  }

  all(name: string): string[] {
    return this.data.getAll(name).filter((value) => typeof value === "string");
  }

  checked(name: string): boolean {
    return this.data.has(name);
  }

  file(name: string): File {
    return this.data.get(name) as File;
  }
}

export interface FormProps extends Parent {
  action: string;
  dangerous?: boolean;
  /** What it throws is shown in the form, which keeps its contents. */
  onSubmit: (entries: Entries) => Promise<void> | void;
  otherButtons?: ComponentChildren;
}

export function Form({ action, dangerous, onSubmit, otherButtons, children }: FormProps): VNode {
  const [busy, setBusy] = useState(false);
  const [failure, setFailure] = useState("");
  const run = async (form: HTMLFormElement): Promise<void> => {
    setBusy(true);
    setFailure("");
    try {
      await onSubmit(new Entries(new FormData(form)));
    } catch (error) {
      setFailure(reasonOf(error));
    }
    setBusy(false);
  };
  return (
    <form
      class="form"
      onSubmit={(event) => {
        event.preventDefault();
        if (!busy) void run(event.currentTarget);
      }}
    >
      {children}
      {failure && <Notice tone="bad">{failure}</Notice>}
      <footer class="actions">
        {otherButtons}
        <button
          type="submit"
          class={dangerous ? "destructive" : "primary"}
          aria-disabled={busy}
          // The second half of a double click must not answer a question that the first has raised.
          onClick={(event) => event.detail > 1 && event.preventDefault()}
        >
          {action}
        </button>
      </footer>
    </form>
  );
}

export interface FieldProps {
  label: string;
  name: string;
  initial?: string;
  hint?: string;
  placeholder?: string;
  required?: boolean;
  readOnly?: boolean;
  onChange?: (value: string) => void;
}

interface ControlProps {
  id: string;
  name: string;
  required?: boolean;
  "aria-describedby"?: string;
  onInput: (event: { currentTarget: { value: string } }) => void;
}

function Field({ of, children }: { of: FieldProps; children: (control: ControlProps) => VNode }): VNode {
  const id = useId();
  const { label, name, hint, required, onChange } = of;
  const hintId = hint && `${id}-hint`;
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {children({
        id,
        name,
        required,
        "aria-describedby": hintId,
        onInput: (event) => onChange?.(event.currentTarget.value),
      })}
      {hint && <small id={hintId}>{hint}</small>}
    </div>
  );
}

interface TextFieldProps extends FieldProps {
  type?: "text" | "password" | "number" | "file";
  autoComplete?: string;
  /** The id of a datalist. */
  suggestions?: string;
}

export function TextField({ type = "text", autoComplete = "off", suggestions, ...field }: TextFieldProps): VNode {
  const { initial, placeholder, readOnly } = field;
  const shared = { placeholder, readOnly, autoComplete, defaultValue: initial, spellcheck: false };
  return (
    <Field of={field}>
      {(control) => <input {...control} {...shared} type={type} list={suggestions} autocapitalize="off" />}
    </Field>
  );
}

export function TextArea(field: FieldProps): VNode {
  return (
    <Field of={field}>
      {(control) => <textarea {...control} rows={6} spellcheck={false} placeholder={field.placeholder} />}
    </Field>
  );
}

export function SelectField({ options, ...field }: FieldProps & { options: string[] }): VNode {
  return (
    <Field of={field}>
      {(control) => (
        <select {...control}>
          {options.map((option) => (
            <option key={option} value={option} selected={option === field.initial}>
              {option}
            </option>
          ))}
        </select>
      )}
    </Field>
  );
}

interface CheckFieldProps {
  label: string;
  name: string;
  value?: string;
  hint?: string;
  initial?: boolean;
}

export function CheckField({ label, name, value, hint, initial }: CheckFieldProps): VNode {
  return (
    <label class="check">
      <input type="checkbox" name={name} value={value ?? "on"} defaultChecked={initial} />
      {label}
      {hint && <small>{hint}</small>}
    </label>
  );
}
