import { path } from "../api/paths";
import { hasRole, signedInUser } from "../state/session";
import { confirmRemoval } from "../ui/removal";

export function mayClose(owner: string): boolean {
  return hasRole("administrator") || owner === signedInUser.get()?.name;
}

export function confirmClosing(name: string, onDone?: () => void): void {
  confirmRemoval({
    verb: "Close",
    what: `connection ${name}`,
    look: () => ({
      consequence:
        "Its consumers end, its unacknowledged messages are requeued, and its exclusive queues are deleted with their messages.",
    }),
    target: path`connections/${name}`,
    onDone,
  });
}
