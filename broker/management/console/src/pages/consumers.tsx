import type { VNode } from "preact";
import { listPath, path, withQuery } from "../api/paths";
import type { Consumer, Page } from "../api/types";
import { ABSENT, count, fieldText } from "../format";
import { href, useScope } from "../state/location";
import { useReading } from "../state/reading";
import { hasRole } from "../state/session";
import { Badge, Badges, Card, Empty, Heading, Unavailable } from "../ui/layout";
import { ConnectionLink, QueueLink } from "../ui/links";
import { PagedList } from "../ui/PagedList";
import { actionsColumn, type Column, numberColumn, Table } from "../ui/Table";
import { confirmClosing, mayClose } from "./closing";
import { protocolLabel } from "./protocols";

const SHOWN_FOR_A_QUEUE = 50;
const ACTIVITIES = { up: "active", single_active: "single active", waiting: "standing by" };

/** A connection, by its client's name if it has one. It is a link for those who may follow it. */
export function ClientLink({ name, given, user }: { name: string; given: unknown; user: string }): VNode {
  const label = given ? fieldText(given) : name;
  return hasRole("monitoring") || mayClose(user) ? <ConnectionLink name={name} label={label} /> : <>{label}</>;
}

const TAG_COLUMN: Column<Consumer> = {
  title: "Tag",
  sort: "consumer_tag",
  kind: "name",
  cell: (row) => row.consumer_tag,
};

const QUEUE_COLUMNS: Column<Consumer>[] = [
  { title: "Queue", sort: "queue.name", kind: "name", cell: ({ queue }) => <QueueLink {...queue} /> },
  { title: "Virtual host", sort: "queue.vhost", minor: true, cell: ({ queue }) => queue.vhost },
];

const CONNECTION_COLUMN: Column<Consumer> = {
  title: "Connection",
  sort: "channel_details.name",
  kind: "name",
  cell: ({ channel_details: { connection_name: name, user_provided_name, client_id, user, number, protocol } }) => (
    <>
      <ClientLink name={name} given={user_provided_name ?? client_id} user={user} />
      <small>
        {user}, {protocol === "stream" ? "stream protocol" : protocolLabel(protocol) || `channel ${number}`}
      </small>
    </>
  ),
};

// A consumer that stands by has no place in its stream yet.
const LAG_COLUMN = numberColumn<Consumer>("Lag", "offset_lag", (row) =>
  row.activity_status === "waiting" ? undefined : row.offset_lag,
);

const POSITION_COLUMNS: Column<Consumer>[] = [
  numberColumn("Consumed", "consumed", (row) => row.consumed, { minor: true }),
  { title: "Offset", kind: "number", cell: ({ offset, consumed }) => (offset || consumed ? count(offset) : ABSENT) },
  LAG_COLUMN,
];

function hasAcknowledgements({ channel_details: { protocol } }: Consumer): boolean {
  return protocol !== "stream";
}

/** The others have credit. */
function hasPrefetch({ channel_details: { protocol } }: Consumer): boolean {
  return protocol !== "AMQP 1-0" && protocol !== "stream";
}

const CLIENT_COLUMNS: Column<Consumer>[] = [
  {
    title: "State",
    sort: "activity_status",
    cell: (row) => (
      <>
        <Badge tone={row.activity_status === "waiting" ? "neutral" : "good"}>{ACTIVITIES[row.activity_status]}</Badge>{" "}
        <Badges labels={[hasAcknowledgements(row) && !row.ack_required && "auto-ack", row.exclusive && "exclusive"]} />
      </>
    ),
  },
  {
    title: "Prefetch",
    sort: "prefetch_count",
    kind: "number",
    minor: true,
    cell: (row) => (row.prefetch_count ? count(row.prefetch_count) : hasPrefetch(row) ? "unlimited" : ABSENT),
  },
  actionsColumn(({ channel_details: { connection_name: name, user } }) => ({
    Disconnect: mayClose(user) && (() => confirmClosing(name)),
  })),
];

function identify(consumer: Consumer): unknown {
  return [consumer.channel_details.name, consumer.consumer_tag];
}

export function QueueConsumers({ consumers, isStream }: { consumers: Consumer[]; isStream: boolean }): VNode {
  const rest = consumers.length > SHOWN_FOR_A_QUEUE && (
    <a href={href("consumers", { sort: "queue.name" })}>
      {isStream ? `The ${SHOWN_FOR_A_QUEUE} furthest behind` : `The first ${SHOWN_FOR_A_QUEUE}`} of{" "}
      {count(consumers.length)}
    </a>
  );
  const byLag = [...consumers].sort((a, b) => (b.offset_lag ?? 0) - (a.offset_lag ?? 0));
  // Sorting by a figure that keeps changing would have a short list jump about for no gain.
  const rows = rest ? byLag.slice(0, SHOWN_FOR_A_QUEUE) : consumers;
  return (
    <Card title="Consumers" actions={rest}>
      {rows.length > 0 ? (
        <Table
          label="consumers"
          columns={[TAG_COLUMN, CONNECTION_COLUMN, ...(isStream ? POSITION_COLUMNS : []), ...CLIENT_COLUMNS]}
          rows={rows}
          identify={identify}
        />
      ) : (
        <Empty icon="consumer" title="No consumers">
          {isStream
            ? "An application may start to read at any offset or time."
            : "Messages wait here until an application consumes from this queue."}
        </Empty>
      )}
    </Card>
  );
}

export function ConnectionConsumers({ name }: { name: string }): VNode | null {
  const reading = useReading<Page<Consumer>>(
    withQuery(path`connections/${name}/consumers`, { paged: true, page: 1, page_size: SHOWN_FOR_A_QUEUE }),
  );
  const { items = [], total_count: total = 0 } = reading.data ?? {};
  const positions = items.some(({ offset }) => offset !== undefined) ? POSITION_COLUMNS : [];
  if (total === 0) return <Unavailable what="its consumers" reading={reading} />;
  return (
    <Card title="Consumers" actions={items.length < total && `The first ${items.length} of ${count(total)}`}>
      <Table
        label="consumers"
        columns={[TAG_COLUMN, ...QUEUE_COLUMNS, ...positions, ...CLIENT_COLUMNS]}
        rows={items}
        identify={identify}
      />
    </Card>
  );
}

export function ConsumersPage(): VNode {
  return (
    <>
      <Heading title="Consumers" about="Who is subscribed to each queue" />
      <PagedList
        noun="consumers"
        icon="consumer"
        searches="tag"
        target={listPath("consumers", useScope())}
        scoped
        columns={[TAG_COLUMN, ...QUEUE_COLUMNS, CONNECTION_COLUMN, { ...LAG_COLUMN, minor: true }, ...CLIENT_COLUMNS]}
        identify={identify}
        advice="A consumer appears when an application subscribes to a queue."
      />
    </>
  );
}
