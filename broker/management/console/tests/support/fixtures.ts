import { test as base, expect, type Locator, type Page } from "@playwright/test";
import amqp from "amqplib";
import { type BrokerNode, Cluster } from "./cluster";

export { expect };

/** A real AMQP client. A test may have the broker close it. */
export async function connect(node: BrokerNode, vhost: string, name: string, login = "guest:guest") {
  const url = node.amqp.replace("guest:guest", login) + encodeURIComponent(vhost);
  const connection = await amqp.connect(url, { clientProperties: { connection_name: name } });
  connection.on("error", () => undefined);
  const closed = new Promise<Error | undefined>((resolve) => connection.on("close", resolve));
  return { connection, closed, channel: await connection.createConfirmChannel() };
}

export type Client = Awaited<ReturnType<typeof connect>>;

export async function fill(
  { channel }: Client,
  queue: string,
  bodies: (string | Buffer)[],
  options?: amqp.Options.Publish,
) {
  for (const body of bodies) channel.sendToQueue(queue, Buffer.from(body), options);
  await channel.waitForConfirms();
}

export function numbered(prefix: string, amount: number): string[] {
  return Array.from({ length: amount }, (_, number) => `${prefix}${String(number + 1).padStart(3, "0")}`);
}

export async function depthOf({ channel }: Client, queue: string): Promise<number> {
  return (await channel.checkQueue(queue)).messageCount;
}

/** Makes the queues `jobs` and `failed`, and has the bodies rejected from the first to the second. */
export async function makeDeadLetters(client: Client, bodies: string[]) {
  const { channel } = client;
  await channel.assertQueue("failed");
  await channel.assertQueue("jobs", { deadLetterExchange: "", deadLetterRoutingKey: "failed" });
  await fill(client, "jobs", bodies);
  const { consumerTag } = await channel.consume("jobs", (message) => message && channel.reject(message, false));
  await expect.poll(() => depthOf(client, "failed")).toBe(bodies.length);
  await channel.cancel(consumerTag);
}

/** The console, as its user handles it. */
export class Console {
  readonly dialog: Locator;
  readonly main: Locator;

  constructor(
    readonly page: Page,
    private readonly origin: string,
  ) {
    this.dialog = page.getByRole("dialog");
    this.main = page.getByRole("main");
  }

  async visit(view: string) {
    await this.page.goto(`${this.origin}/#/${view}`);
  }

  async signIn(view: string, username = "guest", password = username) {
    await this.visit(view);
    await this.page.getByLabel("Username").fill(username);
    await this.page.getByLabel("Password").fill(password);
    await this.press("Sign in");
    await expect(this.page.getByRole("button", { name: "Sign out" })).toBeVisible();
  }

  async press(button: string, within: Locator = this.main) {
    await within.getByRole("button", { name: button, exact: true }).click();
  }

  async follow(link: string) {
    await this.main.getByRole("link", { name: link, exact: true }).click();
  }

  async enter(fields: Record<string, string>, within: Locator = this.main) {
    for (const [label, value] of Object.entries(fields)) await within.getByLabel(label, { exact: true }).fill(value);
  }

  /** Fills in the open dialog, submits it and sees it close. */
  async complete(button: string, fields: Record<string, string> = {}) {
    await this.enter(fields, this.dialog);
    await this.press(button, this.dialog);
    await expect(this.dialog).toBeHidden();
  }

  row(text: string): Locator {
    return this.main.getByRole("row").filter({ hasText: text });
  }

  /** The first cell of each row. */
  names(): Locator {
    return this.main.locator("tbody td:first-child");
  }

  stat(label: string): Locator {
    return this.main.getByRole("group", { name: label, exact: true }).locator("strong");
  }

  card(title: string): Locator {
    return this.main.getByRole("region", { name: title, exact: true });
  }

  messages(): Locator {
    return this.main.getByRole("list", { name: "Messages" }).locator("> li");
  }
}

interface Fixtures {
  /** Whether the test gets a cluster of its own, to harm or to see whole. */
  ownCluster: boolean;
  cluster: Cluster;
  /** The name of a new virtual host. */
  vhost: string;
  /** Connected to `vhost` through the first node, which also serves `ui`. */
  client: Client;
  ui: Console;
}

let vhostsMade = 0;

export const test = base.extend<Fixtures, { sharedCluster: Cluster }>({
  ownCluster: [false, { option: true }],
  sharedCluster: [
    // eslint-disable-next-line no-empty-pattern -- Playwright reads a fixture's needs from this pattern.
    async ({}, use, { parallelIndex }) => {
      const cluster = await Cluster.start(parallelIndex * 2);
      await use(cluster);
      await cluster.stop();
    },
    { scope: "worker" },
  ],
  cluster: async ({ ownCluster, sharedCluster }, use, { parallelIndex }) => {
    const cluster = ownCluster ? await Cluster.start(parallelIndex * 2 + 1) : sharedCluster;
    await use(cluster);
    if (ownCluster) await cluster.stop();
  },
  vhost: async ({ cluster }, use) => {
    const name = `host-${++vhostsMade}`;
    await cluster.api("PUT", `vhosts/${name}`, {});
    await use(name);
  },
  client: async ({ cluster, vhost }, use) => {
    const client = await connect(cluster.nodes[0], vhost, "test-client");
    await use(client);
    await Promise.race([client.connection.close().catch(() => undefined), client.closed]);
  },
  // Every test also fails on a script error, a breach of the content security policy, or a load from elsewhere.
  ui: async ({ page, cluster }, use) => {
    const faults: string[] = [];
    page.on("pageerror", (error) => faults.push(String(error.stack)));
    page.on("dialog", (dialog) => {
      faults.push(`a script opened a dialog: ${dialog.message()}`);
      void dialog.dismiss();
    });
    page.on("console", (message) => {
      if (/Content.Security.Policy|Trusted/i.test(message.text())) faults.push(message.text());
    });
    page.on("request", (request) => {
      if (!/^(blob:)?https?:\/\/127\.0\.0\.1:/.test(request.url())) faults.push(`loaded ${request.url()}`);
    });
    await use(new Console(page, cluster.nodes[0].http));
    expect(faults).toEqual([]);
  },
});
