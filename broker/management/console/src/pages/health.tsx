import type { VNode } from "preact";
import type { ClusterHealth, GroupHealth, NodeHealth, NodeResources, QueueHealth } from "../api/types";
import { bytes, count, duration, plural } from "../format";
import { type Reading, useReading } from "../state/reading";
import { hasRole } from "../state/session";
import { Icon } from "../ui/Icon";
import { Badge, Card, Facts, Heading, Loaded, Notice, Unavailable } from "../ui/layout";
import { type Column, Table } from "../ui/Table";
import { TroubledQueues, useQueueHealth } from "./attention";

const VERDICTS = {
  ok: { tone: "good", text: "The cluster is healthy." },
  warning: { tone: "warning", text: "The cluster is serving, but degraded." },
  critical: { tone: "bad", text: "The cluster is not serving everyone." },
} as const;

const GROUP_TONES = { ok: "good", degraded: "warning", unavailable: "bad" } as const;

export function ClusterVerdict({ health: { status, problems } }: { health: ClusterHealth }): VNode {
  return (
    <Notice tone={VERDICTS[status].tone}>
      <strong>{VERDICTS[status].text}</strong>
      {status === "ok" && " Every node is up, every shard has a leader, and there is no alarm."}
      <ul>
        {problems.map(({ text }) => (
          <li key={text}>{text}</li>
        ))}
      </ul>
    </Notice>
  );
}

function NodeState({ node }: { node: NodeHealth }): VNode {
  if (!node.running) return <Badge tone="bad">down</Badge>;
  if (node.alarm) return <Badge tone="bad">alarm</Badge>;
  return node.ready ? <Badge tone="good">running</Badge> : <Badge tone="warning">not ready</Badge>;
}

function Usage({ label, used, limit, text }: { label: string; used: number; limit: number; text: string }): VNode {
  return (
    <span class="usage">
      {text}
      <meter aria-label={label} value={used} max={limit} high={limit * 0.8} />
    </span>
  );
}

function StopVerdict({ node }: { node: NodeHealth }): VNode {
  const safe = node.safe_to_stop;
  if (!node.running) {
    return (
      <p class="verdict bad">
        <Icon name="bad" />
        <span>
          <strong>No answer.</strong> Start it again, or check the network. It catches up by itself.
        </span>
      </p>
    );
  }
  return (
    <p class={`verdict ${safe ? "good" : "bad"}`}>
      <Icon name={safe ? "good" : "bad"} />
      <span>
        <strong>{safe ? "Safe to stop" : "Not safe to stop"}</strong>
        {!safe && `: ${node.safe_to_stop_reason}`}
      </span>
    </p>
  );
}

function NodeCard({ node, resources, stale }: { node: NodeHealth; resources?: NodeResources; stale: boolean }): VNode {
  const { mem_used: used, mem_limit: limit, disk_free: free, uptime, product_version: version } = resources ?? {};
  return (
    <Card title={node.name} actions={stale ? <Badge>unknown</Badge> : <NodeState node={node} />}>
      <Facts
        of={{
          Alarm: node.alarm || undefined,
          Zone: node.zone || undefined,
          Leads: `${count(node.leads)} of its ${plural(node.replicas, "group")}`,
          Memory: used !== undefined && limit !== undefined && (
            <Usage label="Memory" used={used} limit={limit} text={`${bytes(used)} of ${bytes(limit)}`} />
          ),
          Disk: free !== undefined && `${bytes(free)} free`,
          Running: uptime !== undefined && `${duration(uptime)}, version ${version}`,
        }}
      />
      {!stale && <StopVerdict node={node} />}
    </Card>
  );
}

/** Of `stale` health, it shows the facts but no verdicts. */
export function Nodes({ health, stale }: { health: ClusterHealth; stale: boolean }): VNode {
  const resources = useReading<NodeResources[]>("nodes");
  return (
    <>
      {!stale && <Unavailable what="the nodes’ memory and disks" reading={resources} />}
      <div class="nodes">
        {health.nodes.map((node) => (
          <NodeCard
            key={node.name}
            node={node}
            stale={stale}
            resources={resources.data?.find(({ name }) => name === node.name)}
          />
        ))}
      </div>
    </>
  );
}

function Replicas({ group }: { group: GroupHealth }): VNode {
  const replicas = [...group.replicas].sort((a, b) => a.node.localeCompare(b.node));
  return (
    <span class="badges">
      {replicas.map(({ node, running, voter, lag }) => (
        <Badge key={node} tone={running ? "neutral" : "bad"}>
          {node}
          {running ? lag > 0 && ` · ${count(lag)} behind` : " · down"}
          {!voter && " · no vote"}
        </Badge>
      ))}
    </span>
  );
}

const GROUP_COLUMNS: Column<GroupHealth>[] = [
  { title: "Group", kind: "name", cell: ({ name }) => name },
  { title: "State", cell: ({ status }) => <Badge tone={GROUP_TONES[status]}>{status}</Badge> },
  { title: "Leader", cell: ({ leader }) => leader ?? <span class="muted">none</span> },
  { title: "Replicas", minor: true, cell: (group) => <Replicas group={group} /> },
  { title: "Lag", kind: "number", cell: ({ lag }) => count(lag) },
];

function QueuesVerdict({ reading }: { reading: Reading<QueueHealth> }): VNode {
  const { data, error, pending, cutOff, missingNodes = [] } = reading;
  if (error) return <Unavailable what="which queues need attention" reading={reading} />;
  if (!data || pending) return <p class="loading">Loading…</p>;
  if (data.total > 0) return <TroubledQueues health={data} />;
  if (cutOff || missingNodes.length > 0) {
    return <Notice tone="neutral">The nodes that answered know of no queue in trouble. Others may have some.</Notice>;
  }
  return (
    <Notice tone="good">
      <strong>No queue needs attention.</strong> None is growing without a consumer, or stuck behind an old
      unacknowledged message.
    </Notice>
  );
}

export function HealthPage(): VNode {
  const monitors = hasRole("monitoring");
  const cluster = useReading<ClusterHealth>(monitors ? "health/cluster" : null, { intervalMs: 2000 });
  const queues = useQueueHealth(100);
  return (
    <>
      <Heading title="Health" about={cluster.data ? `As ${cluster.data.node} sees it` : "What needs attention now"} />
      {cluster.data && !cluster.error && <ClusterVerdict health={cluster.data} />}
      <QueuesVerdict reading={queues} />
      {!monitors ? (
        <Notice tone="neutral">Nodes and shards are shown to users with the tag “monitoring”.</Notice>
      ) : cluster.error ? (
        <>
          <Unavailable what="the cluster’s health" reading={cluster} />
          {cluster.data && <Nodes health={cluster.data} stale />}
        </>
      ) : (
        <Loaded reading={cluster}>
          {(health) => (
            <>
              <Nodes health={health} stale={false} />
              <Card title="Catalog and shards" actions={<span class="muted">Lag is in log entries</span>}>
                <Table label="Groups" columns={GROUP_COLUMNS} rows={health.groups} identify={({ name }) => name} />
              </Card>
            </>
          )}
        </Loaded>
      )}
    </>
  );
}
