import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { declare, read } from "../api/client";
import { listPath, queuePath } from "../api/paths";
import type { Queue } from "../api/types";
import { ABSENT, plural } from "../format";
import { go, useScope } from "../state/location";
import type { Prospect } from "../ui/agreement";
import { FormDialog, openDialog } from "../ui/dialogs";
import { CheckField, type Entries, SelectField, TextField } from "../ui/forms";
import { AddButton, Badge, Badges, Heading } from "../ui/layout";
import { QueueLink } from "../ui/links";
import { PagedList } from "../ui/PagedList";
import { useVhostChoice } from "../ui/pickers";
import { confirmRemoval } from "../ui/removal";
import { actionsColumn, type Column, numberColumn, rateColumn, VHOST_COLUMN } from "../ui/Table";
import { readTable, TableField } from "../ui/TableField";
import { QUEUE_ARGUMENTS, STREAM_ARGUMENTS } from "./presets";

function AddQueue(): VNode {
  const { vhost, field } = useVhostChoice();
  const [type, setType] = useState("queue");
  const isStream = type === "stream";
  const add = async (entries: Entries): Promise<string> => {
    const name = entries.text("name");
    await declare(queuePath({ vhost, name }), {
      durable: isStream || entries.checked("durable"),
      auto_delete: entries.checked("auto_delete"),
      arguments: { ...readTable(entries, "arguments"), ...(isStream && { "x-queue-type": type }) },
    });
    go(queuePath({ vhost, name }));
    return `Added ${type} ${name}.`;
  };
  return (
    <FormDialog title="Add a queue" action={`Add ${type}`} onSubmit={add}>
      <TextField label="Name" name="name" required />
      {field}
      <SelectField
        label="Type"
        name="type"
        options={["queue", "stream"]}
        initial={type}
        hint={
          isStream
            ? "Reading removes nothing. Without a max age or max bytes, it grows until the disk is full."
            : undefined
        }
        onChange={setType}
      />
      {!isStream && (
        <>
          <CheckField label="Durable" name="durable" hint="Replicated, and kept through restarts" initial />
          <CheckField label="Auto-delete" name="auto_delete" hint="Deleted when its last consumer leaves" />
        </>
      )}
      <TableField
        label="Arguments"
        noun="argument"
        name="arguments"
        presets={isStream ? STREAM_ARGUMENTS : QUEUE_ARGUMENTS}
      />
    </FormDialog>
  );
}

function nounOf({ type }: Queue): string {
  return type === "stream" ? "stream" : "queue";
}

export function confirmQueueDeletion(queue: Queue, onDone?: () => void): void {
  const look = async (): Promise<Prospect> => {
    const { data, revision } = await read<Queue>(queuePath(queue));
    const messages = data.messages === undefined ? undefined : data.messages + (data.messages_delayed ?? 0);
    const contents = messages === undefined ? "messages (which cannot be counted now)" : plural(messages, "message");
    const offsets = queue.type === "stream" ? ", its stored offsets" : "";
    const letters = data.messages_dlx
      ? ` Of its ${plural(data.messages_dlx, "undelivered dead letter")}, those without a route go too.`
      : "";
    return {
      consequence: `It goes from ${queue.vhost} with its ${contents}${offsets} and its bindings, and its consumers are cancelled.${letters} This cannot be undone.`,
      messages,
      revision,
    };
  };
  confirmRemoval({ what: `${nounOf(queue)} ${queue.name}`, look, target: queuePath(queue), onDone });
}

export function QueueState({ queue: { state } }: { queue: Queue }): VNode {
  return <Badge tone={state === "running" ? "good" : "bad"}>{state === "minority" ? "no leader" : state}</Badge>;
}

function Features({ queue }: { queue: Queue }): VNode {
  const has = (key: string): boolean => `x-${key}` in queue.arguments || key in queue.effective_policy_definition;
  return (
    <Badges
      labels={[
        !queue.durable && "transient",
        queue.exclusive && "exclusive",
        queue.auto_delete && "auto-delete",
        has("dead-letter-exchange") && "DLX",
        has("message-ttl") && "TTL",
        (has("max-length") || has("max-length-bytes") || has("max-age")) && "limit",
        has("max-priority") && "priority",
      ]}
    />
  );
}

// The broker does not count the deliveries of a stream.
const OUT_COLUMN = rateColumn("Out", "deliver_get_details");

const COLUMNS: Column<Queue>[] = [
  {
    title: "Name",
    sort: "name",
    kind: "name",
    cell: (queue) => (
      <>
        <QueueLink {...queue} /> {queue.type === "stream" && <Badge>stream</Badge>}{" "}
        {queue.state !== "running" && <QueueState queue={queue} />}
      </>
    ),
  },
  VHOST_COLUMN,
  { title: "Features", minor: true, cell: (queue) => <Features queue={queue} /> },
  numberColumn("Ready", "messages_ready", (queue) => queue.messages_ready),
  numberColumn("Unacked", "messages_unacknowledged", (queue) => queue.messages_unacknowledged),
  numberColumn("Delayed", "messages_delayed", (queue) => queue.messages_delayed, { minor: true }),
  numberColumn("Consumers", "consumers", (queue) => queue.consumers, { minor: true }),
  rateColumn("In", "publish_details"),
  {
    ...OUT_COLUMN,
    cell: (queue) => (queue.type === "stream" ? <span class="muted">{ABSENT}</span> : OUT_COLUMN.cell(queue)),
  },
  {
    ...actionsColumn((queue: Queue) => ({ Delete: !queue.exclusive && (() => confirmQueueDeletion(queue)) })),
    minor: true,
  },
];

export function QueuesPage(): VNode {
  return (
    <>
      <Heading title="Queues" about="Where messages wait for consumers">
        <AddButton onClick={() => openDialog(<AddQueue />)}>Add queue</AddButton>
      </Heading>
      <PagedList
        noun="queues"
        icon="queue"
        target={listPath("queues", useScope())}
        scoped
        columns={COLUMNS}
        identify={(queue) => [queue.vhost, queue.name]}
        advice="Applications usually declare their own. To try things out, choose “Add queue”, then publish a message to it."
      />
    </>
  );
}
