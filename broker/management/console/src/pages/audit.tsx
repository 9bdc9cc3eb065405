import type { VNode } from "preact";
import type { Act } from "../api/types";
import { dateTime } from "../format";
import { Badge, Heading } from "../ui/layout";
import { PagedList } from "../ui/PagedList";
import type { Column } from "../ui/Table";

const COLUMNS: Column<Act>[] = [
  {
    title: "What",
    kind: "name",
    cell: ({ action, name, vhost, outcome }) => (
      <>
        {action} {outcome !== "done" && <Badge tone="warning">{outcome}</Badge>}
        <small>{[name, vhost && `in ${vhost}`].filter(Boolean).join(" ")}</small>
      </>
    ),
  },
  {
    title: "Who",
    sort: "user",
    kind: "name",
    cell: ({ user, from, via, node }) => (
      <>
        {user}
        <small>{via === "local" ? `on ${node}` : `from ${from}, by ${via.toUpperCase()}`}</small>
      </>
    ),
  },
  { title: "When", sort: "time", cell: ({ time }) => dateTime(time) },
  { title: "Detail", minor: true, cell: ({ detail }) => <span class="fields">{detail}</span> },
];

export function AuditPage(): VNode {
  return (
    <>
      <Heading
        title="Audit trail"
        about="The last changes that users have made. Each node’s log has them all, and the refusals."
      />
      <PagedList
        noun="changes"
        icon="file"
        searches="action, user or name"
        target="audit"
        columns={COLUMNS}
        identify={({ number }) => number}
        advice="A change to a user, a policy, a queue or anything else will appear here."
      />
    </>
  );
}
