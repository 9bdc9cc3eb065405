// A small online shop's broker, to have something on every page.

import type { Cluster } from "./cluster";
import { type Client, connect, depthOf, expect, fill } from "./fixtures";

const DEAD_LETTERED = { "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "payments.failed" };
const COUNTRIES = ["fr", "de", "us", "jp", "br"];
const EVERYTHING = { configure: ".*", write: ".*", read: ".*" };

function definitions() {
  const queue = (name: string, settings = {}, vhost = "shop") => ({ vhost, name, durable: true, arguments: settings });
  const exchange = (name: string, type: string, settings = {}) => ({ ...queue(name, settings), type });
  const binding = (source: string, key: string, destination: string, type = "queue", settings = {}) => ({
    vhost: "shop",
    source,
    routing_key: key,
    destination,
    destination_type: type,
    arguments: settings,
  });
  const user = (name: string, tags: string) => ({ name, tags, password: name });
  return {
    global_parameters: [{ name: "cluster_name", value: "shop-production" }],
    vhosts: [
      { name: "shop", description: "Checkout, payments and shipping", tags: ["production"] },
      { name: "analytics", description: "Click stream and nightly reports" },
      { name: "staging", description: "Emptied every Monday" },
    ],
    users: [user("checkout", ""), user("warehouse", ""), user("grafana", "monitoring"), user("support", "management")],
    permissions: [
      ...["shop", "analytics", "staging"].map((vhost) => ({ vhost, user: "guest", ...EVERYTHING })),
      { vhost: "shop", user: "checkout", configure: "^payments\\.", write: ".*", read: ".*" },
      { vhost: "shop", user: "warehouse", configure: "^$", write: "^orders$", read: ".*" },
      { vhost: "shop", user: "support", configure: "^$", write: "^$", read: "\\.failed$" },
    ],
    topic_permissions: [
      { vhost: "shop", user: "warehouse", exchange: "orders", write: "^order\\.shipped", read: ".*" },
    ],
    policies: [
      {
        vhost: "shop",
        name: "bounded-mail",
        pattern: "^email\\.",
        "apply-to": "queues",
        priority: 1,
        definition: { "max-length": 100000, overflow: "reject-publish" },
      },
      {
        vhost: "analytics",
        name: "keep-a-day",
        pattern: "",
        "apply-to": "queues",
        definition: { "message-ttl": 86400000 },
      },
    ],
    queues: [
      queue("payments.capture", { "x-queue-type": "quorum", "x-delivery-limit": 5, ...DEAD_LETTERED }),
      queue("orders.log", { "x-queue-type": "stream", "x-max-age": "7D" }),
      queue("shipping.eu", { "x-max-priority": 5 }),
      ...[
        "payments.failed",
        "payments.refund",
        "shipping.us",
        "shipping.other",
        "email.receipts",
        "email.reminders",
        "search.reindex",
        "audit",
      ].map((name) => queue(name)),
      ...["clicks", "reports.nightly"].map((name) => queue(name, {}, "analytics")),
    ],
    exchanges: [
      exchange("orders", "topic"),
      exchange("shipping", "headers", { "alternate-exchange": "shipping.unmatched" }),
      exchange("shipping.unmatched", "fanout"),
      exchange("reminders", "x-delayed-message", { "x-delayed-type": "direct" }),
    ],
    bindings: [
      binding("orders", "#", "audit"),
      binding("orders", "order.placed.*", "orders.log"),
      binding("orders", "order.placed.*", "payments.capture"),
      binding("orders", "order.refunded.*", "payments.refund"),
      binding("orders", "order.paid.*", "email.receipts"),
      binding("orders", "product.#", "search.reindex"),
      binding("orders", "order.paid.*", "shipping", "exchange"),
      binding("shipping", "", "shipping.eu", "queue", { region: "eu" }),
      binding("shipping", "", "shipping.us", "queue", { region: "us" }),
      binding("shipping.unmatched", "", "shipping.other"),
      binding("reminders", "cart", "email.reminders"),
    ],
  };
}

export function publishOrder({ channel }: Client, event: string, number: number) {
  const country = COUNTRIES[number % COUNTRIES.length];
  const order = {
    order_id: `A-${48200 + number}`,
    total: { amount: 1999 + ((number * 737) % 9000), currency: "EUR" },
    items: [{ sku: `MUG-${100 + (number % 37)}`, quantity: 1 + (number % 3) }],
    gift: number % 4 === 0,
  };
  channel.publish("orders", `${event}.${country}`, Buffer.from(JSON.stringify(order)), {
    persistent: true,
    contentType: "application/json",
    messageId: `${event}-${order.order_id}`,
    headers: { region: country === "us" ? "us" : "eu" },
  });
}

/** Gives the clients, the publisher first. */
export async function openShop(cluster: Cluster): Promise<[Client, ...Client[]]> {
  await cluster.api("POST", "definitions", definitions());
  await cluster.api("PUT", "operator-policies/shop/ceiling", {
    pattern: "^audit$",
    "apply-to": "queues",
    definition: { "max-length-bytes": 2 ** 30 },
  });
  const checkout = await connect(cluster.nodes[0], "shop", "checkout-api", "checkout:checkout");
  const payments = await connect(cluster.nodes[1], "shop", "payment-worker", "checkout:checkout");
  const warehouse = await connect(cluster.nodes[2], "shop", "warehouse-sync", "warehouse:warehouse");
  const consume = async ({ channel }: Client, queue: string, fails?: (body: string) => boolean) => {
    await channel.prefetch(200);
    await channel.consume(
      queue,
      (message) =>
        message && (fails?.(String(message.content)) ? channel.reject(message, false) : channel.ack(message)),
      { consumerTag: `${queue.replace(".", "-")}-1` },
    );
  };
  await consume(payments, "payments.capture", (body) => /"A-482[0-3]\d"/.test(body));
  for (const queue of ["audit", "email.receipts", "payments.refund"]) await consume(payments, queue);
  for (const queue of ["shipping.eu", "shipping.us", "orders.log"]) await consume(warehouse, queue);
  await cluster.api("PUT", "stream/shop/orders.log/tracking", { offsets: { invoicing: 24 } });

  for (let number = 0; number < 40; number++) publishOrder(checkout, "order.placed", number);
  await expect.poll(() => depthOf(checkout, "payments.failed")).toBe(40);
  for (let number = 0; number < 12; number++) {
    checkout.channel.publish("reminders", "cart", Buffer.from(`{"cart":${900 + number}}`), {
      headers: { "x-delay": 7_200_000 + number * 600_000 },
    });
  }
  await fill(checkout, "shipping.other", [
    Buffer.from("\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\x01\x90\0\0\x02\x58\x08\x06\0\0\0", "latin1"),
  ]);
  return [checkout, payments, warehouse];
}

/** Each view, with a text that it shows once it has its data. */
export const VIEWS: Record<string, [view: string, text: string]> = {
  overview: ["", "Safe to stop"],
  health: ["health", "Catalog and shards"],
  queues: ["queues", "payments.capture"],
  "queues-empty": ["queues?vhost=staging", "No queues"],
  queue: ["queues/shop/payments.capture", "payments-capture-1"],
  "queue-messages": ["queues/shop/payments.failed/messages", "A-48200"],
  "queue-binary": ["queues/shop/shipping.other/messages", "89 50 4e 47"],
  "queue-bindings": ["queues/shop/audit/bindings", "orders"],
  "queue-publish": ["queues/shop/audit/publish", "Persistent"],
  stream: ["queues/shop/orders.log", "invoicing"],
  "stream-messages": ["queues/shop/orders.log/messages", "Offsets"],
  exchanges: ["exchanges?vhost=shop", "shipping.unmatched"],
  exchange: ["exchanges/shop/shipping", "shipping.eu"],
  "exchange-messages": ["exchanges/shop/reminders/messages", "due in"],
  bindings: ["bindings?vhost=shop", "product.#"],
  explain: ['explain?vhost=shop&exchange=orders&key=order.paid.fr&headers={"region":"eu"}', "gets the message"],
  "explain-dropped": ["explain?vhost=shop&exchange=reminders&key=basket", "Dropped"],
  connections: ["connections", "checkout-api"],
  consumers: ["consumers", "audit-1"],
  policies: ["policies", "bounded-mail"],
  "policies-operator": ["policies/operator", "ceiling"],
  vhosts: ["vhosts", "analytics"],
  vhost: ["vhosts/shop", "warehouse"],
  users: ["users", "grafana"],
  user: ["users/checkout", "^payments"],
  permissions: ["permissions", "support"],
  "permissions-topic": ["permissions/topic", "shipped"],
  definitions: ["definitions", "Download"],
};
