import type { VNode } from "preact";
import { reloadAll } from "../api/client";
import { parseJson } from "../api/json";
import { exchangePath, exchangeSegment, listPath, type Query } from "../api/paths";
import type { Explanation, Resource, Table } from "../api/types";
import { fieldText, plural } from "../format";
import { go, useQuery } from "../state/location";
import { useReading } from "../state/reading";
import { type Entries, Form, TextField } from "../ui/forms";
import { Card, Empty, Heading, Loaded, Notice } from "../ui/layout";
import { NameField, useVhostChoice } from "../ui/pickers";
import { readTable, TableField } from "../ui/TableField";
import { RouteGraph } from "./RouteGraph";

const OUTCOMES = {
  routed: { tone: "good", label: "Routed" },
  delayed: { tone: "good", label: "Delayed" },
  dropped: { tone: "warning", label: "Dropped" },
  refused: { tone: "bad", label: "Refused" },
} as const;

/** The properties that a consistent-hash exchange's `hash-property` can name, with their labels. */
const HASHED = { message_id: "Message id", correlation_id: "Correlation id", timestamp: "Timestamp" };

/** The parameters of the view that explains this message's route. */
export function explainQuery(
  { vhost, name }: Resource,
  key: string,
  headers: Table = {},
  properties: Table = {},
): Query {
  const any = Object.keys(headers).length > 0;
  const hashed = Object.keys(HASHED).flatMap((member) =>
    properties[member] === undefined ? [] : [[member, fieldText(properties[member])]],
  );
  return {
    vhost,
    exchange: exchangeSegment(name),
    key,
    headers: any ? JSON.stringify(headers) : undefined,
    ...(Object.fromEntries(hashed) as Query),
  };
}

function hashedIn(pick: (member: string) => string | undefined): Record<string, string | undefined> {
  return Object.fromEntries(Object.keys(HASHED).map((member) => [member, pick(member) || undefined]));
}

/** Undefined if the URL was damaged. */
function parseHeaders(text: string): Table | undefined {
  try {
    const headers = parseJson(text);
    return headers && typeof headers === "object" && !Array.isArray(headers) ? (headers as Table) : undefined;
  } catch {
    return undefined;
  }
}

interface Question {
  exchange: string;
  routingKey: string;
  headers?: Table;
  properties: Record<string, string | undefined>;
}

function QuestionForm({ exchange, routingKey, headers, properties }: Question): VNode {
  const { vhost, field } = useVhostChoice();
  const ask = (entries: Entries): void => {
    const from = { vhost, name: entries.text("exchange") };
    go(
      "explain",
      explainQuery(
        from,
        entries.text("key"),
        readTable(entries, "headers"),
        hashedIn((member) => entries.text(member)),
      ),
    );
    reloadAll();
  };
  return (
    <Form action="Explain" onSubmit={ask}>
      <div class="side-by-side">
        {field}
        <NameField
          label="Exchange"
          name="exchange"
          list={listPath("exchanges", vhost)}
          initial={exchange}
          placeholder="(default)"
        />
        <TextField label="Routing key" name="key" initial={routingKey} />
      </div>
      <div class="side-by-side">
        {Object.entries(HASHED).map(([name, label]) => (
          <TextField key={name} label={label} name={name} initial={properties[name]} placeholder="For hash-property" />
        ))}
      </div>
      <TableField label="Headers" noun="header" name="headers" initial={headers} />
    </Form>
  );
}

function Answer({ vhost, explanation }: { vhost: string; explanation: Explanation }): VNode {
  const { outcome, reason, queues, exchanges, bindings_omitted: omitted } = explanation;
  const remark = omitted > 0 ? `${plural(omitted, "binding")} left out` : "Solid lines are the path that it takes";
  return (
    <>
      <Notice tone={outcome === "delayed" && queues.length === 0 ? "warning" : OUTCOMES[outcome].tone}>
        <strong>{OUTCOMES[outcome].label}:</strong> {reason}
        <ul>{exchanges.map(({ name, note }) => note && !reason.includes(note) && <li key={name}>{note}</li>)}</ul>
      </Notice>
      {exchanges.length > 0 && (
        <Card title="Route" actions={<span class="muted">{remark}</span>}>
          <RouteGraph vhost={vhost} explanation={explanation} />
        </Card>
      )}
    </>
  );
}

export function ExplainPage(): VNode {
  const query = useQuery();
  const { vhost = "", exchange = "", key = "", headers: headersText = "{}" } = query;
  const properties = hashedIn((member) => query[member]);
  const headers = parseHeaders(headersText);
  const asked = vhost !== "" && exchange !== "";
  const reading = useReading<Explanation>(
    asked && headers ? `${exchangePath({ vhost, name: exchange })}/explain` : null,
    {
      once: true,
      body: JSON.stringify({ routing_key: key, properties: { ...properties, headers } }),
    },
  );
  const answer = (): VNode => {
    if (!headers) return <Notice tone="bad">The headers in this address are not a JSON object.</Notice>;
    if (!asked) {
      return (
        <Empty icon="route" title="Where would a message go?">
          Give an exchange and a routing key. The broker’s own router works out the path, and nothing is published.
        </Empty>
      );
    }
    if (reading.pending) return <p class="loading">Loading…</p>;
    if (reading.error?.status === 404) {
      return (
        <Notice tone="bad">
          <strong>Refused:</strong> you can see no exchange {exchange} in {vhost}. Publishing to one that does not exist
          closes the channel.
        </Notice>
      );
    }
    if (reading.error) return <Notice tone="bad">{reading.error.message}</Notice>;
    return <Loaded reading={reading}>{(explanation) => <Answer vhost={vhost} explanation={explanation} />}</Loaded>;
  };
  return (
    <>
      <Heading title="Explain a route" about="See which queues a message would reach, or why it would be dropped" />
      <Card>
        <div class="question">
          <QuestionForm
            key={[vhost, exchange, key, headersText, JSON.stringify(properties)].join("\n")}
            exchange={exchange}
            routingKey={key}
            headers={headers}
            properties={properties}
          />
        </div>
      </Card>
      {answer()}
    </>
  );
}
