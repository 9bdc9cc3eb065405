import type { VNode } from "preact";
import { path } from "../api/paths";
import type { ClientLink, ClientSession, Connection } from "../api/types";
import { count } from "../format";
import { useReading } from "../state/reading";
import { Badge, Card, Empty, Loaded } from "../ui/layout";
import { QueueLink } from "../ui/links";
import { type Column, numberColumn, Table } from "../ui/Table";

const SHOWN_LINKS = 200;

interface Row extends ClientLink {
  vhost: string;
  session: ClientSession;
  sends: boolean;
}

function Address({ row }: { row: Row }): VNode {
  if (row.queue_name) return <QueueLink vhost={row.vhost} name={row.queue_name} />;
  return <>{row.target_address ?? row.source_address ?? "Named by each message"}</>;
}

const COLUMNS: Column<Row>[] = [
  { title: "Link", kind: "name", cell: (row) => row.link_name },
  { title: "Session", kind: "number", minor: true, cell: (row) => row.session.channel_number },
  {
    title: "Client",
    cell: (row) => (
      <>
        {row.sends ? "sends" : "receives"}{" "}
        {!row.sends && row.session.remote_incoming_window === 0 && <Badge tone="warning">window shut</Badge>}
      </>
    ),
  },
  { title: "Address", kind: "name", cell: (row) => <Address row={row} /> },
  numberColumn("Credit", "credit", (row) => row.credit),
  numberColumn("Unsettled", "unsettled", (row) => row.unconfirmed_messages ?? row.unsettled_messages),
  numberColumn("Delivery count", "delivery_count", (row) => row.delivery_count, { minor: true }),
];

function Links({ vhost, sessions }: { vhost: string; sessions: ClientSession[] }): VNode {
  const rows = sessions.flatMap((session) => [
    ...session.incoming_links.map((link) => ({ ...link, vhost, session, sends: true })),
    ...session.outgoing_links.map((link) => ({ ...link, vhost, session, sends: false })),
  ]);
  const shown = rows.length > SHOWN_LINKS ? `The first ${SHOWN_LINKS} of ${count(rows.length)}, in` : "In";
  return (
    <Card
      title="Links"
      actions={`${shown} ${count(sessions.length)} ${sessions.length === 1 ? "session" : "sessions"}`}
    >
      {rows.length > 0 ? (
        <Table
          label="links"
          columns={COLUMNS}
          rows={rows.slice(0, SHOWN_LINKS)}
          identify={(row) => [row.session.channel_number, row.handle]}
        />
      ) : (
        <Empty icon="connection" title="No links">
          The client must attach one before it can send or receive.
        </Empty>
      )}
    </Card>
  );
}

/** What a connection of AMQP 1.0 has in place of channels. */
export function Sessions({ connection: { name, vhost } }: { connection: Connection }): VNode {
  const reading = useReading<ClientSession[]>(path`connections/${name}/sessions`);
  return <Loaded reading={reading}>{(sessions) => <Links vhost={vhost} sessions={sessions} />}</Loaded>;
}
