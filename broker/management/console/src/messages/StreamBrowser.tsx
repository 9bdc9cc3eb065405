import type { VNode } from "preact";
import { reloadAll } from "../api/client";
import { streamPath, withQuery } from "../api/paths";
import type { Resource, StreamPage } from "../api/types";
import { count, dateTime } from "../format";
import { amendQuery, useQuery } from "../state/location";
import { useReading } from "../state/reading";
import { Card, Empty, Loaded, Notice, type Parent } from "../ui/layout";
import { AsOf } from "./Browser";
import { BODY_LIMIT, MessageItem } from "./MessageItem";

const PAGE_SIZE = 20;

/** Where a page begins. With neither member, it has the newest messages. */
interface Start {
  offset?: number;
  timestamp?: number;
}

function showFrom({ offset, timestamp }: Start): void {
  amendQuery({ offset, timestamp });
}

function showNewest(): void {
  showFrom({});
  reloadAll();
}

/** Its child is an input named "start". */
function Seek({ label, startOf, children }: Parent & { label: string; startOf: (text: string) => Start }): VNode {
  return (
    <form
      class="seek"
      onSubmit={(event) => {
        event.preventDefault();
        showFrom(startOf(new FormData(event.currentTarget).get("start") as string));
      }}
    >
      {children}
      <button aria-label={label}>Go</button>
    </form>
  );
}

function Messages({ vhost, page, start }: { vhost: string; page: StreamPage; start: Start }): VNode {
  const { items, first_offset: first, next_offset: next, continue_at: following } = page;
  if (first === next) {
    return (
      <Empty icon="queue" title="No messages">
        The Publish tab sends a test message.
      </Empty>
    );
  }
  const [top] = items;
  if (!top) {
    const asked = start.timestamp === undefined ? `offset ${count(start.offset)}` : dateTime(start.timestamp);
    return (
      <Empty icon="queue" title={`No messages from ${asked} on`}>
        <button class="link" onClick={showNewest}>
          Go to the newest
        </button>
      </Empty>
    );
  }
  // Offsets may have gaps, which only counting from what was asked for gets across.
  const from = Math.min(top.offset, start.offset ?? top.offset);
  return (
    <>
      {from < first && (
        <Notice tone="warning">The stream no longer has the messages before offset {count(first)}.</Notice>
      )}
      <ol aria-label="Messages">
        {items.map((message) => (
          <MessageItem key={message.offset} vhost={vhost} message={message} number={message.offset} />
        ))}
      </ol>
      <footer class="pager">
        <span>{`Offsets ${count(top.offset)}–${count(following - 1)} of ${count(first)}–${count(next - 1)}`}</span>
        <div class="actions">
          <button disabled={from <= first} onClick={() => showFrom({ offset: first })}>
            Oldest
          </button>
          <button disabled={from <= first} onClick={() => showFrom({ offset: Math.max(first, from - PAGE_SIZE) })}>
            Older
          </button>
          <button disabled={following >= next} onClick={() => showFrom({ offset: following })}>
            Newer
          </button>
          <button onClick={showNewest}>Newest</button>
        </div>
      </footer>
    </>
  );
}

/** A page of a stream, from the offset or the time in the URL. It holds still, so that it can be read. */
export function StreamBrowser({ stream }: { stream: Resource }): VNode {
  const { offset, timestamp } = useQuery();
  const query = { offset, timestamp, count: PAGE_SIZE, truncate: BODY_LIMIT };
  const reading = useReading<StreamPage>(withQuery(`${streamPath(stream)}/messages`, query), { once: true });
  const { data, error, at } = reading;
  const start = { offset: offset ? Number(offset) : undefined, timestamp: timestamp ? Number(timestamp) : undefined };
  return (
    <Card>
      <div class="toolbar">
        <Seek label="Go to the offset" startOf={(text) => ({ offset: Number(text) })}>
          <input class="jump" name="start" type="number" min={0} required aria-label="Offset" placeholder="Offset" />
        </Seek>
        <Seek label="Go to the time" startOf={(text) => ({ timestamp: Math.max(0, new Date(text).getTime()) })}>
          <input name="start" type="datetime-local" step={1} max="9999-12-31T23:59:59" required aria-label="Time" />
        </Seek>
        <div class="actions">
          {at && <AsOf time={at} />}
          <button onClick={reloadAll}>Refresh</button>
        </div>
      </div>
      {data && error && <Notice tone="bad">{error.message}</Notice>}
      <Loaded reading={reading.pending && data?.items.length === 0 ? {} : reading}>
        {(page) => <Messages vhost={stream.vhost} page={page} start={start} />}
      </Loaded>
    </Card>
  );
}
