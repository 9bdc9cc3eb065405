import type { VNode } from "preact";
import { change, submit } from "../api/client";
import { listPath, withQuery } from "../api/paths";
import type { ImportPreview, ImportReport } from "../api/types";
import { count, nameText } from "../format";
import { signedInUser, viewOutlastsLogin } from "../state/session";
import { type Prospect, useAgreement } from "../ui/agreement";
import { FormDialog, openDialog } from "../ui/dialogs";
import type { Entries } from "../ui/forms";
import { Notice } from "../ui/layout";
import { prospectOf } from "./endangered";

// The singular and the plural of the kinds whose key does not give them.
const NOUNS: Record<string, [string, string]> = {
  vhosts: ["virtual host", "virtual hosts"],
  policies: ["policy", "policies"],
  operator_policies: ["operator policy", "operator policies"],
};

export interface Imported {
  file: string;
  preview: ImportPreview;
  report: ImportReport;
}

function listCounts(counts: Record<string, number>): string {
  return Object.entries(counts)
    .map(([kind, amount]) => {
      const words = kind.replaceAll("_", " ");
      const [one, many] = NOUNS[kind] ?? [words.slice(0, -1), words];
      return `${count(amount)} ${amount === 1 ? one : many}`;
    })
    .join(", ");
}

function changesOwnPassword({ changed_users: users }: ImportPreview): boolean {
  return users.some(({ name, password }) => password && name === signedInUser.get()?.name);
}

function Remarks({ title, remarks }: { title: string; remarks: string[] }): VNode | null {
  if (remarks.length === 0) return null;
  return (
    <Notice tone="warning">
      <strong>{title}</strong>
      <ul>
        {remarks.map((remark, position) => (
          <li key={position}>{remark}</li>
        ))}
      </ul>
    </Notice>
  );
}

function AllRemarks({ preview, report }: Omit<Imported, "file">): VNode {
  const users = preview.changed_users.map(({ name, password, tags }) => {
    const what = [password && "password", tags && "tags"].filter(Boolean).join(" and ");
    if (name !== signedInUser.get()?.name) return `${name}: ${what}`;
    return `${name}: ${what}. This is you${password ? ", and you must then sign in with the file’s password" : ""}.`;
  });
  // The report also has a sentence for each of those.
  const isAboutUser = (warning: string): boolean =>
    preview.changed_users.some(({ name }) => warning.startsWith(`user '${name}'`) && /password|tags/.test(warning));
  return (
    <>
      <Remarks title="Users whose password or tags the file replaces" remarks={users} />
      {report.notes?.map((note) => (
        <p key={note}>Note: {note}.</p>
      ))}
      <Remarks title="Skipped" remarks={report.skipped} />
      <Remarks title="Warnings" remarks={report.warnings.filter((warning) => !isAboutUser(warning))} />
    </>
  );
}

function Changes({ preview: { changes, created, changed } }: { preview: ImportPreview }): VNode {
  const total = [...Object.values(created), ...Object.values(changed)].reduce((sum, amount) => sum + amount);
  return (
    <details>
      <summary>
        {changes.length < total ? `${count(changes.length)} of the ${count(total)} changes` : "Each change"}
      </summary>
      <ul class="fields">
        {changes.map(({ change: how, kind, vhost, name, detail }, position) => (
          <li key={position}>
            {how === "created" ? "Add" : "Replace"} {listCounts({ [kind]: 1 }).slice(2)}{" "}
            <strong>{nameText(name)}</strong>
            {vhost && ` in ${nameText(vhost)}`} <span class="muted">{detail}</span>
          </li>
        ))}
      </ul>
    </details>
  );
}

function prospectOfImport(preview: ImportPreview): Prospect {
  const [created, changed] = [listCounts(preview.created), listCounts(preview.changed)];
  const limits = prospectOf(preview.endangered_queues);
  const consequence = (
    <>
      <p>
        {created && `It adds ${created}. `}
        {changed && `It replaces ${changed}, which cannot be undone. `}
        {created || changed ? "It deletes no definition." : "It changes nothing."}
      </p>
      {limits.consequence}
      {preview.changes.length > 0 && <Changes preview={preview} />}
      <AllRemarks preview={preview} report={preview} />
    </>
  );
  return { ...limits, consequence, terms: JSON.stringify([created, changed, preview.changed_users, limits.terms]) };
}

function tryImport(vhost: string, contents: Blob): Promise<ImportPreview> {
  return submit("POST", withQuery(listPath("definitions", vhost), { dry_run: true }), contents);
}

interface ImportDialogProps {
  file: File;
  vhost: string;
  first: ImportPreview;
  onDone: (imported: Imported) => void;
}

function ImportDialog({ file, vhost, first, onDone }: ImportDialogProps): VNode {
  const agreement = useAgreement(prospectOfImport(first));
  const run = async (entries: Entries): Promise<string | undefined> => {
    const preview = await tryImport(vhost, file);
    if (!agreement.covers(prospectOfImport(preview), entries)) return undefined;
    viewOutlastsLogin.set(changesOwnPassword(preview));
    try {
      const send = viewOutlastsLogin.get() ? submit : change;
      onDone({ file: file.name, preview, report: await send("POST", listPath("definitions", vhost), file) });
    } catch (error) {
      viewOutlastsLogin.set(false);
      throw error;
    }
    return "The import has ended.";
  };
  const title = `Import ${file.name} into ${vhost || "the cluster"}?`;
  return (
    <FormDialog title={title} action="Import" dangerous={Object.keys(first.changed).length > 0} onSubmit={run}>
      {agreement.view}
    </FormDialog>
  );
}

/** Shows what the file would do, and asks. Throws if the broker would refuse it. */
export async function confirmImport(chosen: File, vhost: string, onDone: (imported: Imported) => void): Promise<void> {
  // A copy, since the file on the disk may change while the question is open.
  const file = new File([await chosen.arrayBuffer()], chosen.name);
  openDialog(<ImportDialog file={file} vhost={vhost} first={await tryImport(vhost, file)} onDone={onDone} />);
}

export function ImportOutcome({ file, preview, report }: Imported): VNode {
  const [created, changed] = [listCounts(preview.created), listCounts(preview.changed)];
  const whole = report.skipped.length === 0;
  const done = [created && `added ${created}`, changed && `replaced ${changed}`].filter(Boolean).join("; ");
  return (
    <>
      <Notice tone={!whole ? "warning" : done ? "good" : "neutral"}>
        {done ? `Imported ${whole ? "" : "part of "}${file}: ${done}.` : `${file} changed nothing.`}
      </Notice>
      <AllRemarks preview={preview} report={report} />
    </>
  );
}
