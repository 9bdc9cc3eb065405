import type { Preset } from "../ui/TableField";

const MAX_BYTES: Preset = { label: "Max bytes", key: "max-length-bytes", type: "number", example: "bytes" };

const LIMITS: Preset[] = [
  { label: "Message TTL", key: "message-ttl", type: "number", example: "milliseconds" },
  { label: "Expiry", key: "expires", type: "number", example: "milliseconds unused" },
  { label: "Max length", key: "max-length", type: "number", example: "messages" },
  MAX_BYTES,
  { label: "Overflow", key: "overflow", type: "text", example: "drop-head, reject-publish" },
  { label: "Delivery limit", key: "delivery-limit", type: "number", example: "failures" },
];

const QUEUE_SETTINGS: Preset[] = [
  ...LIMITS,
  { label: "Dead-letter exchange", key: "dead-letter-exchange", type: "text", example: "exchange" },
  { label: "Dead-letter key", key: "dead-letter-routing-key", type: "text", example: "routing key" },
  { label: "Retry type", key: "delayed-retry-type", type: "text", example: "failed, returned, all" },
  { label: "Retry delay", key: "delayed-retry-min", type: "number", example: "milliseconds" },
  { label: "Consumer timeout", key: "consumer-timeout", type: "number", example: "milliseconds" },
];

const STREAM_SETTINGS: Preset[] = [
  { label: "Max age", key: "max-age", type: "text", example: "30m, 12h, 7D, 1Y" },
  { label: "Segment size", key: "stream-max-segment-size-bytes", type: "number", example: "bytes" },
];

const ALTERNATE: Preset = { label: "Alternate exchange", key: "alternate-exchange", type: "text", example: "exchange" };

function asArgument(preset: Preset): Preset {
  return { ...preset, key: `x-${preset.key}` };
}

export const STREAM_ARGUMENTS: Preset[] = [MAX_BYTES, ...STREAM_SETTINGS].map(asArgument);

export const QUEUE_ARGUMENTS: Preset[] = [
  ...QUEUE_SETTINGS.map(asArgument),
  { label: "Priorities", key: "x-max-priority", type: "number", example: "highest priority" },
  { label: "Single active consumer", key: "x-single-active-consumer", type: "boolean", example: "true" },
  { label: "Deduplication", key: "x-message-deduplication", type: "boolean", example: "true" },
];

export const EXCHANGE_ARGUMENTS: Preset[] = [
  ALTERNATE,
  { label: "Delayed type", key: "x-delayed-type", type: "text", example: "direct, topic, fanout" },
];

export const BINDING_ARGUMENTS: Preset[] = [
  { label: "Header match", key: "x-match", type: "text", example: "all, any" },
];

export const POLICY_KEYS: Preset[] = [
  ...QUEUE_SETTINGS,
  ...STREAM_SETTINGS,
  ALTERNATE,
  { label: "Federation", key: "federation-upstream-set", type: "text", example: "all" },
];
export const OPERATOR_POLICY_KEYS = LIMITS;
