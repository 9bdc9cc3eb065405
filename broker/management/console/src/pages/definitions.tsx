import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { change, download } from "../api/client";
import { listPath } from "../api/paths";
import type { ImportReport } from "../api/types";
import { FormDialog, openDialog } from "../ui/dialogs";
import { type Entries, Form, TextField } from "../ui/forms";
import { Card, Heading, Notice } from "../ui/layout";
import { NameField } from "../ui/pickers";

async function exportDefinitions(entries: Entries): Promise<void> {
  const vhost = entries.text("vhost");
  const text = await download(listPath("definitions", vhost));
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  link.download = `quorate-definitions-${new Date().toISOString().slice(0, 10)}.json`;
  link.click();
  URL.revokeObjectURL(link.href);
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

export function DefinitionsPage(): VNode {
  const [report, setReport] = useState<ImportReport & { file: string }>();
  const confirmImport = (entries: Entries): void => {
    const file = entries.file("file");
    const vhost = entries.text("vhost");
    const run = async (): Promise<string> => {
      setReport({ ...(await change<ImportReport>("POST", listPath("definitions", vhost), file)), file: file.name });
      return "The import is complete.";
    };
    setReport(undefined);
    openDialog(
      <FormDialog title={`Import ${file.name} into ${vhost || "the cluster"}?`} action="Import" onSubmit={run}>
        <p>
          Users, with their passwords, permissions and policies in the file replace those of the same names. This cannot
          be undone. Nothing is deleted.
        </p>
      </FormDialog>,
    );
  };
  const scope = <NameField label="Only this virtual host" name="vhost" list="vhosts" placeholder="The whole cluster" />;
  return (
    <>
      <Heading title="Definitions" about="Everything but the messages, in RabbitMQ’s format" />
      <div class="halves">
        <Card title="Export">
          <Form action="Download" onSubmit={exportDefinitions}>
            <p>
              Saves the virtual hosts, queues, exchanges, bindings, policies, users and permissions as a JSON file. That
              of the whole cluster holds password hashes, so guard it.
            </p>
            {scope}
          </Form>
        </Card>
        <Card title="Import">
          <Form action="Import…" onSubmit={confirmImport}>
            <TextField label="File" name="file" type="file" hint="Exported by Quorate or by RabbitMQ" required />
            {scope}
          </Form>
        </Card>
      </div>
      {report && (
        <>
          <Notice tone="good">Imported {report.file}.</Notice>
          <Remarks title="Skipped" remarks={report.skipped} />
          <Remarks title="Imported, but not as in RabbitMQ" remarks={report.warnings} />
        </>
      )}
    </>
  );
}
