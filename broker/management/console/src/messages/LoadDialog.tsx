import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { reasonOf, reloadAll, submit } from "../api/client";
import { queuePath, withQuery } from "../api/paths";
import type { Resource } from "../api/types";
import { nameText, plural } from "../format";
import { FormDialog } from "../ui/dialogs";
import { type Entries, TextField } from "../ui/forms";

const PART_MESSAGES = 1000;
const PART_CHARACTERS = 4 << 20;

interface Part {
  firstLine: number;
  lines: string[];
  size: number;
}

function isObject(line: string): boolean {
  try {
    return line.startsWith("{") && typeof JSON.parse(line) === "object";
  } catch {
    return false;
  }
}

/** A part ends at a blank line, so that the broker can name lines too. */
function partsOf(text: string): Part[] {
  const parts: Part[] = [];
  text.split("\n").forEach((whole, position) => {
    const line = whole.trim();
    if (line === "") return;
    if (!isObject(line)) throw new Error(`Line ${position + 1} is not one JSON object.`);
    const last = parts.at(-1);
    if (
      last &&
      last.firstLine + last.lines.length === position + 1 &&
      last.lines.length < PART_MESSAGES &&
      last.size < PART_CHARACTERS
    ) {
      last.lines.push(line);
      last.size += line.length;
    } else {
      parts.push({ firstLine: position + 1, lines: [line], size: line.length });
    }
  });
  return parts;
}

async function textOf(file: File): Promise<string> {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer());
  } catch {
    throw new Error("The file cannot be read as UTF-8.");
  }
}

export function LoadDialog({ queue }: { queue: Resource }): VNode {
  const [share, setShare] = useState<number>();
  // The lines are sent as they are, so that no number in them is rounded.
  const send = ({ firstLine, lines }: Part, onlyChecks: boolean): Promise<unknown> =>
    submit(
      "POST",
      withQuery(`${queuePath(queue)}/messages/load`, { dry_run: onlyChecks || undefined }),
      new Blob([`{"first_line":${firstLine},"messages":[${lines.join(",")}]}`]),
    );

  const load = async (entries: Entries): Promise<string> => {
    const parts = partsOf(await textOf(entries.file("file")));
    for (const part of parts) await send(part, true);
    let loaded = 0;
    try {
      for (const [position, part] of parts.entries()) {
        setShare(position / parts.length);
        await send(part, false);
        loaded += part.lines.length;
      }
    } catch (error) {
      throw new Error(`Stopped after the first ${plural(loaded, "message")}. ${reasonOf(error)}`);
    } finally {
      reloadAll();
    }
    return `Loaded ${plural(loaded, "message")}.`;
  };

  return (
    <FormDialog title={`Load messages into ${nameText(queue.name)}`} action="Load" onSubmit={load}>
      <TextField label="File" name="file" type="file" hint="As Save makes it. All of it is checked first." required />
      {share !== undefined && <progress aria-label="Progress" value={share} />}
    </FormDialog>
  );
}
