import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { parseJson } from "../api/json";
import type { Table } from "../api/types";
import type { Entries } from "./forms";
import { Icon } from "./Icon";

const TYPES = ["text", "number", "boolean", "JSON"] as const;
type ValueType = (typeof TYPES)[number];

/** A field that one click adds. */
export interface Preset {
  label: string;
  key: string;
  type: ValueType;
  example: string;
}

interface Line {
  key: string;
  type: ValueType;
  value?: string;
  example?: string;
}

function lineOf([key, value]: [string, unknown]): Line {
  if (typeof value === "string") return { key, type: "text", value };
  const type = typeof value === "number" ? "number" : typeof value === "boolean" ? "boolean" : "JSON";
  return { key, type, value: JSON.stringify(value) };
}

const SYNTAX: Record<string, { pattern: RegExp; expected: string }> = {
  number: { pattern: /^-?\d/, expected: "a number" },
  boolean: { pattern: /^(true|false)$/, expected: "true or false" },
};

function parseValue(key: string, type: string, text: string): unknown {
  if (type === "text") return text;
  const { pattern, expected } = SYNTAX[type] ?? { pattern: /./, expected: "valid JSON" };
  const invalid = new Error(`The value of “${key}” must be ${expected}.`);
  if (!pattern.test(text.trim())) throw invalid;
  try {
    return parseJson(text);
  } catch {
    throw invalid;
  }
}

/** What was entered in the TableField of that name. Throws if a value does not fit its type. */
export function readTable(entries: Entries, name: string): Table {
  const types = entries.all(`${name}.type`);
  const values = entries.all(`${name}.value`);
  const fields = new Map<string, unknown>();
  entries.all(`${name}.key`).forEach((key, line) => {
    const text = values[line] ?? "";
    if (key === "" && text === "") return;
    if (key === "") throw new Error(`The value “${text}” needs a name.`);
    if (fields.has(key)) throw new Error(`“${key}” is given twice.`);
    fields.set(key, parseValue(key, types[line] ?? "text", text));
  });
  return Object.fromEntries(fields);
}

interface TableFieldProps {
  label: string;
  /** One of its fields, such as "header". */
  noun: string;
  name: string;
  initial?: Table;
  presets?: Preset[];
}

/** Edits an AMQP table: arguments, headers or the definition of a policy. */
export function TableField({ label, noun, name, initial = {}, presets = [] }: TableFieldProps): VNode {
  // A removed line leaves a gap, so that the others keep their inputs.
  const [lines, setLines] = useState<(Line | null)[]>(() => Object.entries(initial).map(lineOf));
  const unused = presets.filter((preset) => !lines.some((line) => line?.key === preset.key));
  const fieldset = useRef<HTMLFieldSetElement>(null);
  const [initialCount] = useState(lines.length);
  useLayoutEffect(() => {
    if (lines.length === initialCount) return;
    const inputs = fieldset.current?.querySelectorAll<HTMLInputElement>(".line:last-of-type input") ?? [];
    [...inputs].find(({ value }) => value === "")?.focus();
  }, [lines.length, initialCount]);
  const edit = (line: Line, position: number): VNode => (
    <div class="line" key={position}>
      <input name={`${name}.key`} aria-label={`Name of ${noun}`} placeholder="name" defaultValue={line.key} />
      <input
        name={`${name}.value`}
        aria-label={`Value of ${line.key || noun}`}
        placeholder={line.example ?? "value"}
        defaultValue={line.value}
      />
      <select name={`${name}.type`} aria-label={`Type of ${line.key || noun}`}>
        {TYPES.map((type) => (
          <option key={type} selected={type === line.type}>
            {type}
          </option>
        ))}
      </select>
      <button
        type="button"
        class="quiet"
        aria-label={`Remove ${line.key || noun}`}
        onClick={() => setLines(lines.map((other) => (other === line ? null : other)))}
      >
        <Icon name="close" />
      </button>
    </div>
  );
  return (
    <fieldset class="table-field" ref={fieldset}>
      <legend>{label}</legend>
      {lines.map((line, position) => line && edit(line, position))}
      <p class="presets">
        <button type="button" onClick={() => setLines([...lines, { key: "", type: "text" }])}>
          + Add {noun}
        </button>
        {unused.map((preset) => (
          <button type="button" key={preset.key} title={preset.key} onClick={() => setLines([...lines, preset])}>
            {preset.label}
          </button>
        ))}
      </p>
    </fieldset>
  );
}
