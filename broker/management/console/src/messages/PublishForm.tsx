import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { change } from "../api/client";
import { exchangePath } from "../api/paths";
import type { PublishReport, Resource } from "../api/types";
import { clockTime } from "../format";
import { explainQuery } from "../routing/ExplainPage";
import { href } from "../state/location";
import { CheckField, type Entries, Form, SelectField, TextArea, TextField } from "../ui/forms";
import { Card, Notice } from "../ui/layout";
import { type Preset, readTable, TableField } from "../ui/TableField";

const PROPERTIES: Preset[] = [
  { label: "Content type", key: "content_type", type: "text", example: "application/json" },
  { label: "Message id", key: "message_id", type: "text", example: "id" },
  { label: "Correlation id", key: "correlation_id", type: "text", example: "id" },
  { label: "Reply to", key: "reply_to", type: "text", example: "queue" },
  { label: "Priority", key: "priority", type: "number", example: "0 to 255" },
  { label: "Expiration", key: "expiration", type: "text", example: "milliseconds" },
];

// The broker ignores others, which would hide a slip of the pen.
const KNOWN_PROPERTIES = [
  ...PROPERTIES.map(({ key }) => key),
  "content_encoding",
  "timestamp",
  "type",
  "user_id",
  "app_id",
];

interface Outcome extends PublishReport {
  at: number;
  explanation: string;
}

/** With `fixedKey`, it publishes straight to the queue of that name. */
export function PublishForm({ exchange, fixedKey }: { exchange: Resource; fixedKey?: string }): VNode {
  const [outcome, setOutcome] = useState<Outcome>();
  const publish = async (entries: Entries): Promise<void> => {
    setOutcome(undefined);
    const key = fixedKey ?? entries.text("routing_key");
    const headers = readTable(entries, "headers");
    const properties = readTable(entries, "properties");
    const unknown = Object.keys(properties).find((name) => !KNOWN_PROPERTIES.includes(name));
    if (unknown) throw new Error(`“${unknown}” is not a property. These are: ${KNOWN_PROPERTIES.join(", ")}.`);
    const report = await change<PublishReport>("POST", `${exchangePath(exchange)}/publish?report=true`, {
      routing_key: key,
      payload: entries.text("payload"),
      payload_encoding: entries.text("encoding") === "base64" ? "base64" : "string",
      properties: {
        ...properties,
        delivery_mode: entries.checked("persistent") ? 2 : 1,
        headers: Object.keys(headers).length > 0 ? headers : undefined,
      },
    });
    setOutcome({ ...report, at: Date.now(), explanation: href("explain", explainQuery(exchange, key, headers)) });
  };
  return (
    <div class="narrow">
      <Card title="Publish a test message">
        <Form action="Publish" onSubmit={publish}>
          {fixedKey === undefined && <TextField label="Routing key" name="routing_key" />}
          <TextArea label="Body" name="payload" placeholder='{"hello": "world"}' />
          <SelectField label="Written as" name="encoding" options={["text", "base64"]} />
          <TableField label="Headers" noun="header" name="headers" />
          <TableField label="Properties" noun="property" name="properties" presets={PROPERTIES} />
          <CheckField label="Persistent" name="persistent" hint="Sets delivery_mode to 2" initial />
          {outcome && (
            <Notice tone={outcome.queued ? "good" : "warning"}>
              {outcome.queued
                ? `Published and confirmed at ${clockTime(outcome.at)}.`
                : `Sent at ${clockTime(outcome.at)}, but ${outcome.reason}.`}{" "}
              <a href={outcome.explanation}>{outcome.queued ? "See its route" : "See why"}</a>
            </Notice>
          )}
        </Form>
      </Card>
    </div>
  );
}
