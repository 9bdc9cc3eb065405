// The members of the HTTP API's answers that the console reads. See docs/http-api.md.

export type Table = Record<string, unknown>;

export interface Page<Item> {
  items: Item[];
  page: number;
  page_count: number;
  page_size: number;
  filtered_count: number;
  total_count: number;
}

export interface Sample {
  sample: number;
  timestamp: number;
}

export interface Details {
  rate: number;
  /** Newest first. */
  samples?: Sample[];
}

type Measured<Name extends string> = Partial<Record<Name, number> & Record<`${Name}_details`, Details>>;

export type Depths = Measured<"messages" | "messages_ready" | "messages_unacknowledged" | "messages_delayed">;

export type Traffic = Measured<
  "publish" | "deliver_get" | "ack" | "redeliver" | "drop_unroutable" | "return_unroutable"
>;

export interface Overview {
  cluster_name: string;
  product_version: string;
  object_totals: Record<"connections" | "channels" | "consumers" | "exchanges" | "queues", number>;
  queue_totals: Depths;
  message_stats: Traffic;
}

export interface Named {
  name: string;
}

export interface Resource extends Named {
  vhost: string;
}

export interface Queue extends Resource, Depths {
  type: string;
  durable: boolean;
  auto_delete: boolean;
  exclusive: boolean;
  arguments: Table;
  policy: string | null;
  operator_policy: string | null;
  effective_policy_definition: Table;
  state: "running" | "minority" | "down";
  node: string | null;
  shard?: number;
  leader?: string | null;
  members?: string[];
  online?: string[];
  consumers?: number;
  message_bytes?: number;
  messages_dlx?: number;
  /** In seconds, at least. */
  oldest_message_age?: number;
  message_stats?: Traffic;
  consumer_details?: Consumer[];
  /** Only a stream has these. */
  first_offset?: number;
  next_offset?: number;
  segments?: number;
}

export interface Exchange extends Resource {
  type: string;
  durable: boolean;
  auto_delete: boolean;
  internal: boolean;
  arguments: Table;
  policy?: string | null;
  message_stats?: Measured<"publish_in" | "publish_out">;
}

export interface Edge {
  source: string;
  destination: string;
  destination_type: "queue" | "exchange";
  routing_key: string;
  arguments: Table;
}

export interface Binding extends Edge {
  vhost: string;
  properties_key: string;
}

export type Protocol = "AMQP 0-9-1" | "AMQP 1-0" | "stream" | `${"" | "Web "}${"MQTT" | "STOMP"} ${string}`;

export interface Connection extends Resource {
  user_provided_name?: unknown;
  user: string;
  node: string;
  state: "running" | "flow" | "blocking" | "blocked";
  protocol: Protocol;
  /** Only in AMQP 1.0. */
  container_id?: string;
  ssl: boolean;
  ssl_protocol?: string;
  auth_mechanism: string;
  connected_at: number;
  timeout: number;
  channels: number;
  recv_oct: number;
  send_oct: number;
  recv_oct_details?: Details;
  send_oct_details?: Details;
  client_properties: Table;
}

export interface Channel extends Named {
  number: number;
  confirm: boolean;
  transactional: boolean;
  prefetch_count: number;
  consumer_count: number;
  messages_unacknowledged: number;
  messages_unconfirmed: number;
  message_stats: Traffic;
}

/** A link of AMQP 1.0. An incoming one has a target, and an outgoing one a source. */
export interface ClientLink {
  handle: number;
  link_name: string;
  target_address?: string | null;
  source_address?: string | null;
  queue_name?: string;
  delivery_count: number;
  credit: number;
  unconfirmed_messages?: number;
  unsettled_messages?: number;
}

export interface ClientSession {
  channel_number: number;
  remote_incoming_window: number;
  incoming_links: ClientLink[];
  outgoing_links: ClientLink[];
}

export interface Consumer {
  consumer_tag: string;
  queue: Resource;
  channel_details: {
    name: string;
    /** 0 in the protocols that have no channels. */
    number: number;
    protocol: Protocol;
    connection_name: string;
    user_provided_name?: unknown;
    /** Only in MQTT. */
    client_id?: unknown;
    user: string;
  };
  ack_required: boolean;
  exclusive: boolean;
  activity_status: "up" | "single_active" | "waiting";
  prefetch_count: number;
  /** Only a consumer of a stream has these. The offset is the one before the next that it gets, but at least 0. */
  consumed?: number;
  offset?: number;
  offset_lag?: number;
}

export interface StreamPublisher {
  queue: Resource;
  publisher_id: number;
  /** The name under which its messages are deduplicated, or empty. */
  reference: string;
  published: number;
  confirmed: number;
  errored: number;
}

export interface Tracking {
  /** By name. A client may store any 64 bits, so a value need not be a `number`. */
  offsets: Table;
}

export interface User extends Named {
  tags: string[];
}

export interface Account extends User {
  password_hash: string;
  limits: Table;
}

export interface Permission {
  user: string;
  vhost: string;
  write: string;
  read: string;
  /** Absent from a topic permission. */
  configure?: string;
  /** Only in a topic permission. */
  exchange?: string;
}

export interface Vhost extends Named, Depths {
  description: string;
  tags: string[];
  default_queue_type: string;
  protected_from_deletion?: boolean;
  message_stats: Traffic;
}

export interface Policy extends Resource {
  pattern: string;
  "apply-to": string;
  priority: number;
  definition: Table;
  /** False if it passes over the queues whose type lacks one of its keys in RabbitMQ. */
  all_queue_types?: boolean;
}

/** A queue to which a change would give tighter limits. */
export interface EndangeredQueue extends Resource {
  limits: Table;
  /** Both are null if the queue cannot be reached. */
  messages: number | null;
  dropped: number | null;
}

export interface PolicyPreview {
  endangered_queues: EndangeredQueue[];
}

export interface ImportReport {
  skipped: string[];
  warnings: string[];
  notes?: string[];
}

export interface ImportChange extends Resource {
  change: "created" | "changed";
  kind: string;
  detail: string;
}

export interface ImportPreview extends ImportReport, PolicyPreview {
  changed_users: { name: string; password: boolean; tags: boolean }[];
  /** How many of each kind. */
  created: Record<string, number>;
  changed: Record<string, number>;
  /** The first few of each kind. */
  changes: ImportChange[];
}

export interface PublishReport {
  /** Whether a queue is known to hold it. */
  queued: boolean;
  reason: string;
}

export type MessageState = "ready" | "delayed" | "unacknowledged";

export interface Content {
  exchange: string;
  routing_key: string;
  properties: Table & { headers?: Table };
  payload: string;
  payload_encoding: "string" | "base64";
  payload_bytes: number;
}

export interface Message extends Content {
  id: string;
  position: number;
  redelivered: boolean;
  delivery_count: number;
  expires_at?: number;
  due_at?: number;
  /** Where it died, unless it is back there. */
  dead_letter?: { queue: string; exchange: string; routing_key: string; by_this_cluster: boolean };
}

export interface MessagePage {
  /** Tells the queue from others that have had its name. */
  queue_id: string;
  state: MessageState;
  offset: number;
  total: number;
  counts: Record<MessageState, number>;
  items: Message[];
}

export interface StreamMessage extends Content {
  offset: number;
  /** When the stream took it. */
  timestamp: number;
}

export interface StreamPage {
  first_offset: number;
  next_offset: number;
  continue_at: number;
  items: StreamMessage[];
}

export interface ReplayPlan {
  queue_id: string;
  remaining: number;
  /** Stands for just those messages. Null if there are none. */
  cursor: string | null;
}

export type Outcome = "replayed" | "moved" | "copied" | "deleted" | "saved";

/** One step of a job on many messages. It counts them under the job's outcome. */
export interface Step extends Partial<Record<Outcome, number>> {
  skipped?: number;
  remaining: number;
  cursor: string | null;
  targets?: ({ queue: string } & Partial<Record<Outcome, number>>)[];
  problems?: { reason: string; count: number }[];
  messages?: unknown[];
}

export interface ExplainedExchange extends Named {
  type?: string;
  reached: boolean;
  note?: string;
  delay_ms?: number;
  missing?: boolean;
}

export interface ExplainedBinding extends Edge {
  kind: "binding" | "alternate" | "default";
  matched: boolean;
}

export interface Explanation {
  outcome: "routed" | "delayed" | "dropped" | "refused";
  reason: string;
  queues: string[];
  /** The first is the one published to. */
  exchanges: ExplainedExchange[];
  bindings: ExplainedBinding[];
  bindings_omitted: number;
}

export interface NodeHealth extends Named {
  zone: string;
  running: boolean;
  ready: boolean;
  alarm: string;
  leads: number;
  replicas: number;
  safe_to_stop: boolean;
  safe_to_stop_reason: string;
}

export interface GroupHealth extends Named {
  leader: string | null;
  status: "ok" | "degraded" | "unavailable";
  lag: number;
  replicas: { node: string; voter: boolean; running: boolean; lag: number }[];
}

export interface ClusterHealth {
  status: "ok" | "warning" | "critical";
  node: string;
  problems: { severity: "warning" | "critical"; text: string }[];
  nodes: NodeHealth[];
  groups: GroupHealth[];
}

export interface NodeResources extends Named {
  product_version?: string;
  uptime?: number;
  mem_used?: number;
  mem_limit?: number;
  disk_free?: number;
  disk_free_limit?: number;
  fd_used?: number;
  fd_total?: number;
}

export interface TroubledQueue extends Resource {
  problem:
    | "growing_without_consumers"
    | "stuck_unacknowledged"
    | "dead_letters_blocked"
    | "poison_message"
    | "consumers_behind"
    | "stream_filling_disk";
  reason: string;
  oldest_message_age: number;
  /** That of the consumer at fault. */
  connection?: string;
  user_provided_name?: unknown;
  user?: string;
}

export interface Act extends Resource {
  number: number;
  time: number;
  node: string;
  action: string;
  user: string;
  from: string;
  via: string;
  outcome: string;
  detail: string;
}

export interface QueueHealth {
  total: number;
  items: TroubledQueue[];
}

export interface Link extends Resource {
  component: "shovel" | "federation-upstream" | "migration";
  type: "shovel" | "exchange" | "queue" | "upstream" | "migration";
  /** What it federates, and the name of that upstream. */
  downstream: string | null;
  upstream: string | null;
  node: string | null;
  state: "starting" | "running" | "blocked" | "failing" | "paused" | "unused";
  source_uri: string;
  destination_uri: string;
  moved: number;
  lag: number | null;
  error: string | null;
  error_at: string | null;
  phase?: string;
}
