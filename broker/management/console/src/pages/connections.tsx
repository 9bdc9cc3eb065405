import type { VNode } from "preact";
import { path } from "../api/paths";
import type { Channel, Connection, StreamPublisher } from "../api/types";
import { bytes, count, dateTime, duration, fieldText } from "../format";
import { go, useScope } from "../state/location";
import { useReading } from "../state/reading";
import { hasRole } from "../state/session";
import { Badge, Badges, Card, Facts, Fields, Heading, Loaded } from "../ui/layout";
import { ConnectionLink, QueueLink } from "../ui/links";
import { PagedList } from "../ui/PagedList";
import { actionsColumn, type Column, numberColumn, RATE_COLUMNS, VHOST_COLUMN } from "../ui/Table";
import { confirmClosing, mayClose } from "./closing";
import { ConnectionConsumers } from "./consumers";
import { hasChannels, protocolLabel } from "./protocols";
import { Sessions } from "./sessions";

const STATE_TONES = { running: "good", flow: "warning", blocking: "warning", blocked: "bad" } as const;

function titleOf({ name, user_provided_name, client_properties }: Connection): string {
  const given = user_provided_name ?? client_properties.client_id;
  return given ? fieldText(given) : name;
}

function State({ connection: { state } }: { connection: Connection }): VNode {
  return <Badge tone={STATE_TONES[state]}>{state}</Badge>;
}

const BYTE_RATE = { minor: true, format: (value: number | undefined): string => `${bytes(value)}/s` };

const COLUMNS: Column<Connection>[] = [
  {
    title: "Name",
    sort: "user_provided_name",
    kind: "name",
    cell: (connection) => (
      <>
        <ConnectionLink name={connection.name} label={titleOf(connection)} />{" "}
        <Badges labels={[protocolLabel(connection.protocol)]} />
        {titleOf(connection) !== connection.name && <small>{connection.name}</small>}
      </>
    ),
  },
  VHOST_COLUMN,
  { title: "User", sort: "user", cell: ({ user }) => user },
  { title: "Node", sort: "node", minor: true, cell: ({ node }) => node },
  { title: "State", sort: "state", cell: (connection) => <State connection={connection} /> },
  numberColumn("Channels", "channels", (row) => (hasChannels(row.protocol) ? row.channels : undefined), {
    minor: true,
  }),
  numberColumn("Receiving", "recv_oct_details.rate", (row) => row.recv_oct_details?.rate, BYTE_RATE),
  numberColumn("Sending", "send_oct_details.rate", (row) => row.send_oct_details?.rate, BYTE_RATE),
  {
    title: "Age",
    sort: "connected_at",
    kind: "number",
    minor: true,
    cell: (row) => duration(Date.now() - row.connected_at),
  },
  actionsColumn(({ name, user }) => ({ Close: mayClose(user) && (() => confirmClosing(name)) })),
];

export function ConnectionsPage(): VNode {
  const vhost = useScope();
  return (
    <>
      <Heading title="Connections" about={hasRole("monitoring") ? "The clients of every node" : "Your own clients"} />
      <PagedList
        noun="connections"
        icon="connection"
        searches="name, client id or address"
        target={vhost ? path`vhosts/${vhost}/connections` : "connections"}
        scoped
        columns={COLUMNS}
        identify={({ name, node }) => [name, node]}
        advice="Point any AMQP client at any node, by default on port 5672, and it will appear here."
      />
    </>
  );
}

const CHANNEL_COLUMNS: Column<Channel>[] = [
  { title: "Channel", sort: "number", kind: "name", cell: ({ number }) => number },
  {
    title: "Mode",
    minor: true,
    cell: (row) => <Badges labels={[row.confirm && "confirms", row.transactional && "transactions"]} />,
  },
  numberColumn("Consumers", "consumer_count", (row) => row.consumer_count),
  numberColumn("Prefetch", "prefetch_count", (row) => row.prefetch_count, { minor: true }),
  numberColumn("Unacked", "messages_unacknowledged", (row) => row.messages_unacknowledged),
  numberColumn("Unconfirmed", "messages_unconfirmed", (row) => row.messages_unconfirmed, { minor: true }),
  numberColumn("Published", "message_stats.publish", (row) => row.message_stats.publish, { minor: true }),
  numberColumn("Delivered", "message_stats.deliver_get", (row) => row.message_stats.deliver_get, { minor: true }),
  ...RATE_COLUMNS,
];

function Channels({ connection }: { connection: Connection }): VNode {
  return (
    <>
      <h2>Channels</h2>
      <PagedList
        noun="channels"
        searches={false}
        icon="connection"
        target={path`connections/${connection.name}/channels`}
        columns={CHANNEL_COLUMNS}
        identify={({ number }) => number}
        advice="The client must open one before it can publish or consume."
      />
    </>
  );
}

const PUBLISHER_COLUMNS: Column<StreamPublisher>[] = [
  { title: "Publisher", sort: "publisher_id", cell: (row) => row.publisher_id },
  { title: "Stream", sort: "queue.name", kind: "name", cell: ({ queue }) => <QueueLink {...queue} /> },
  { title: "Name", sort: "reference", kind: "name", minor: true, cell: ({ reference }) => reference },
  numberColumn("Published", "published", (row) => row.published),
  numberColumn("Confirmed", "confirmed", (row) => row.confirmed, { minor: true }),
  numberColumn("Refused", "errored", (row) => row.errored),
];

function Publishers({ connection: { vhost, name } }: { connection: Connection }): VNode {
  return (
    <>
      <h2>Publishers</h2>
      <PagedList
        noun="publishers"
        searches={false}
        icon="connection"
        target={path`stream/connections/${vhost}/${name}/publishers`}
        columns={PUBLISHER_COLUMNS}
        identify={(row) => row.publisher_id}
        advice="The client must declare one before it can publish to a stream."
      />
    </>
  );
}

function Details({ connection }: { connection: Connection }): VNode {
  const { capabilities, client_id: clientId, ...properties } = connection.client_properties;
  const able = Object.entries(capabilities ?? {}).map(([name, has]) => has === true && name);
  return (
    <>
      <div class="halves">
        <Card title="Connection">
          <Facts
            of={{
              State: <State connection={connection} />,
              User: `${connection.user}, by ${connection.auth_mechanism}`,
              "Virtual host": connection.vhost,
              Node: connection.node,
              Protocol: connection.protocol,
              TLS: connection.ssl_protocol ?? "No",
              Opened: dateTime(connection.connected_at),
              Heartbeat: connection.timeout ? `${count(connection.timeout)} s` : "Off",
              Traffic: `${bytes(connection.recv_oct)} received, ${bytes(connection.send_oct)} sent`,
            }}
          />
        </Card>
        <Card title="Client">
          <Facts
            of={{
              "Client id": clientId !== undefined && fieldText(clientId),
              Container: connection.container_id,
              Properties: <Fields of={properties} none="None" />,
              Capabilities: able.some(Boolean) && <Badges labels={able} />,
            }}
          />
        </Card>
      </div>
      <ConnectionConsumers name={connection.name} />
      {hasChannels(connection.protocol) && <Channels connection={connection} />}
      {connection.protocol === "AMQP 1-0" && <Sessions connection={connection} />}
      {connection.protocol === "stream" && <Publishers connection={connection} />}
    </>
  );
}

export function ConnectionPage({ name }: { name: string }): VNode {
  const reading = useReading<Connection>(path`connections/${name}`);
  const connection = reading.data;
  const title = connection ? titleOf(connection) : name;
  return (
    <>
      <Heading title={title} within={{ title: "Connections", path: "connections" }} about={title !== name && name}>
        {connection && mayClose(connection.user) && (
          <button class="dangerous" onClick={() => confirmClosing(name, () => go("connections"))}>
            Close
          </button>
        )}
      </Heading>
      <Loaded reading={reading}>{(data) => <Details connection={data} />}</Loaded>
    </>
  );
}
