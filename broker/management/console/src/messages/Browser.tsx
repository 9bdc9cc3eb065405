import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { reloadAll } from "../api/client";
import { exchangePath, queuePath, withQuery } from "../api/paths";
import type { MessagePage, MessageState, Resource } from "../api/types";
import { clockTime, count } from "../format";
import { amendQuery, useQuery } from "../state/location";
import { useReading } from "../state/reading";
import { Card, Empty, Loaded, Notice } from "../ui/layout";
import { Pager } from "../ui/PagedList";
import { BODY_LIMIT, deathsOf, MessageItem } from "./MessageItem";
import { confirmReplay } from "./ReplayDialog";

const PAGE_SIZE = 20;

const STATES: Record<MessageState, { label: string; advice: string }> = {
  ready: { label: "Ready", advice: "Nothing is waiting for a consumer. The Publish tab sends a test message." },
  unacknowledged: { label: "Unacknowledged", advice: "Messages appear here while a consumer holds them." },
  delayed: { label: "Delayed", advice: "Messages appear here while they wait for a delay or a retry." },
};

function showFrom(offset: number): void {
  amendQuery({ offset: offset > 0 ? offset : undefined });
}

function Jump({ total }: { total: number }): VNode {
  return (
    <form
      onSubmit={(event) => {
        event.preventDefault();
        showFrom(Number(new FormData(event.currentTarget).get("position")) - 1);
      }}
    >
      <input
        class="jump"
        name="position"
        type="number"
        min={1}
        max={total}
        required
        aria-label="Go to message"
        placeholder="Go to…"
      />
    </form>
  );
}

function Messages({ holder, page, replayable }: { holder: Resource; page: MessagePage; replayable: boolean }): VNode {
  const [ticked, setTicked] = useState<string[]>([]);
  const { items, offset, total, state } = page;
  if (total === 0) {
    return (
      <Empty icon="queue" title={`No ${state} messages`}>
        {STATES[state].advice}
      </Empty>
    );
  }
  if (items.length === 0) {
    return (
      <Empty icon="queue" title={`There are only ${count(total)}`}>
        <button class="link" onClick={() => showFrom(0)}>
          Go to the first
        </button>
      </Empty>
    );
  }
  const dead = replayable ? items.filter((message) => deathsOf(message).length > 0).map(({ id }) => id) : [];
  const selected = dead.filter((id) => ticked.includes(id));
  const selectionOf = (id: string): { selected: boolean; toggle: () => void } => ({
    selected: selected.includes(id),
    toggle: () => setTicked(selected.includes(id) ? selected.filter((other) => other !== id) : [...selected, id]),
  });
  return (
    <>
      {dead.length > 0 && (
        <div class="toolbar replay-bar">
          <label class="check">
            <input
              type="checkbox"
              checked={selected.length === dead.length}
              onChange={(event) => setTicked(event.currentTarget.checked ? dead : [])}
            />
            Select the dead letters shown
          </label>
          <div class="actions">
            <button
              disabled={selected.length === 0}
              onClick={() => confirmReplay(holder, { queueId: page.queue_id, ids: selected })}
            >
              Replay {selected.length || ""} selected
            </button>
            <button class="primary" onClick={() => confirmReplay(holder)}>
              Replay all
            </button>
          </div>
        </div>
      )}
      <ol aria-label="Messages">
        {items.map((message) => (
          <MessageItem
            key={message.id}
            vhost={holder.vhost}
            message={message}
            selection={dead.length > 0 ? selectionOf(message.id) : undefined}
          />
        ))}
      </ol>
      <Pager
        first={offset}
        shown={items.length}
        total={total}
        onPrevious={() => showFrom(offset - PAGE_SIZE)}
        onNext={() => showFrom(offset + items.length)}
      >
        <Jump total={total} />
      </Pager>
    </>
  );
}

/** A snapshot of the messages of a queue or a delayed exchange. It holds still, so that it can be read. */
export function Browser({ holder, kind }: { holder: Resource; kind: "queue" | "exchange" }): VNode {
  const { state = "ready", offset } = useQuery();
  const isQueue = kind === "queue";
  const query = { state: isQueue ? state : undefined, offset, count: PAGE_SIZE, truncate: BODY_LIMIT };
  const base = isQueue ? queuePath(holder) : exchangePath(holder);
  const reading = useReading<MessagePage>(withQuery(`${base}/messages`, query), { once: true });
  const { data, error, at } = reading;
  return (
    <Card>
      <div class="toolbar">
        {isQueue && (
          <div class="segments" role="group" aria-label="State">
            {Object.entries(STATES).map(([option, { label }]) => (
              <button
                key={option}
                aria-pressed={option === state}
                onClick={() => amendQuery({ state: option, offset: undefined })}
              >
                {label} <span class="muted">{data && count(data.counts[option as MessageState])}</span>
              </button>
            ))}
          </div>
        )}
        <div class="actions">
          {at && (
            <span class="muted">
              As of {clockTime(at)}
              <span class="minor">. Looking changes nothing.</span>
            </span>
          )}
          <button onClick={reloadAll}>Refresh</button>
        </div>
      </div>
      {data && error && <Notice tone="bad">{error.message}</Notice>}
      <Loaded reading={reading}>
        {(page) => (
          <Messages key={page.queue_id} holder={holder} page={page} replayable={isQueue && page.state === "ready"} />
        )}
      </Loaded>
    </Card>
  );
}
