import type { VNode } from "preact";
import { ApiError, change } from "../api/client";
import { withQuery } from "../api/paths";
import { type Prospect, useAgreement } from "./agreement";
import { FormDialog, prepareDialog } from "./dialogs";
import { type Entries, TextField } from "./forms";

const PAST_TENSE = { Delete: "Deleted", Purge: "Purged", Close: "Closed", Revoke: "Revoked", Unbind: "Unbound" };

interface Removal {
  verb?: keyof typeof PAST_TENSE;
  /** Such as "queue orders". */
  what: string;
  /** Finds out what it would do now. */
  look: () => Promise<Prospect> | Prospect;
  target: string;
  /** For the gravest: what the user must type first. */
  typeToConfirm?: string;
  onDone?: () => void;
}

function RemovalDialog({ removal, first }: { removal: Removal; first: Prospect }): VNode {
  const { verb = "Delete", what, look, target, typeToConfirm, onDone } = removal;
  const agreement = useAgreement(first);
  const attempt = async (entries: Entries): Promise<string | undefined> => {
    if (!agreement.covers(await look(), entries)) return undefined;
    const revision = agreement.isOpenEnded(entries) ? undefined : agreement.seen?.revision;
    await change("DELETE", withQuery(target, { "if-revision": revision }));
    onDone?.();
    return `${PAST_TENSE[verb]} ${what}.`;
  };
  const remove = async (entries: Entries): Promise<string | undefined> => {
    if (typeToConfirm !== undefined && entries.text("confirmation") !== typeToConfirm) {
      throw new Error(`That is not “${typeToConfirm}”.`);
    }
    try {
      return await attempt(entries);
    } catch (error) {
      if (error instanceof ApiError && error.status === 404) throw new Error("It no longer exists.");
      if (!(error instanceof ApiError && error.outdated)) throw error;
      agreement.askAgain(await look());
      return undefined;
    }
  };
  return (
    <FormDialog title={`${verb} ${what}?`} action={verb} dangerous onSubmit={remove}>
      {agreement.view}
      {typeToConfirm !== undefined && <TextField label="Type its name to confirm" name="confirmation" required />}
    </FormDialog>
  );
}

/** Asks, and then sends a DELETE. It asks again if that would destroy more than it has said. */
export function confirmRemoval(removal: Removal): void {
  prepareDialog(async () => <RemovalDialog removal={removal} first={await removal.look()} />);
}
