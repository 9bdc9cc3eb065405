// What the page of a stream has in place of a queue's figures.

import type { VNode } from "preact";
import { queuePath, streamPath } from "../api/paths";
import type { Queue, Tracking } from "../api/types";
import { bytes, count, fieldText, nameText } from "../format";
import { href } from "../state/location";
import { useReading } from "../state/reading";
import { Badge, Card, Empty, Stat, Unavailable } from "../ui/layout";
import { type Column, numberColumn, Table } from "../ui/Table";

const MOST_SHOWN = 50;

function browseFrom(stream: Queue, offset?: number): string {
  return href(`${queuePath(stream)}/messages`, { offset });
}

export function StreamStats({ stream }: { stream: Queue }): VNode {
  return (
    <div class="stats">
      <Stat label="Messages" value={count(stream.messages)} link={browseFrom(stream)} />
      <Stat label="First offset" value={count(stream.first_offset)} link={browseFrom(stream, stream.first_offset)} />
      <Stat label="Next offset" value={count(stream.next_offset)} />
      <Stat label="Size" value={bytes(stream.message_bytes)} />
      <Stat label="Consumers" value={count(stream.consumers)} />
    </div>
  );
}

interface StoredOffset {
  name: string;
  text: string;
  /** The offset after it, since clients store that of the last message that they have handled. */
  resumesAt: number;
}

function storedOffsetOf([name, value]: [string, unknown]): StoredOffset {
  return typeof value === "number"
    ? { name, text: count(value), resumesAt: value + 1 }
    : { name, text: fieldText(value), resumesAt: Number.MAX_VALUE };
}

function columnsOf(stream: Queue): Column<StoredOffset>[] {
  const { first_offset: first = 0, next_offset: next = 0 } = stream;
  return [
    {
      title: "Name",
      kind: "name",
      cell: ({ name, resumesAt }) => (
        <>
          {nameText(name)}{" "}
          {resumesAt < first && <Badge tone="warning">{count(first - resumesAt)} dropped unread</Badge>}
        </>
      ),
    },
    { title: "Offset", kind: "number", cell: ({ text }) => text },
    numberColumn("Behind", "", ({ resumesAt }) => Math.max(0, next - Math.max(first, resumesAt))),
    {
      title: "Messages",
      kind: "actions",
      minor: true,
      cell: ({ resumesAt }) => resumesAt < next && <a href={browseFrom(stream, resumesAt)}>See what is next</a>,
    },
  ];
}

export function StoredOffsets({ stream }: { stream: Queue }): VNode | null {
  const reading = useReading<Tracking>(`${streamPath(stream)}/tracking?type=offset`);
  const { data, error } = reading;
  if (error && [401, 403].includes(error.status)) {
    return (
      <Card title="Stored offsets">
        <Empty icon="consumer" title="Not shown">
          They are for users who may read this stream.
        </Empty>
      </Card>
    );
  }
  if (!data) return <Unavailable what="its stored offsets" reading={reading} />;
  const all = Object.entries(data.offsets).map(storedOffsetOf);
  const rows = all.sort((a, b) => a.resumesAt - b.resumesAt).slice(0, MOST_SHOWN);
  const rest = rows.length < all.length && `The ${rows.length} furthest behind of ${count(all.length)}`;
  return (
    <Card title="Stored offsets" actions={rest}>
      <Unavailable what="its stored offsets" reading={reading} />
      {rows.length > 0 ? (
        <Table label="stored offsets" columns={columnsOf(stream)} rows={rows} identify={({ name }) => name} />
      ) : (
        <Empty icon="consumer" title="No stored offsets">
          A client of the stream protocol can store its place here under a name, to resume from it.
        </Empty>
      )}
    </Card>
  );
}
