import type { VNode } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { withQuery } from "../api/paths";
import type { Named, Page } from "../api/types";
import { amendQuery, useScope } from "../state/location";
import { useReading } from "../state/reading";
import { type FieldProps, SelectField, TextField } from "./forms";

const TYPING_PAUSE_MS = 200;
const SUGGESTIONS = 20;
const LISTED_VHOSTS = 200;

/** Passes on the latest text once the typing pauses. */
export function useAfterTyping(act: (typed: string) => void): (typed: string) => void {
  const timer = useRef<number>();
  useLayoutEffect(() => () => clearTimeout(timer.current), []);
  return (typed) => {
    clearTimeout(timer.current);
    timer.current = window.setTimeout(() => act(typed), TYPING_PAUSE_MS);
  };
}

function useNames(list: string | null, size: number, search = ""): { names: string[]; more: boolean; error?: Error } {
  const target = list && withQuery(list, { columns: "name", paged: true, page: 1, page_size: size, name: search });
  const { data, error } = useReading<Page<Named>>(target, { once: true });
  return { names: data?.items.map(({ name }) => name) ?? [], more: (data?.page_count ?? 0) > 1, error };
}

/** A text field that suggests a few names of `list`, which may be of any length. */
export function NameField({ list, ...field }: FieldProps & { list: string | null }): VNode {
  const id = useId();
  const [typed, setTyped] = useState("");
  const { names } = useNames(list, SUGGESTIONS, typed);
  const searchSoon = useAfterTyping(setTyped);
  const onChange = (value: string): void => {
    searchSoon(value);
    field.onChange?.(value);
  };
  return (
    <>
      <TextField {...field} suggestions={id} onChange={onChange} />
      <datalist id={id}>{names.map((name) => name && <option key={name} value={name} />)}</datalist>
    </>
  );
}

/** The virtual host for a form: `preferred`, the one that lists are limited to, or the user's first. */
export function useVhostChoice(preferred?: string): { vhost: string; field: VNode } {
  const scope = useScope();
  const { names, more, error } = useNames("vhosts", LISTED_VHOSTS);
  const [chosen, setChosen] = useState(preferred ?? (scope || undefined));
  const vhost = chosen ?? names[0] ?? "";
  const hint = error && `Could not list them. ${error.message}`;
  const shared = { label: "Virtual host", name: "vhost", hint, initial: vhost, required: true, onChange: setChosen };
  const options = vhost && !names.includes(vhost) ? [vhost, ...names] : names;
  return {
    vhost,
    field: more ? <NameField {...shared} list="vhosts" /> : <SelectField {...shared} options={options} />,
  };
}

export function ScopeSelect(): VNode {
  const scope = useScope();
  const { names, more } = useNames("vhosts", LISTED_VHOSTS);
  return (
    <select
      class="scope"
      aria-label="Limit to a virtual host"
      value={scope}
      onChange={(event) => amendQuery({ vhost: event.currentTarget.value, page: undefined })}
    >
      <option value="">All virtual hosts</option>
      {(scope && !names.includes(scope) ? [scope, ...names] : names).map((name) => (
        <option key={name} value={name}>
          {name}
        </option>
      ))}
      {more && <option disabled>More are under Virtual hosts</option>}
    </select>
  );
}
