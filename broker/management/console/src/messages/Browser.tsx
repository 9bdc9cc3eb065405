import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { reloadAll } from "../api/client";
import { exchangePath, queuePath, withQuery } from "../api/paths";
import type { MessagePage, MessageState, Resource } from "../api/types";
import { clockTime, count } from "../format";
import { amendQuery, useQuery } from "../state/location";
import { useReading } from "../state/reading";
import { openDialog } from "../ui/dialogs";
import { Card, Empty, Loaded, Notice } from "../ui/layout";
import { Pager } from "../ui/PagedList";
import { confirmJob, type Selection } from "./JobDialog";
import { LoadDialog } from "./LoadDialog";
import { BODY_LIMIT, MessageItem } from "./MessageItem";

const PAGE_SIZE = 20;
const MOST_SELECTED = 500;

const STATES: Record<MessageState, { label: string; advice: string }> = {
  ready: { label: "Ready", advice: "Nothing is waiting for a consumer. The Publish tab sends a test message." },
  unacknowledged: { label: "Unacknowledged", advice: "Messages appear here while a consumer holds them." },
  delayed: { label: "Delayed", advice: "Messages appear here while they wait for a delay or a retry." },
};

function showFrom(offset: number): void {
  amendQuery({ offset: offset > 0 ? offset : undefined });
}

export function AsOf({ time }: { time: number }): VNode {
  return (
    <span class="muted">
      As of {clockTime(time)}
      <span class="minor">. Looking changes nothing.</span>
    </span>
  );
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

/** Each is for the selected messages, or for all while none is selected. */
function Actions({ queue, selection, anyDead }: { queue: Resource; selection: Selection; anyDead: boolean }): VNode {
  const some = selection.ids.length;
  const which = some > 0 ? `${some} selected` : "all";
  return (
    <div class="actions">
      <button class="dangerous" disabled={some === 0} onClick={() => confirmJob(queue, "deleted", selection)}>
        Delete {some || ""} selected
      </button>
      <button onClick={() => confirmJob(queue, "saved", selection)}>Save {which}</button>
      <button onClick={() => confirmJob(queue, "copied", selection)}>Copy {which}</button>
      <button onClick={() => confirmJob(queue, "moved", selection)}>Move {which}</button>
      {anyDead && (
        <button class="primary" onClick={() => confirmJob(queue, "replayed", selection)}>
          Replay {which}
        </button>
      )}
    </div>
  );
}

function Messages({ holder, page, selectable }: { holder: Resource; page: MessagePage; selectable: boolean }): VNode {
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
  const shown = items.map(({ id }) => id);
  const select = (ids: string[], chosen: boolean): void => {
    const others = ticked.filter((id) => !ids.includes(id));
    setTicked(chosen ? [...others, ...ids].slice(0, MOST_SELECTED) : others);
  };
  const selectionOf = (id: string): { selected: boolean; toggle: () => void } => ({
    selected: ticked.includes(id),
    toggle: () => select([id], !ticked.includes(id)),
  });
  return (
    <>
      {selectable && (
        <div class="toolbar replay-bar">
          <label class="check">
            <input
              type="checkbox"
              checked={shown.every((id) => ticked.includes(id))}
              onChange={(event) => select(shown, event.currentTarget.checked)}
            />
            Select those shown
          </label>
          <Actions
            queue={holder}
            selection={{ queueId: page.queue_id, ids: ticked, clear: () => setTicked([]) }}
            anyDead={items.some((message) => message.dead_letter)}
          />
        </div>
      )}
      <ol aria-label="Messages">
        {items.map((message) => (
          <MessageItem
            key={message.id}
            vhost={holder.vhost}
            message={message}
            number={message.position + 1}
            selection={selectable ? selectionOf(message.id) : undefined}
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
          {at && <AsOf time={at} />}
          {isQueue && <button onClick={() => openDialog(<LoadDialog queue={holder} />)}>Load…</button>}
          <button onClick={reloadAll}>Refresh</button>
        </div>
      </div>
      {data && error && <Notice tone="bad">{error.message}</Notice>}
      <Loaded reading={reading}>
        {(page) => (
          <Messages key={page.queue_id} holder={holder} page={page} selectable={isQueue && page.state === "ready"} />
        )}
      </Loaded>
    </Card>
  );
}
