import type { Content } from "../api/types";

const BYTES_PER_LINE = 16;
// Indentation would otherwise grow with the square of a deeply nested body.
const MAX_INDENT = 32;

export type BodyView = "JSON" | "Text" | "Hex";

export interface Token {
  text: string;
  kind?: "key" | "string" | "literal";
}

function isJson(text: string): boolean {
  try {
    return typeof JSON.parse(text) === "object";
  } catch {
    return false;
  }
}

/** The ways in which a body can be shown, the best first. */
export function viewsOf({ payload, payload_encoding: encoding }: Content): [BodyView, ...BodyView[]] {
  if (encoding === "base64") return ["Hex"];
  if (/[^\P{Cc}\t\n\r]/u.test(payload)) return ["Hex", "Text"];
  return isJson(payload) ? ["JSON", "Text", "Hex"] : ["Text", "Hex"];
}

/** Indents valid JSON. Parsing and printing it would respell numbers, reorder keys and drop repeated ones. */
export function indentJson(json: string): Token[] {
  const words = json.match(/"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:]+/g) ?? [];
  let depth = 0;
  const newLine = (): string => `\n${"  ".repeat(Math.min(depth, MAX_INDENT))}`;
  return words.map((word, position): Token => {
    if (word === "{" || word === "[") depth++;
    if (word === "}" || word === "]") depth--;
    if (word === "{" || word === "[" || word === ",") return { text: word + newLine() };
    if (word === "}" || word === "]") return { text: newLine() + word };
    if (word === ":") return { text: ": " };
    if (!word.startsWith('"')) return { text: word, kind: "literal" };
    return { text: word, kind: words[position + 1] === ":" ? "key" : "string" };
  });
}

function bytesOf({ payload, payload_encoding: encoding }: Content): number[] {
  if (encoding === "base64") return Array.from(atob(payload), (character) => character.charCodeAt(0));
  return [...new TextEncoder().encode(payload)];
}

function hex(bytes: number[]): string {
  return bytes.map((byte) => byte.toString(16).padStart(2, "0")).join(" ");
}

export function hexDump(message: Content): string {
  const bytes = bytesOf(message);
  const lines = [];
  for (let offset = 0; offset < bytes.length; offset += BYTES_PER_LINE) {
    const line = bytes.slice(offset, offset + BYTES_PER_LINE);
    const text = line.map((byte) => (byte >= 0x20 && byte < 0x7f ? String.fromCharCode(byte) : ".")).join("");
    lines.push(`${offset.toString(16).padStart(6, "0")}  ${hex(line).padEnd(BYTES_PER_LINE * 3)} ${text}`);
  }
  return lines.join("\n");
}

/** The start of a body, for one line. */
export function preview(message: Content): string {
  const start = { ...message, payload: message.payload.slice(0, 200) };
  return viewsOf(start)[0] === "Hex" ? hex(bytesOf(start)) : start.payload;
}
