import type { VNode } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";
import { ApiError, reasonOf, reloadAll } from "../api/client";
import { Store, useStore } from "../state/store";
import { type Entries, Form, type FormProps } from "./forms";
import { Notice, type Parent } from "./layout";

const TOAST_MS = 5000;

// A dialog lives outside the page, so that it stays when the row that opened it goes.
const shownDialog = new Store<VNode | null>(null);
const shownToast = new Store("");
let toastTimer: number | undefined;
let awaitedDialog: object | undefined;

export function openDialog(dialog: VNode): void {
  awaitedDialog = undefined;
  shownDialog.set(dialog);
}

export function closeDialog(): void {
  awaitedDialog = undefined;
  shownDialog.set(null);
}

/** For a dialog that must show how things are now, and not as the page last saw them. */
export function prepareDialog(prepare: () => Promise<VNode>): void {
  const failure = (error: unknown): VNode => {
    reloadAll();
    const gone = error instanceof ApiError && error.status === 404;
    return (
      <Dialog title="Nothing was changed">
        <div class="form">
          <Notice tone="bad">{gone ? "It no longer exists." : reasonOf(error)}</Notice>
          <footer class="actions">
            <button onClick={closeDialog}>Close</button>
          </footer>
        </div>
      </Dialog>
    );
  };
  const preparation = prepare().catch(failure);
  awaitedDialog = preparation;
  void preparation.then((dialog) => awaitedDialog === preparation && openDialog(dialog));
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
  /** Gives the sentence that reports success, or nothing if the dialog has another question. */
  onSubmit: (entries: Entries) => Promise<string | undefined>;
}

export function FormDialog({ title, onSubmit, ...form }: FormDialogProps): VNode {
  const submit = async (entries: Entries): Promise<void> => {
    const dialog = shownDialog.get();
    const success = await onSubmit(entries);
    if (success === undefined) return;
    toast(success);
    if (shownDialog.get() === dialog) closeDialog();
  };
  return (
    <Dialog title={title}>
      <Form {...form} onSubmit={submit} otherButtons={<CancelButton />} />
    </Dialog>
  );
}
