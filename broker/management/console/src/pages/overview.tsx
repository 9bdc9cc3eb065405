import type { VNode } from "preact";
import { listPath, withQuery } from "../api/paths";
import type { ClusterHealth, Overview } from "../api/types";
import { count, rate } from "../format";
import { href, useScope } from "../state/location";
import { useReading } from "../state/reading";
import { hasRole } from "../state/session";
import { HISTORY_QUERY, HistoryCharts } from "../ui/FlowCharts";
import { Heading, Loaded, Notice, Stat, Unavailable } from "../ui/layout";
import { ScopeSelect } from "../ui/pickers";
import { TroubledQueues, useQueueHealth } from "./attention";
import { ClusterVerdict, Nodes } from "./health";

function Totals({ overview }: { overview: Overview }): VNode {
  const { object_totals: objects, queue_totals: depths, message_stats: traffic } = overview;
  const unroutable = (traffic.drop_unroutable_details?.rate ?? 0) + (traffic.return_unroutable_details?.rate ?? 0);
  return (
    <>
      {objects.queues === 0 && (
        <Notice tone="neutral">
          There are no queues yet. Connect an AMQP client, <a href={href("queues")}>add a queue</a>
          {hasRole("administrator") && (
            <>
              , or <a href={href("definitions")}>import definitions</a> from RabbitMQ
            </>
          )}
          .
        </Notice>
      )}
      {unroutable > 0 && (
        <Notice tone="warning">
          <strong>Messages are reaching no queue, at {rate(unroutable)}.</strong>{" "}
          <a href={href("explain")}>Explain a route</a> to see why.
        </Notice>
      )}
      <div class="stats">
        <Stat
          label="Messages"
          value={count(depths.messages)}
          link={href("queues", { sort: "messages", reverse: true })}
        />
        <Stat label="Delayed" value={count(depths.messages_delayed)} />
        <Stat label="Queues" value={count(objects.queues)} link={href("queues")} />
        <Stat label="Exchanges" value={count(objects.exchanges)} link={href("exchanges")} />
        <Stat label="Connections" value={count(objects.connections)} link={href("connections")} />
        <Stat label="Consumers" value={count(objects.consumers)} link={href("consumers")} />
      </div>
      <HistoryCharts depths={depths} traffic={traffic} />
    </>
  );
}

export function OverviewPage(): VNode {
  const vhost = useScope();
  const overview = useReading<Overview>(withQuery(listPath("overview", vhost), HISTORY_QUERY));
  const cluster = useReading<ClusterHealth>(hasRole("monitoring") ? "health/cluster" : null);
  const queues = useQueueHealth(5, vhost);
  const version = overview.data ? ` · Quorate ${overview.data.product_version}` : "";
  return (
    <>
      <Heading title="Overview" about={`The last ten minutes${version}`}>
        <ScopeSelect />
      </Heading>
      <Unavailable what="the cluster’s health" reading={cluster} />
      {cluster.data && cluster.data.status !== "ok" && <ClusterVerdict health={cluster.data} />}
      <Unavailable what="which queues need attention" reading={queues} />
      {queues.data && queues.data.total > 0 && <TroubledQueues health={queues.data} />}
      <Loaded reading={overview}>{(data) => <Totals overview={data} />}</Loaded>
      {cluster.data && <Nodes health={cluster.data} stale={cluster.error !== undefined} />}
    </>
  );
}
