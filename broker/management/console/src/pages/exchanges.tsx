import type { VNode } from "preact";
import { ApiError, declare, read } from "../api/client";
import { exchangePath, listPath, withQuery } from "../api/paths";
import type { Exchange, MessagePage, Resource } from "../api/types";
import { exchangeLabel, plural } from "../format";
import { Browser } from "../messages/Browser";
import { PublishForm } from "../messages/PublishForm";
import { explainQuery } from "../routing/ExplainPage";
import { go, href, useScope } from "../state/location";
import { useReading } from "../state/reading";
import type { Prospect } from "../ui/agreement";
import { FormDialog, openDialog } from "../ui/dialogs";
import { CheckField, type Entries, SelectField, TextField } from "../ui/forms";
import { AddButton, Badges, Fields, Heading, Loaded, Tabs } from "../ui/layout";
import { ExchangeLink } from "../ui/links";
import { PagedList } from "../ui/PagedList";
import { useVhostChoice } from "../ui/pickers";
import { confirmRemoval } from "../ui/removal";
import { actionsColumn, type Column, rateColumn, VHOST_COLUMN } from "../ui/Table";
import { readTable, TableField } from "../ui/TableField";
import { AddBindingButton, BindingList } from "./bindings";
import { EXCHANGE_ARGUMENTS } from "./presets";

const DELAYED = "x-delayed-message";
const TYPES = ["direct", "topic", "fanout", "headers", "x-consistent-hash", DELAYED];

function AddExchange(): VNode {
  const { vhost, field } = useVhostChoice();
  const add = async (entries: Entries): Promise<string> => {
    const target = exchangePath({ vhost, name: entries.text("name") });
    await declare(target, {
      type: entries.text("type"),
      durable: entries.checked("durable"),
      auto_delete: entries.checked("auto_delete"),
      internal: entries.checked("internal"),
      arguments: readTable(entries, "arguments"),
    });
    go(target);
    return `Added exchange ${entries.text("name")}.`;
  };
  return (
    <FormDialog title="Add an exchange" action="Add exchange" onSubmit={add}>
      <TextField label="Name" name="name" required />
      <div class="side-by-side">
        {field}
        <SelectField label="Type" name="type" options={TYPES} />
      </div>
      <CheckField label="Durable" name="durable" hint="Kept through restarts" initial />
      <CheckField label="Auto-delete" name="auto_delete" hint="Deleted when its last binding goes" />
      <CheckField label="Internal" name="internal" hint="Only other exchanges may send to it" />
      <TableField label="Arguments" noun="argument" name="arguments" presets={EXCHANGE_ARGUMENTS} />
    </FormDialog>
  );
}

function isBuiltIn({ name }: Exchange): boolean {
  return name === "" || name.startsWith("amq.");
}

/** Undefined for a user who may delete the exchange but not look into it. */
async function countDelayed(exchange: Exchange): Promise<number | undefined> {
  try {
    const target = withQuery(`${exchangePath(exchange)}/messages`, { count: 1, truncate: 0 });
    return (await read<MessagePage>(target)).data.total;
  } catch (error) {
    if (error instanceof ApiError && error.status === 401) return undefined;
    throw error;
  }
}

function confirmDeletion(exchange: Exchange, onDone?: () => void): void {
  const look = async (): Promise<Prospect> => {
    const { type } = (await read<Exchange>(exchangePath(exchange))).data;
    const messages = type === DELAYED ? await countDelayed(exchange) : undefined;
    const delayed = messages === undefined ? "delayed messages" : plural(messages, "delayed message");
    const contents = type === DELAYED ? `its bindings and its ${delayed}` : "its bindings";
    return {
      consequence: `It goes from ${exchange.vhost} with ${contents}, and publishing to it becomes an error. This cannot be undone.`,
      messages,
      terms: type,
    };
  };
  confirmRemoval({ what: `exchange ${exchange.name}`, look, target: exchangePath(exchange), onDone });
}

function Features({ exchange }: { exchange: Exchange }): VNode {
  const { durable, auto_delete: autoDelete, internal, policy } = exchange;
  const labels = [isBuiltIn(exchange) && "built in", !durable && "transient", autoDelete && "auto-delete"];
  return <Badges labels={[...labels, internal && "internal", policy && `policy ${policy}`]} />;
}

const COLUMNS: Column<Exchange>[] = [
  { title: "Name", sort: "name", kind: "name", cell: (exchange) => <ExchangeLink {...exchange} /> },
  VHOST_COLUMN,
  { title: "Type", sort: "type", cell: ({ type }) => type },
  { title: "Features", minor: true, cell: (exchange) => <Features exchange={exchange} /> },
  rateColumn("In", "publish_in_details"),
  rateColumn("Out", "publish_out_details"),
  { title: "Arguments", minor: true, cell: (exchange) => <Fields of={exchange.arguments} /> },
  actionsColumn((exchange) => ({ Delete: !isBuiltIn(exchange) && (() => confirmDeletion(exchange)) })),
];

export function ExchangesPage(): VNode {
  return (
    <>
      <Heading title="Exchanges" about="Where messages are published, to be routed by bindings">
        <AddButton onClick={() => openDialog(<AddExchange />)}>Add exchange</AddButton>
      </Heading>
      <PagedList
        noun="exchanges"
        icon="exchange"
        target={listPath("exchanges", useScope())}
        scoped
        columns={COLUMNS}
        identify={({ vhost, name }) => [vhost, name]}
        advice="Every virtual host has some. Ask an administrator for permissions in one."
      />
    </>
  );
}

function Tab({ exchange, tab }: { exchange: Exchange; tab: string }): VNode {
  if (tab === "publish") return <PublishForm exchange={exchange} />;
  if (tab === "messages") return <Browser holder={exchange} kind="exchange" />;
  const [end, advice] =
    tab === "sources"
      ? ["destination", "No other exchange routes to this one. Bind it on that exchange’s page."]
      : ["source", "Nothing is bound to this exchange, so its messages reach no queue through it. Add a binding."];
  return (
    <BindingList
      key={end}
      searchable={end === "source"}
      target={`${exchangePath(exchange)}/bindings/${end}`}
      advice={advice}
    />
  );
}

export function ExchangePage({ vhost, name, tab }: Resource & { tab: string }): VNode {
  const base = exchangePath({ vhost, name });
  const reading = useReading<Exchange>(base);
  const exchange = reading.data;
  const delayed: Record<string, string> = exchange?.type === DELAYED ? { messages: "Delayed messages" } : {};
  const about = exchange && (
    <>
      Exchange of type {exchange.type} in {vhost} <Features exchange={exchange} /> <Fields of={exchange.arguments} />
    </>
  );
  return (
    <>
      <Heading
        title={exchangeLabel(exchange?.name ?? name)}
        within={{ title: "Exchanges", path: "exchanges" }}
        about={about}
      >
        {exchange && (
          <>
            {exchange.name !== "" && tab === "" && <AddBindingButton vhost={vhost} source={name} />}
            <a class="button" href={href("explain", explainQuery(exchange, ""))}>
              Explain a route
            </a>
            {!isBuiltIn(exchange) && (
              <button class="dangerous" onClick={() => confirmDeletion(exchange, () => go("exchanges"))}>
                Delete
              </button>
            )}
          </>
        )}
      </Heading>
      <Tabs base={base} current={tab} tabs={{ "": "Routes to", sources: "Fed by", ...delayed, publish: "Publish" }} />
      <Loaded reading={reading}>{(data) => <Tab exchange={data} tab={tab} />}</Loaded>
    </>
  );
}
