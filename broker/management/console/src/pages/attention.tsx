import type { VNode } from "preact";
import { listPath, queuePath, withQuery } from "../api/paths";
import type { QueueHealth, TroubledQueue } from "../api/types";
import { count, duration } from "../format";
import { href, useQuery } from "../state/location";
import { type Reading, useReading } from "../state/reading";
import { Badge, Card } from "../ui/layout";
import { QueueLink } from "../ui/links";
import { type Column, Table, VHOST_COLUMN } from "../ui/Table";
import { ClientLink } from "./consumers";

const PROBLEMS = {
  growing_without_consumers: { label: "No consumer", look: "Browse", state: "ready" },
  stuck_unacknowledged: { label: "Stuck", look: "See what is held", state: "unacknowledged" },
  dead_letters_blocked: { label: "Dead letters blocked", look: "Browse", state: "ready" },
  poison_message: { label: "Poison message", look: "See what is held", state: "unacknowledged" },
  consumers_behind: { label: "Consumers behind", look: "Browse", state: "ready" },
  stream_filling_disk: { label: "Filling the disk", look: "Browse", state: undefined },
};

const COLUMNS: Column<TroubledQueue>[] = [
  { title: "Queue", kind: "name", cell: (queue) => <QueueLink {...queue} /> },
  VHOST_COLUMN,
  { title: "Problem", cell: ({ problem }) => <Badge tone="warning">{PROBLEMS[problem].label}</Badge> },
  { title: "Why", minor: true, cell: ({ reason }) => reason },
  {
    title: "Oldest",
    kind: "number",
    minor: true,
    cell: ({ oldest_message_age: age }) => age > 0 && duration(age * 1000),
  },
  {
    title: "Connection",
    kind: "name",
    cell: ({ connection, user_provided_name: given, user = "" }) =>
      connection && <ClientLink name={connection} given={given} user={user} />,
  },
  {
    title: "Messages",
    kind: "actions",
    minor: true,
    cell: (queue) => {
      const { look, state } = PROBLEMS[queue.problem];
      return <a href={href(`${queuePath(queue)}/messages`, { state })}>{look}</a>;
    },
  },
];

/** The worst `limit` queues. The view's parameter `age` says after how many seconds a delivery is stuck. */
export function useQueueHealth(limit: number, vhost = ""): Reading<QueueHealth> {
  return useReading(withQuery(listPath("health/queues", vhost), { count: limit, unacknowledged_age: useQuery().age }));
}

export function TroubledQueues({ health: { items, total } }: { health: QueueHealth }): VNode {
  const partial = items.length < total && (
    <a href={href("health")}>
      The worst {items.length} of {count(total)}
    </a>
  );
  return (
    <Card title="Queues that need attention" actions={partial}>
      <Table label="Queues that need attention" columns={COLUMNS} rows={items} identify={(q) => [q.vhost, q.name]} />
    </Card>
  );
}
