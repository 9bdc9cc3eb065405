import type { VNode } from "preact";
import { listPath } from "../api/paths";
import type { Consumer } from "../api/types";
import { count } from "../format";
import { href, useScope } from "../state/location";
import { hasRole } from "../state/session";
import { Badge, Badges, Card, Empty, Heading } from "../ui/layout";
import { ConnectionLink, QueueLink } from "../ui/links";
import { PagedList } from "../ui/PagedList";
import { actionsColumn, type Column, Table } from "../ui/Table";
import { confirmClosing, mayClose } from "./connections";

const SHOWN_FOR_A_QUEUE = 50;
const ACTIVITIES = { up: "active", single_active: "single active", waiting: "standing by" };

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

const CLIENT_COLUMNS: Column<Consumer>[] = [
  {
    title: "Connection",
    sort: "channel_details.name",
    minor: true,
    cell: ({ channel_details: { connection_name: name, user, number } }) => (
      <>
        {hasRole("monitoring") || mayClose(user) ? <ConnectionLink name={name} /> : name}
        <small>
          {user}, channel {number}
        </small>
      </>
    ),
  },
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
        <Table label="consumers" columns={[TAG_COLUMN, ...CLIENT_COLUMNS]} rows={rows} identify={identify} />
      ) : (
        <Empty icon="consumer" title="No consumers">
          Messages wait here until an application consumes from this queue.
        </Empty>
      )}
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
        columns={[TAG_COLUMN, ...QUEUE_COLUMNS, ...CLIENT_COLUMNS]}
        identify={identify}
        advice="A consumer appears when an application subscribes to a queue with basic.consume."
      />
    </>
  );
}
