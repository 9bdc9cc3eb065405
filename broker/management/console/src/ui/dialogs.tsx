import type { ComponentChildren, VNode } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";
import { change } from "../api/client";
import { Store, useStore } from "../state/store";
import { type Entries, Form, type FormProps, TextField } from "./forms";
import type { Parent } from "./layout";

const TOAST_MS = 5000;

// A dialog lives outside the page, so that it stays when the row that opened it goes.
const shownDialog = new Store<VNode | null>(null);
const shownToast = new Store("");
let toastTimer: number | undefined;

export function openDialog(dialog: VNode): void {
  shownDialog.set(dialog);
}

export function closeDialog(): void {
  shownDialog.set(null);
}

export function toast(text: string): void {
  shownToast.set(text);
  clearTimeout(toastTimer);
  toastTimer = window.setTimeout(() => shownToast.set(""), TOAST_MS);
}

export function Overlays(): VNode {
  const text = useStore(shownToast);
  return (
    <>
      {useStore(shownDialog)}
      <div aria-live="polite">{text && <p class="toast">{text}</p>}</div>
    </>
  );
}

export function Dialog({ title, children }: Parent & { title: string }): VNode {
  const id = useId();
  const element = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const dialog = element.current;
    dialog?.showModal();
    // Closing gives the focus back to what opened it.
    return () => dialog?.close();
  }, []);
  return (
    <dialog ref={element} aria-labelledby={id} onCancel={closeDialog}>
      <h2 id={id}>{title}</h2>
      {children}
    </dialog>
  );
}

export function CancelButton(): VNode {
  return (
    <button type="button" onClick={closeDialog}>
      Cancel
    </button>
  );
}

interface FormDialogProps extends Omit<FormProps, "onSubmit"> {
  title: string;
  /** Gives the sentence that reports success. */
  onSubmit: (entries: Entries) => Promise<string>;
}

export function FormDialog({ title, onSubmit, ...form }: FormDialogProps): VNode {
  const submit = async (entries: Entries): Promise<void> => {
    const dialog = shownDialog.get();
    toast(await onSubmit(entries));
    if (shownDialog.get() === dialog) closeDialog();
  };
  return (
    <Dialog title={title}>
      <Form {...form} onSubmit={submit} otherButtons={<CancelButton />} />
    </Dialog>
  );
}

interface Removal {
  verb?: "Delete" | "Purge" | "Close" | "Revoke" | "Unbind";
  /** Such as "queue orders". */
  what: string;
  consequence: ComponentChildren;
  target: string;
  /** For the gravest: what the user must type first. */
  typeToConfirm?: string;
  onDone?: () => void;
}

const PAST_TENSE = { Delete: "Deleted", Purge: "Purged", Close: "Closed", Revoke: "Revoked", Unbind: "Unbound" };

/** Asks, and then sends a DELETE. */
export function confirmRemoval({ verb = "Delete", what, consequence, target, typeToConfirm, onDone }: Removal): void {
  const remove = async (entries: Entries): Promise<string> => {
    if (typeToConfirm !== undefined && entries.text("confirmation") !== typeToConfirm) {
      throw new Error(`That is not “${typeToConfirm}”.`);
    }
    await change("DELETE", target);
    onDone?.();
    return `${PAST_TENSE[verb]} ${what}.`;
  };
  openDialog(
    <FormDialog title={`${verb} ${what}?`} action={verb} dangerous onSubmit={remove}>
      <p>{consequence}</p>
      {typeToConfirm !== undefined && <TextField label="Type its name to confirm" name="confirmation" required />}
    </FormDialog>,
  );
}
