import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Content, Message, StreamMessage, Table } from "../api/types";
import { bytes, count, dateTime, duration, fieldText, plural, recentTime } from "../format";
import { explainQuery } from "../routing/ExplainPage";
import { href } from "../state/location";
import { Icon } from "../ui/Icon";
import { Badge, Facts, Fields } from "../ui/layout";
import { ExchangeLink, QueueLink } from "../ui/links";
import { type BodyView, hexDump, indentJson, preview, viewsOf } from "./body";

export const BODY_LIMIT = 65_536;

/** That of a queue or of a stream. */
type AnyMessage = Content & Partial<Message & StreamMessage>;

interface Death {
  queue: string;
  reason: string;
  count?: unknown;
  time?: unknown;
}

/** The latest first. A publisher may have put anything in the header. */
function deathsOf({ properties }: Content): Death[] {
  const header = properties.headers?.["x-death"];
  const isDeath = (entry: Table | null): boolean =>
    typeof entry?.queue === "string" && typeof entry.reason === "string";
  return Array.isArray(header) ? (header.filter(isDeath) as Death[]) : [];
}

function Body({ message }: { message: Content }): VNode {
  const views = viewsOf(message);
  const [view, setView] = useState<BodyView>(views[0]);
  if (message.payload_bytes === 0) return <p class="muted">The body is empty.</p>;
  const json = (): VNode[] =>
    indentJson(message.payload).map(({ text, kind }, position) => (
      <span key={position} class={kind && `json-${kind}`}>
        {text}
      </span>
    ));
  return (
    <div class="body">
      <div class="actions">
        <div class="segments" role="group" aria-label="Show the body as">
          {views.map((option) => (
            <button key={option} aria-pressed={option === view} onClick={() => setView(option)}>
              {option}
            </button>
          ))}
        </div>
        {message.payload_bytes > BODY_LIMIT && (
          <span class="muted">
            The first {bytes(BODY_LIMIT)} of {bytes(message.payload_bytes)}
          </span>
        )}
      </div>
      <pre class={view === "Hex" ? "" : "wrapped"} tabIndex={0}>
        {view === "JSON" ? json() : view === "Hex" ? hexDump(message) : message.payload}
      </pre>
    </div>
  );
}

function Envelope({ vhost, message }: { vhost: string; message: AnyMessage }): VNode {
  const { headers = {}, ...properties } = message.properties;
  const deaths = deathsOf(message);
  const exchange = { vhost, name: message.exchange };
  const others = Object.entries(headers).filter(([name]) => name !== "x-death" || deaths.length === 0);
  const history = deaths.map(({ queue, reason, count: times, time }, position) => (
    <div key={position}>
      {reason} in <QueueLink vhost={vhost} name={queue} />
      {typeof times === "number" && times > 1 && `, ${count(times)} times`}
      {typeof time === "number" && `, ${dateTime(time * 1000)}`}
    </div>
  ));
  return (
    <Facts
      of={{
        Offset: message.offset,
        Stored: message.timestamp !== undefined && dateTime(message.timestamp),
        Exchange: <ExchangeLink {...exchange} />,
        "Routing key": (
          <>
            <code>{fieldText(message.routing_key)}</code>{" "}
            <a href={href("explain", explainQuery(exchange, message.routing_key, headers, properties))}>Explain</a>
          </>
        ),
        "Published as": message.dead_letter && (
          <>
            <code>{fieldText(message.dead_letter.routing_key)}</code> to{" "}
            <ExchangeLink vhost={vhost} name={message.dead_letter.exchange} />
          </>
        ),
        Deaths: deaths.length > 0 && history,
        "Came back": !!message.delivery_count && plural(message.delivery_count, "time"),
        Due: !!message.due_at && dateTime(message.due_at),
        Expires: !!message.expires_at && dateTime(message.expires_at),
        Properties: <Fields of={properties} none="None" />,
        Headers: <Fields of={Object.fromEntries(others)} none="None" />,
      }}
    />
  );
}

interface MessageItemProps {
  vhost: string;
  message: AnyMessage;
  /** Its place in a queue, or its offset in a stream. */
  number: number;
  /** Absent where messages cannot be selected. */
  selection?: { selected: boolean; toggle: () => void };
}

export function MessageItem({ vhost, message, number, selection }: MessageItemProps): VNode {
  const [open, setOpen] = useState(false);
  const [lastDeath] = deathsOf(message);
  // Nothing dies in a stream, so nothing has come back to one.
  const death = (message.dead_letter !== undefined || message.offset !== undefined) && lastDeath;
  return (
    <li class="message">
      <div class="message-line">
        {selection && (
          <input
            type="checkbox"
            aria-label={`Select message ${count(number)}`}
            checked={selection.selected}
            onChange={selection.toggle}
          />
        )}
        <button aria-expanded={open} onClick={() => setOpen(!open)}>
          <Icon name="expand" />
          <span class="position">{count(number)}</span>
          <span class="key minor">{(message.dead_letter ?? message).routing_key}</span>
          <span class="preview">{preview(message)}</span>
          {death && (
            <Badge tone="warning">
              {death.reason}
              <span class="minor"> in {death.queue}</span>
            </Badge>
          )}
          {lastDeath && !death && <Badge>came back</Badge>}
          {message.redelivered && <Badge>redelivered</Badge>}
          {!!message.due_at && <Badge>due in {duration(message.due_at - Date.now())}</Badge>}
          {message.timestamp !== undefined && <span class="time minor">{recentTime(message.timestamp)}</span>}
          <span class="size minor">{bytes(message.payload_bytes)}</span>
        </button>
      </div>
      {open && (
        <div class="message-details">
          <Body message={message} />
          <Envelope vhost={vhost} message={message} />
        </div>
      )}
    </li>
  );
}
