import type { VNode } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import { download, saveAs } from "../api/client";
import { listPath } from "../api/paths";
import { viewOutlastsLogin } from "../state/session";
import { type Entries, Form, TextField } from "../ui/forms";
import { Card, Heading } from "../ui/layout";
import { NameField } from "../ui/pickers";
import { confirmImport, type Imported, ImportOutcome } from "./import";

async function exportDefinitions(entries: Entries): Promise<void> {
  const vhost = entries.text("vhost");
  const text = await download(listPath("definitions", vhost));
  saveAs(`quorate-definitions-${new Date().toISOString().slice(0, 10)}.json`, [text]);
}

export function DefinitionsPage(): VNode {
  const [imported, setImported] = useState<Imported>();
  useLayoutEffect(() => () => viewOutlastsLogin.set(false), []);
  const askToImport = (entries: Entries): Promise<void> => {
    setImported(undefined);
    viewOutlastsLogin.set(false);
    return confirmImport(entries.file("file"), entries.text("vhost"), setImported);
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
          <Form action="Import…" onSubmit={askToImport}>
            <TextField label="File" name="file" type="file" hint="Exported by Quorate or by RabbitMQ" required />
            {scope}
          </Form>
        </Card>
      </div>
      {imported && <ImportOutcome {...imported} />}
    </>
  );
}
