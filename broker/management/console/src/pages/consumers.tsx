import type { VNode } from "preact";
import { listPath, path, withQuery } from "../api/paths";
import type { Consumer, Page } from "../api/types";
import { count, fieldText } from "../format";
import { href, useScope } from "../state/location";
import { useReading } from "../state/reading";
import { hasRole } from "../state/session";
import { Badge, Badges, Card, Empty, Heading, Unavailable } from "../ui/layout";
import { ConnectionLink, QueueLink } from "../ui/links";
import { PagedList } from "../ui/PagedList";
import { actionsColumn, type Column, Table } from "../ui/Table";
import { confirmClosing, mayClose } from "./closing";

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
  cell: ({ channel_details: { connection_name: name, user_provided_name: given, user, number } }) => (
    <>
      <ClientLink name={name} given={given} user={user} />
      <small>
        {user}, channel {number}
      </small>
    </>
  ),
};

const CLIENT_COLUMNS: Column<Consumer>[] = [
  {
    title: "State",
    sort: "activity_status",
    cell: ({ activity_status: activity, ack_required: acks, exclusive }) => (
      <>
        <Badge tone={activity === "waiting" ? "neutral" : "good"}>{ACTIVITIES[activity]}</Badge>{" "}
        <Badges labels={[!acks && "auto-ack", exclusive && "exclusive"]} />
      </>
    ),
  },
  {
    title: "Prefetch",
    sort: "prefetch_count",
    kind: "number",
    minor: true,
    cell: ({ prefetch_count: prefetch }) => (prefetch ? count(prefetch) : "unlimited"),
  },
  actionsColumn(({ channel_details: { connection_name: name, user } }) => ({
    Disconnect: mayClose(user) && (() => confirmClosing(name)),
  })),
];

function identify(consumer: Consumer): unknown {
  return [consumer.channel_details.name, consumer.consumer_tag];
}

export function QueueConsumers({ consumers }: { consumers: Consumer[] }): VNode {
  const rest = consumers.length > SHOWN_FOR_A_QUEUE && (
    <a href={href("consumers", { sort: "queue.name" })}>
      The first {SHOWN_FOR_A_QUEUE} of {count(consumers.length)}
    </a>
  );
  const rows = consumers.slice(0, SHOWN_FOR_A_QUEUE);
  return (
    <Card title="Consumers" actions={rest}>
      {rows.length > 0 ? (
        <Table
          label="consumers"
          columns={[TAG_COLUMN, CONNECTION_COLUMN, ...CLIENT_COLUMNS]}
          rows={rows}
          identify={identify}
        />
      ) : (
        <Empty icon="consumer" title="No consumers">
          Messages wait here until an application consumes from this queue.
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
  if (total === 0) return <Unavailable what="its consumers" reading={reading} />;
  return (
    <Card title="Consumers" actions={items.length < total && `The first ${items.length} of ${count(total)}`}>
      <Table
        label="consumers"
        columns={[TAG_COLUMN, ...QUEUE_COLUMNS, ...CLIENT_COLUMNS]}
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
        columns={[TAG_COLUMN, ...QUEUE_COLUMNS, CONNECTION_COLUMN, ...CLIENT_COLUMNS]}
        identify={identify}
        advice="A consumer appears when an application subscribes to a queue with basic.consume."
      />
    </>
  );
}
