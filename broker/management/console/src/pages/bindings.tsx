import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { change, read } from "../api/client";
import { exchangePath, exchangeSegment, listPath, path, withQuery } from "../api/paths";
import type { Binding, Edge, Exchange } from "../api/types";
import { useScope } from "../state/location";
import { FormDialog, openDialog } from "../ui/dialogs";
import { type Entries, SelectField, TextField } from "../ui/forms";
import { AddButton, Badge, Fields, Heading } from "../ui/layout";
import { ExchangeLink, QueueLink } from "../ui/links";
import { PagedList } from "../ui/PagedList";
import { NameField, useVhostChoice } from "../ui/pickers";
import { confirmRemoval } from "../ui/removal";
import { actionsColumn, type Column, VHOST_COLUMN } from "../ui/Table";
import { readTable, TableField } from "../ui/TableField";
import { BINDING_ARGUMENTS } from "./presets";

/** What the page already knows of a new binding. */
interface Ends {
  vhost?: string;
  source?: string;
  queue?: string;
}

function bindingsBetween(vhost: string, ends: Omit<Edge, "routing_key" | "arguments">): string {
  const letter = ends.destination_type === "queue" ? "q" : "e";
  return path`bindings/${vhost}/e/${exchangeSegment(ends.source)}/${letter}/${ends.destination}`;
}

function AddBinding(known: Ends): VNode {
  const { vhost, field } = useVhostChoice(known.vhost);
  const [type, setType] = useState<Edge["destination_type"]>("queue");
  const add = async (entries: Entries): Promise<string> => {
    const ends = { source: entries.text("source"), destination: entries.text("destination"), destination_type: type };
    const body = { routing_key: entries.text("routing_key"), arguments: readTable(entries, "arguments") };
    await change("POST", bindingsBetween(vhost, ends), body);
    return `Bound ${ends.destination} to ${ends.source}.`;
  };
  const names = (list: string): string | null => (vhost ? listPath(list, vhost) : null);
  return (
    <FormDialog title="Add a binding" action="Add binding" onSubmit={add}>
      {known.vhost === undefined && field}
      <NameField label="From exchange" name="source" list={names("exchanges")} initial={known.source} required />
      <div class="side-by-side">
        <SelectField
          label="To a"
          name="type"
          options={["queue", "exchange"]}
          onChange={(to) => setType(to as typeof type)}
        />
        <NameField label="Destination" name="destination" list={names(`${type}s`)} initial={known.queue} required />
      </div>
      <TextField
        label="Routing key"
        name="routing_key"
        hint="For a topic exchange, * stands for one word and # for any number."
      />
      <TableField label="Arguments" noun="argument" name="arguments" presets={BINDING_ARGUMENTS} />
    </FormDialog>
  );
}

export function AddBindingButton(known: Ends): VNode {
  return <AddButton onClick={() => openDialog(<AddBinding {...known} />)}>Add binding</AddButton>;
}

function confirmUnbinding(binding: Binding): void {
  confirmRemoval({
    verb: "Unbind",
    what: `${binding.destination} from ${binding.source}`,
    look: async () => {
      const source = (await read<Exchange>(exchangePath({ vhost: binding.vhost, name: binding.source }))).data;
      const last = source.auto_delete ? ` If it is the last, ${source.name} is deleted with all that waits in it.` : "";
      return {
        consequence: `Messages that only the binding with the key “${binding.routing_key}” matches will no longer reach it.${last}`,
        terms: last,
      };
    },
    target: bindingsBetween(binding.vhost, binding) + path`/${binding.properties_key}`,
  });
}

const COLUMNS: Column<Binding>[] = [
  {
    title: "From",
    sort: "source",
    kind: "name",
    cell: ({ vhost, source }) => <ExchangeLink vhost={vhost} name={source} />,
  },
  { title: "Routing key", sort: "routing_key", cell: ({ routing_key: key }) => key && <code>{key}</code> },
  {
    title: "To",
    sort: "destination",
    kind: "name",
    cell: ({ vhost, destination, destination_type: type }) =>
      type === "queue" ? (
        <QueueLink vhost={vhost} name={destination} />
      ) : (
        <>
          <ExchangeLink vhost={vhost} name={destination} /> <Badge>exchange</Badge>
        </>
      ),
  },
  { title: "Arguments", minor: true, cell: (binding) => <Fields of={binding.arguments} /> },
  VHOST_COLUMN,
  actionsColumn((binding) => ({ Unbind: binding.source !== "" && (() => confirmUnbinding(binding)) })),
];

export function BindingList(list: { target: string; advice: string; scoped?: boolean; searchable?: boolean }): VNode {
  return (
    <PagedList
      {...list}
      searches={list.searchable !== false && "destination"}
      noun="bindings"
      icon="binding"
      columns={list.scoped ? COLUMNS : COLUMNS.filter((column) => column !== VHOST_COLUMN)}
      identify={(row) => [row.vhost, row.source, row.destination_type, row.destination, row.properties_key]}
    />
  );
}

export function BindingsPage(): VNode {
  return (
    <>
      <Heading title="Bindings" about="Which messages each exchange passes on, and to where">
        <AddBindingButton />
      </Heading>
      <BindingList
        target={withQuery(listPath("bindings", useScope()), { implicit: false })}
        scoped
        advice="The default exchange reaches every queue by its name. For any other route, choose “Add binding”."
      />
    </>
  );
}
