import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import { CheckField, type Entries } from "./forms";
import { Notice } from "./layout";

/** What a step would do if it were taken now. */
export interface Prospect {
  consequence: ComponentChildren;
  /** How many messages it would destroy. */
  messages?: number;
  /** All else that the user agrees to. If it changes, they are asked again. */
  terms?: string;
  /** With it, the broker refuses the step unless the prospect still holds. */
  revision?: string;
}

interface Agreement {
  /** What the user has been shown. */
  seen?: Prospect;
  /** Whether they have also agreed to lose messages that were not counted. */
  isOpenEnded: (entries: Entries) => boolean;
  /** Whether what they were shown covers `now`. If not, they are shown that. */
  covers: (now: Prospect, entries: Entries) => boolean;
  askAgain: (now: Prospect) => void;
  view: VNode;
}

/** Keeps a destructive step within what its user has seen and confirmed. */
export function useAgreement(first?: Prospect): Agreement {
  const [{ seen, again }, setQuestion] = useState({ seen: first, again: false });
  const isOpenEnded = (entries: Entries): boolean => entries.checked("open_ended");
  const askAgain = (now: Prospect): void => setQuestion({ seen: now, again: seen !== undefined });
  const covers = (now: Prospect, entries: Entries): boolean => {
    const hasGrown = (now.messages ?? 0) > (seen?.messages ?? 0);
    if (seen && now.terms === seen.terms && (!hasGrown || isOpenEnded(entries))) return true;
    askAgain(now);
    return false;
  };
  const view = (
    <>
      {again && (
        <Notice tone="warning">
          <strong>Things have changed since you were asked.</strong> Check this, and confirm again.
        </Notice>
      )}
      {typeof seen?.consequence === "string" ? <p>{seen.consequence}</p> : seen?.consequence}
      {again && seen?.messages !== undefined && (
        <CheckField label="Include messages that arrive meanwhile" name="open_ended" hint="For a busy queue" />
      )}
    </>
  );
  return { seen, isOpenEnded, covers, askAgain, view };
}
