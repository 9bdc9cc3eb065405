import type { VNode } from "preact";
import { read } from "../api/client";
import { queuePath, withQuery } from "../api/paths";
import type { Queue, Resource } from "../api/types";
import { ABSENT, bytes, count, duration, plural } from "../format";
import { Browser } from "../messages/Browser";
import { PublishForm } from "../messages/PublishForm";
import { StreamBrowser } from "../messages/StreamBrowser";
import { go, href } from "../state/location";
import { useReading } from "../state/reading";
import type { Prospect } from "../ui/agreement";
import { DEPTH_QUERY, WatchedCharts } from "../ui/FlowCharts";
import { Badge, Card, Facts, Fields, Heading, Loaded, Notice, Stat, Tabs } from "../ui/layout";
import { confirmRemoval } from "../ui/removal";
import { AddBindingButton, BindingList } from "./bindings";
import { QueueConsumers } from "./consumers";
import { confirmQueueDeletion, QueueState } from "./queues";
import { StoredOffsets, StreamStats } from "./streams";

const TABS = { "": "Summary", messages: "Messages", bindings: "Bindings", publish: "Publish" };

function confirmPurge(queue: Queue): void {
  const look = async (): Promise<Prospect> => {
    const { data, revision } = await read<Queue>(queuePath(queue));
    const { messages_ready: ready, messages_delayed: delayed = 0 } = data;
    if (ready === undefined) throw new Error("No node that holds this queue answers.");
    const contents = plural(ready, "ready message") + (delayed > 0 ? ` and ${plural(delayed, "delayed one")}` : "");
    return {
      consequence: `This discards its ${contents}, without dead-lettering. Those that consumers hold stay. It cannot be undone.`,
      messages: ready + delayed,
      revision,
    };
  };
  confirmRemoval({ verb: "Purge", what: `queue ${queue.name}`, look, target: `${queuePath(queue)}/contents` });
}

function Replicas({ queue: { members, online = [], leader, node } }: { queue: Queue }): VNode {
  if (!members) return <>Only on {node ?? "a node that is down"}</>;
  return (
    <span class="badges">
      {members.map((member) => (
        <Badge key={member} tone={online.includes(member) ? "neutral" : "bad"}>
          {member}
          {member === leader && " · leader"}
          {!online.includes(member) && " · down"}
        </Badge>
      ))}
    </span>
  );
}

function QueueStats({ queue }: { queue: Queue }): VNode {
  const browse = (state: string): string => href(`${queuePath(queue)}/messages`, { state });
  return (
    <div class="stats">
      <Stat label="Ready" value={count(queue.messages_ready)} link={browse("ready")} />
      <Stat label="Unacknowledged" value={count(queue.messages_unacknowledged)} link={browse("unacknowledged")} />
      <Stat label="Delayed" value={count(queue.messages_delayed)} link={browse("delayed")} />
      <Stat label="Oldest" value={queue.messages_ready ? duration((queue.oldest_message_age ?? 0) * 1000) : ABSENT} />
      <Stat label="Size" value={bytes(queue.message_bytes)} />
      <Stat label="Consumers" value={count(queue.consumers)} />
    </div>
  );
}

function Summary({ queue }: { queue: Queue }): VNode {
  const isStream = queue.type === "stream";
  const policyLink = (list: string, name: string | null): VNode | null =>
    name ? <a href={href(list, { vhost: queue.vhost, search: name })}>{name}</a> : null;
  const effective = queue.effective_policy_definition;
  return (
    <>
      {queue.state === "down" && (
        <Notice tone="bad">No node that holds this queue answers, so its messages and consumers are unknown.</Notice>
      )}
      {!!queue.messages_dlx && (
        <Notice tone="warning">{plural(queue.messages_dlx, "dead letter")} not yet taken by the target.</Notice>
      )}
      {isStream ? <StreamStats stream={queue} /> : <QueueStats queue={queue} />}
      <WatchedCharts depths={queue} traffic={queue.message_stats} isStream={isStream} />
      <Card title="Settings">
        <Facts
          of={{
            Type: [
              queue.type,
              queue.durable ? "durable" : "transient",
              queue.exclusive && "exclusive",
              queue.auto_delete && "auto-delete",
            ]
              .filter(Boolean)
              .join(", "),
            Segments: queue.segments,
            Shard: queue.shard,
            Replicas: <Replicas queue={queue} />,
            Arguments: <Fields of={queue.arguments} none="None" />,
            Policy: policyLink("policies", queue.policy),
            "Operator policy": policyLink("policies/operator", queue.operator_policy),
            "From policies": Object.keys(effective).length > 0 && <Fields of={effective} />,
          }}
        />
      </Card>
      {queue.state !== "down" && <QueueConsumers consumers={queue.consumer_details ?? []} isStream={isStream} />}
      {queue.state !== "down" && isStream && <StoredOffsets stream={queue} />}
    </>
  );
}

function Tab({ queue, tab }: { queue: Queue; tab: string }): VNode {
  switch (tab) {
    case "messages":
      return queue.type === "stream" ? <StreamBrowser stream={queue} /> : <Browser holder={queue} kind="queue" />;
    case "bindings":
      return (
        <BindingList
          searchable={false}
          target={`${queuePath(queue)}/bindings`}
          advice="Add a binding to have an exchange route messages here."
        />
      );
    case "publish":
      return <PublishForm exchange={{ vhost: queue.vhost, name: "" }} fixedKey={queue.name} />;
    default:
      return <Summary queue={queue} />;
  }
}

export function QueuePage({ vhost, name, tab }: Resource & { tab: string }): VNode {
  const base = queuePath({ vhost, name });
  const reading = useReading<Queue>(withQuery(base, DEPTH_QUERY), { intervalMs: 2000 });
  const queue = reading.data;
  const isStream = queue?.type === "stream";
  const about = (
    <>
      {isStream ? "Stream" : "Queue"} in {vhost} {queue && <QueueState queue={queue} />}
    </>
  );
  return (
    <>
      <Heading title={name} within={{ title: "Queues", path: "queues" }} about={about}>
        {queue && !queue.exclusive && (
          <>
            {tab === "bindings" && <AddBindingButton vhost={vhost} queue={name} />}
            {!isStream && (
              <button class="dangerous" onClick={() => confirmPurge(queue)}>
                Purge
              </button>
            )}
            <button class="dangerous" onClick={() => confirmQueueDeletion(queue, () => go("queues"))}>
              Delete
            </button>
          </>
        )}
      </Heading>
      <Tabs base={base} current={tab} tabs={TABS} />
      <Loaded reading={reading}>{(data) => <Tab queue={data} tab={tab} />}</Loaded>
    </>
  );
}
