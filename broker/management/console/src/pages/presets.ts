import type { Preset } from "../ui/TableField";

const LIMITS: Preset[] = [
  { label: "Message TTL", key: "message-ttl", type: "number", example: "milliseconds" },
  { label: "Expiry", key: "expires", type: "number", example: "milliseconds unused" },
  { label: "Max length", key: "max-length", type: "number", example: "messages" },
  { label: "Max bytes", key: "max-length-bytes", type: "number", example: "bytes" },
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

const ALTERNATE: Preset = { label: "Alternate exchange", key: "alternate-exchange", type: "text", example: "exchange" };

export const QUEUE_ARGUMENTS: Preset[] = [
  ...QUEUE_SETTINGS.map((preset) => ({ ...preset, key: `x-${preset.key}` })),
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
  ALTERNATE,
  { label: "Federation", key: "federation-upstream-set", type: "text", example: "all" },
];
export const OPERATOR_POLICY_KEYS = LIMITS;
