import type { VNode } from "preact";
import { change } from "../api/client";
import { listPath, path } from "../api/paths";
import type { Link } from "../api/types";
import { dateTime } from "../format";
import { useScope } from "../state/location";
import { hasRole } from "../state/session";
import { FormDialog, openDialog } from "../ui/dialogs";
import { Badge, Heading, type Tone } from "../ui/layout";
import { PagedList } from "../ui/PagedList";
import { actionsColumn, type Column, numberColumn, VHOST_COLUMN } from "../ui/Table";

const TONES: Record<Link["state"], Tone> = {
  starting: "neutral",
  running: "good",
  blocked: "warning",
  failing: "bad",
  paused: "warning",
  unused: "neutral",
};

function describe({ type, downstream, phase }: Link): string {
  if (type === "migration") return `migration, ${phase ?? ""}`;
  return downstream === null ? type : `upstream of ${type} ${downstream}`;
}

function confirm(link: Link, verb: "Start" | "Pause"): void {
  const submit = async (): Promise<string> => {
    await change("POST", path`links/${link.vhost}/${link.component}/${link.name}/${verb.toLowerCase()}`);
    return `${verb === "Start" ? "Started" : "Paused"} ${link.name}.`;
  };
  openDialog(
    <FormDialog title={`${verb} ${link.name}?`} action={verb} onSubmit={submit}>
      <p>
        {verb === "Start"
          ? "It will take messages from its source, which may be another cluster’s."
          : "Messages will wait at its source until it is started again."}
        {link.component !== "shovel" && " This concerns every exchange and queue that uses this upstream."}
      </p>
    </FormDialog>,
  );
}

const COLUMNS: Column<Link>[] = [
  {
    title: "Name",
    sort: "name",
    kind: "name",
    cell: (link) => (
      <>
        {link.name}
        <small>{describe(link)}</small>
      </>
    ),
  },
  VHOST_COLUMN,
  {
    title: "State",
    sort: "state",
    kind: "name",
    cell: ({ state, node }) => (
      <>
        <Badge tone={TONES[state]}>{state}</Badge>
        {node && <small>on {node}</small>}
      </>
    ),
  },
  {
    title: "Ends",
    minor: true,
    cell: ({ source_uri, destination_uri }) =>
      source_uri && <span class="fields">{`${source_uri} → ${destination_uri}`}</span>,
  },
  numberColumn("Lag", "lag", ({ lag }) => lag ?? undefined),
  numberColumn("Moved", "moved", ({ moved }) => moved, { minor: true }),
  {
    title: "Last error",
    kind: "name",
    cell: ({ error, error_at }) =>
      error_at && (
        <>
          <span class="fields">{error}</span>
          <small>{dateTime(Date.parse(error_at))}</small>
        </>
      ),
  },
  actionsColumn((link) => {
    const mayChange = hasRole("policymaker") && link.type !== "migration";
    return {
      Start: mayChange && link.state === "paused" && (() => confirm(link, "Start")),
      Pause: mayChange && link.state !== "paused" && (() => confirm(link, "Pause")),
    };
  }),
];

export function LinksPage(): VNode {
  return (
    <>
      <Heading title="Links" about="Shovels, federation and migrations. The lag is what has yet to be moved." />
      <PagedList
        noun="links"
        icon="link"
        target={listPath("links", useScope())}
        scoped
        columns={COLUMNS}
        identify={({ vhost, type, name, downstream, upstream }) => [vhost, type, name, downstream, upstream]}
        advice="Make a shovel or an upstream with rabbitmqctl set_parameter, or import one with the definitions."
      />
    </>
  );
}
